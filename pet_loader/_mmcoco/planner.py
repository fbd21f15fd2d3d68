"""Plans the pipeline of one dataset, or of several that are joined."""

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.draws import Draws, draws_at
from pet_loader._mmcoco.pixels import LoadImageFromFile
from pet_loader._mmcoco.steps import Pack, Run, Step
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples
from pet_loader._plan.scene import Scene
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import Collate, Planner, Results, all_steps, name_of


class Joined:
    """Datasets end to end, as a scene sees them. The steps say what is loaded."""

    def __init__(self, parts: Sequence[Any], steps: Sequence[Step]):
        self._parts, self._steps = parts, steps
        self._starts = ragged.starts_of([len(part) for part in parts])

    def _samples(self, items: np.ndarray) -> Samples:
        if len(self._parts) == 1 or not len(items):
            return self._parts[0]._samples(items, self._steps)
        shares = list(self._shares(items))
        samples = Samples.join([part._samples(own, self._steps) for part, own, _ in shares])
        return samples.take(np.argsort(np.concatenate([rows for *_, rows in shares])))

    def _infos(self, items: np.ndarray, keys: Collection[str]) -> list[Results]:
        infos = np.empty(len(items), object)
        for part, own, rows in self._shares(items):
            infos[rows] = part._infos(own, keys)
        return infos.tolist()

    def _member_ranges(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        members = self._members(items)
        return self._starts[members], np.diff(self._starts)[members]

    def _members(self, items: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, items, side="right") - 1

    def _shares(self, items: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Yields each dataset, its own numbers for its items, and their positions."""
        members = self._members(items)
        for member in np.unique(members).tolist():
            rows = np.flatnonzero(members == member)
            yield self._parts[member], items[rows] - self._starts[member], rows


class ScenePlanner(Planner):
    """Plans the steps that the datasets have now, or raises `OffFastPath`."""

    def __init__(self, parts: Sequence[Any], collate: Collate):
        first, *others = parts
        self._loading, steps = stages = first._stages()
        if any(not hasattr(p, "_stages") or repr(p._stages()) != repr(stages) for p in others):
            raise OffFastPath("the parts of the ConcatDataset have different pipelines")
        leaves: list[Any] = [leaf for step in steps for leaf in all_steps(step)]
        if foreign := [step for step in leaves if not isinstance(step, Step)]:
            raise OffFastPath(f"the transform {name_of(foreign[0])} is not built in")
        ends = [step for step in leaves if isinstance(step, LoadImageFromFile | Pack)]
        if len(ends) != 2 or ends != [steps[0], steps[-1]] or not isinstance(ends[1], Pack):
            raise OffFastPath("it does not begin by loading one image, and end by packing it")
        super().__init__(first, steps, collate)
        self._source, self._pack = Joined(parts, leaves), ends[1]
        self._max_refetch = first.max_refetch
        self._has_logged = False

    def try_out(self) -> None:
        """Plans no samples, which shows any fault in the order of the steps."""
        try:
            trial = self._run(np.arange(0), draws_at(0, []))
        except ConfigError as error:
            raise OffFastPath(str(error).removesuffix(".")) from None
        self.chunk_samples = trial.recording.chunk_samples

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        run = self._run(items, draws.where(np.arange(len(items))))
        if run.discarded.any():
            run = self._run(*self._drawn_again(items, draws, np.flatnonzero(run.discarded)))
        return self._pack.planned(run, self._steps, self._collate)

    def _run(self, items: np.ndarray, draws: Draws) -> Run:
        shared = Shared(dataset=self._source)
        run = Run(
            Recording(self._source._samples(items), shared, items, clips=False), self._loading
        )
        run.wanted = {*self._pack.meta_keys, *self._pack.needed_keys()}
        run.metainfo = self._source._infos(items, run.wanted)
        run.plan(self._steps, Scene(run.recording), draws)
        return run

    def _drawn_again(
        self, items: np.ndarray, draws: Draws, rows: np.ndarray
    ) -> tuple[np.ndarray, Draws]:
        """Returns the items and draws, with ones that the pipeline keeps in the discarded rows."""
        if self._dataset.test_mode:
            message = f"The pipeline discarded sample {items[rows[0]]}, which test mode forbids."
            raise RuntimeError(message)
        if not self._has_logged:
            self._has_logged = True
            message = "The pipeline discards samples that have no object left, and draws others."
            logging.getLogger("pet_loader").info(message)
        items = items.copy()
        for _ in range(self._max_refetch):
            draws = draws._renewed(rows)
            first, length = self._source._member_ranges(items[rows])
            items[rows] = first + draws.where(rows)._aside().integers(0, length - 1)
            rows = rows[self._run(items[rows], draws.where(rows)).discarded]
            if not len(rows):
                return items, draws
        raise RuntimeError(
            f"The pipeline discarded {self._max_refetch + 1} samples in a row. Check its steps, or "
            "raise max_refetch."
        )
