"""One epoch of a DataLoader as a recipe for the engine."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import default_collate

from pet_loader._base.draws import Draws
from pet_loader._io.listing import forget_stale_sizes
from pet_loader._pet.collate import BatchCollator
from pet_loader._pet.job import Job
from pet_loader._pet.planned import FastPath
from pet_loader._torch.collating import Collator, Images
from pet_loader._torch.epochs import Pass
from pet_loader._torch.pairs import PairPlanner
from pet_loader._torch.sources import gives_pairs, source_of
from pet_loader._torch.twins import Twin
from pet_loader.datasets import _nested
from pet_loader.engine._recipe import OffFastPath, Planned, Recipe
from pet_loader.engine._schedule import Batch, Schedule
from pet_loader.engine._work import Work
from pet_loader.errors import ConfigError, ImageError

_POSITIONS_PER_BATCH = 1 << 16  # a batch sampler's batches may differ in size


class TriplePlanner:
    """Plans Pet's datasets, whose items are `(image, target, idx)`."""

    def __init__(self, dataset: Any, nesting: _nested.Nesting, collator: Collator):
        collate_fn = collator.collate_fn
        self._is_pets = type(collate_fn) is BatchCollator and collate_fn.size_divisible >= 0
        divisible = getattr(collate_fn, "size_divisible", 0) if self._is_pets else 0
        job = Job(dataset=dataset, size_divisible=divisible, form="container")
        self._fast_path, self._collator = FastPath(job, nesting), collator
        self.dataset, self.chunk_samples = self._fast_path.dataset, self._fast_path.chunk_samples

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        """Plans the samples with these dataset indices."""
        planned, nesting = self._fast_path.plan(items, draws), self.dataset.nesting
        idxs = nesting.indices[items]  # as `dataset[item]` gives it
        if nesting.joined_idxs is not None:
            idxs = np.where(nesting.joined_idxs[items] < 0, idxs, nesting.joined_idxs[items])

        def work_of(rows: slice) -> Work:
            work = planned(rows)
            return replace(work, assemble=partial(self._assemble, work, idxs[rows].tolist()))

        return work_of

    def _assemble(self, work: Work, idxs: list[int], *results: Any) -> Any:
        images, targets, _ = work.assemble(*results)
        if self._is_pets:
            return images, targets, tuple(idxs)
        each = Images(images.tensors, images.image_sizes).each()
        samples = list(zip(each, targets, idxs, strict=True))
        return self._collator.of_samples(samples, images.tensors.device)


Planner = PairPlanner | TriplePlanner


def planner_of(dataset: Any, collator: Collator, twins: list[Twin]) -> Planner:
    """Returns the planner of a dataset as it is now, or raises `OffFastPath`."""
    if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
        raise OffFastPath(f"{type(dataset).__name__} is an iterable dataset, or has no length")
    nesting = _nested.flatten(dataset)
    try:
        if not any(map(gives_pairs, nesting.leaves)):
            return TriplePlanner(dataset, nesting, collator)
        sources = [source_of(leaf, twins) for leaf in nesting.leaves]
        return PairPlanner(nesting, sources, collator.of_pairs)
    except ConfigError as error:  # if it is a fault, calling the steps will say so too
        raise OffFastPath(f"the transforms have no plan ({str(error).rstrip('.')})") from error


def collate_for(dataset: Any) -> Callable[[Any], Any]:
    """Returns the default `collate_fn`. torch's cannot join Pet's targets."""
    leaves = _nested.flatten(dataset).leaves if hasattr(dataset, "__len__") else [dataset]
    return default_collate if any(map(gives_pairs, leaves)) else BatchCollator()


class EpochSchedule(Schedule):
    """What is left of a pass. Substitutes for bad samples come from the pass's own items."""

    def __init__(self, way: Pass, size: int, *, is_batching: bool, skips_bad: bool):
        self._way, self._size, self._is_batching = way, size, is_batching
        self.batch_sampler = None
        self.batch_size = max(len(self._items(way.listed[0])), 1) if way.listed else 1
        if skips_bad:
            self.groups = np.zeros(size, bool)
            self.groups[[item for entry in way.listed for item in self._items(entry)]] = True

    def __len__(self) -> int:
        return len(self._way.listed)

    def after(self, done: int) -> Iterator[Batch]:
        numbered = enumerate(self._way.remaining(), self._way.done)
        return (self._batch(number, entry) for number, entry in numbered)

    def _batch(self, number: int, entry: Any) -> Batch:
        items, first = self._items(entry), number * _POSITIONS_PER_BATCH
        if not items:
            raise ValueError("The batch sampler has given an empty batch.")
        return Batch(items, range(first, first + len(items)), number, self._way.epoch)

    def _items(self, entry: Any) -> list[int]:
        indices = list(map(operator.index, entry if self._is_batching else [entry]))
        if outside := [idx for idx in indices if not -self._size <= idx < self._size]:
            message = (
                f"The sampler has given {outside[0]}, outside a dataset of {self._size} items."
            )
            raise IndexError(message)
        return [idx % self._size for idx in indices]


class EpochRecipe(Recipe):
    """Only plans. What cannot be planned goes to torch's workers, and never to the engine."""

    def __init__(self, planner: Planner, schedule: Schedule, seed: int):
        super().__init__(planner.dataset, schedule, seed)
        self._planner, self.chunk_samples = planner, planner.chunk_samples

    def prepare(self) -> None:
        pass

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        return self._planner.plan(items, draws)

    def forget_sizes(self, error: ImageError) -> bool:
        return forget_stale_sizes(self.dataset._forget_sizes, error)

    def load(self, item: int) -> NoReturn:
        raise AssertionError("A DataLoader's recipe is always on the fast path.")

    collate = load  # type: ignore[assignment]

    def fingerprint(self) -> dict[str, Any]:
        return {}
