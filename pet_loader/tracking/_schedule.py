"""The steps of a whole training run."""

from collections.abc import Iterator, Mapping
from typing import Any

from pet_loader.engine._schedule import Batch, Schedule
from pet_loader.engine._state import is_count

_POSITIONS_PER_EPOCH = 1 << 34  # more than any run has samples


class Steps(Schedule):
    """One rank's share of each step. A sample's index is its position in the run.

    An epoch, as `Loader.set_epoch` means it, is a whole run with other pairs.
    """

    is_training = True

    def __init__(self, count: int, minibatch: int, offset: int, batch_size: int):
        self._starts = range(offset, count * minibatch, minibatch)
        self.batch_size = batch_size
        self.batch_sampler = self

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.items for batch in self.after(0))

    def after(self, done: int) -> Iterator[Batch]:
        first, size = self.epoch * _POSITIONS_PER_EPOCH, self.batch_size
        return (
            Batch(list(range(start, start + size)), range(first + start, first + start + size))
            for start in self._starts[done:]
        )

    def save(self, done: int) -> dict[str, Any]:
        return {"epoch": self.epoch} if self.epoch else {}

    def restore(self, saved: Mapping[str, Any]) -> None:
        epoch = saved.get("epoch", 0)
        if not is_count(epoch):
            raise ValueError(f"This is not the position of a tracking loader: {saved!r}.")
        self.set_epoch(epoch)
