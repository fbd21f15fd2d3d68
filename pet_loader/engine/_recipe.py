"""All that a dialect gives the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader.engine._schedule import Schedule
from pet_loader.engine._work import Work
from pet_loader.errors import ImageError

# A planned chunk of samples. Given the rows of one batch, it returns that batch's work.
Planned = Callable[[slice], Work]


class OffFastPath(Exception):
    """Says why samples cannot be planned. The message completes "off the fast path, because"."""


class Recipe(ABC):
    """What a loader loads, and how samples are made on the fast path and off it.

    The engine joins batches into chunks, makes their draws, calls `plan`, and cuts the result into
    batches again. If `prepare` refuses, it calls `load` for each sample and then `collate`.

    Attributes:
        dataset: What the user sees as `loader.dataset`. Substitutes are drawn from its indices.
        schedule: The batches.
        seed: Of all draws.
        restore_hints: Sentences on how to get an earlier release's samples, for a refused state.
        chunk_samples: About how many samples `plan` gets at once.
        moves_users_objects: Whether delivery calls `to` on objects of the user's classes.
    """

    restore_hints: Sequence[str] = ()
    chunk_samples = 512  # a NumPy call costs the same for 2 samples as for hundreds
    moves_users_objects = True

    def __init__(self, dataset: Any, schedule: Schedule, seed: int):
        self.dataset = dataset
        self.schedule = schedule
        self.seed = seed

    @cached_property
    def off_fast_path(self) -> str | None:
        """Why samples are made one by one on the host, or None if they are planned."""
        try:
            self.prepare()
        except OffFastPath as reason:
            return str(reason)
        return None

    @abstractmethod
    def prepare(self) -> None:
        """Gets ready to plan, or raises `OffFastPath`. Called once, when the loader is built."""

    @abstractmethod
    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        """Plans the samples with these dataset indices, in the producer's thread.

        `draws` has one stream for each. A bad image raises `ImageError`, here or in a task.
        """

    @abstractmethod
    def load(self, item: int) -> Any:
        """Makes one sample off the fast path, on a pool thread, with its draws as current."""

    @abstractmethod
    def collate(self, samples: list[Any]) -> Any:
        """Joins loaded samples into a batch on the host, in the producer's thread."""

    @abstractmethod
    def fingerprint(self) -> Mapping[str, Any]:
        """Returns the JSON-safe facts of data and steps that a state must match. Called once."""

    def current_facts(self) -> Mapping[str, Any]:
        """Returns more such facts, which a running program may change. Called for each state."""
        return {}

    def position(self, done: int) -> Mapping[str, Any]:
        """Returns what a state keeps, and does not compare, after so many batches."""
        return self.schedule.save(done)

    def restore(self, position: Mapping[str, Any]) -> None:
        """Goes back to what `position` returned, in this or an earlier version."""
        self.schedule.restore(position)

    def plan_settings(self) -> object:
        """Returns a value that changes when prefetched batches are stale. Called for each batch."""
        return None

    def forget_sizes(self, error: ImageError) -> bool:
        """Drops cached image sizes that may have caused an error. Tells whether to plan again."""
        return False
