"""A dataset and its pipeline as a recipe for the engine."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader.engine._recipe import OffFastPath, Planned, Recipe
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate, default_collate, pseudo_collate
from pet_loader.openmmlab._element import in_toolbox_classes
from pet_loader.openmmlab._fingerprint import fingerprint
from pet_loader.openmmlab._loader import Epochs
from pet_loader.openmmlab._planner import Planner, PlansItself, choose_planner, name_of
from pet_loader.openmmlab._wrappers import leaves_of


class PipelineRecipe(Recipe):
    """Gives what `collate` makes of the dataset's samples, in the classes of `scope`'s toolbox.

    `why_theirs` is the reason for which the toolbox has built the dataset, if it has.
    """

    schedule: Epochs
    _planner: Planner
    _planned_items: np.ndarray | None

    def __init__(
        self,
        dataset: Any,
        schedule: Epochs,
        seed: int,
        collate: Collate,
        scope: str | None,
        why_theirs: str | None = None,
    ):
        super().__init__(dataset, schedule, seed)
        self.restore_hints = getattr(dataset, "_restore_hints", ())
        self.moves_users_objects = scope is not None  # the toolbox's samples are not ours
        self._collate, self._scope, self._why_theirs = collate, scope, why_theirs
        self._may_switch = any(isinstance(leaf, PlansItself) for leaf in leaves_of(dataset))
        # A state belongs to the pipeline that the run began with, whatever a hook has made of it.
        self._first_facts = self._facts() if self._may_switch else None

    def follow_pipeline(self) -> None:
        """Gets ready for a pipeline that has been switched since the last pass."""
        if self._may_switch:
            before = vars(self).pop("off_fast_path", None)
            if self.off_fast_path not in (None, before):
                message = "Loading sample by sample from now on, off the fast path, because %s."
                logging.getLogger("pet_loader").warning(message, self.off_fast_path)

    def prepare(self) -> None:
        if self._why_theirs is not None:
            raise OffFastPath(self._why_theirs)
        # Not `self.collate`: a cycle would keep a dropped loader's dataset in memory.
        collate = partial(_collated, self._collate, self._scope)
        self._planner, self._planned_items = choose_planner(self.dataset, collate)
        self.chunk_samples = self._planner.chunk_samples
        if self._collate not in (pseudo_collate, default_collate):
            raise OffFastPath(f"the collate_fn {name_of(self._collate)} is not built in")

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        if self._planned_items is not None:
            items = self._planned_items[items % len(self._planned_items)]
        return self._planner.plan(items, draws)

    def load(self, item: int) -> Any:
        return self.dataset[item]

    def collate(self, samples: list[Any]) -> Any:
        return _collated(self._collate, self._scope, samples)

    def fingerprint(self) -> dict[str, Any]:
        return self._first_facts or self._facts()

    def _facts(self) -> dict[str, Any]:
        schedule = self.schedule
        return fingerprint(self.dataset, schedule.batch_sampler, self.seed, schedule.world_size)

    def forget_sizes(self, error: ImageError) -> bool:
        return self.off_fast_path is None and self._planner.forget_sizes(error)


def _collated(collate: Collate, scope: str | None, samples: Sequence[Any]) -> Any:
    return collate(in_toolbox_classes(samples, scope))
