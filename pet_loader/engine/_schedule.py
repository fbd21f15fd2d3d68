"""Which samples one rank loads, in which batches, and where they stand in the run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Batch:
    """One rank's samples for one step.

    A sample is a pure function of its item and its position. The position counts through the whole
    run, over all ranks, and keys the sample's draws. A substitute's position is above 2**48.
    """

    items: list[int]  # dataset indices
    positions: Sequence[int]
    step: int = 0  # the batch's number in the run, which is the same on all ranks
    epoch: int = 0  # the passes over the data before it


def with_positions(
    batches: Iterable[list[int]], first: int, batch_size: int, rank: int, world_size: int
) -> Iterator[Batch]:
    """Yields one rank's batches with their positions, counting steps of the run from `first`."""
    for step, items in enumerate(batches, first):
        start = (step * world_size + rank) * batch_size
        yield Batch(items, range(start, start + len(items)), step)


class Schedule(ABC):
    """One rank's batches, in order.

    Attributes:
        batch_sampler: What the user sees as `loader.batch_sampler`.
        batch_size: The most samples in a batch.
        is_training: Whether each epoch has another order and other draws.
        groups: A group for each dataset index. A bad sample's substitute comes from its group.
    """

    batch_sampler: Any
    batch_size: int
    is_training: bool = False
    groups: np.ndarray | None = None
    _epoch = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def after(self, done: int) -> Iterator[Batch]:
        """Returns the batches that follow the first `done`.

        The result is consumed in the producer's thread. So this call must capture at once whatever
        the user may change later, such as the epoch.
        """

    @property
    def epoch(self) -> int:
        """The epoch whose batches `after` gives."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the draws of later passes."""
        self._epoch = epoch

    def save(self, done: int) -> dict[str, Any]:
        """Returns what `after(done)` needs in a new process: JSON-safe, equal on all ranks."""
        return {}

    def restore(self, saved: Mapping[str, Any]) -> None:  # noqa: B027
        """Takes what `save` returned."""
