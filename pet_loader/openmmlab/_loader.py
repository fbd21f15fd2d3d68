"""The engine's loader and schedule, with epochs that the trainer sets."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch.utils.data import BatchSampler

from pet_loader.engine import Loader
from pet_loader.engine._schedule import Batch, Schedule, with_positions
from pet_loader.engine._state import is_count

_POSITIONS_PER_EPOCH = 1 << 32


class Epochs(Schedule):
    """The batches of the sampler's current epoch.

    Attributes:
        counted: The epoch to which the loader's count of delivered batches belongs.
    """

    def __init__(self, batch_sampler: BatchSampler, rank: int, world_size: int, *, test_mode: bool):
        self.batch_sampler, self.batch_size = batch_sampler, batch_sampler.batch_size
        self.rank, self.world_size = rank, world_size
        self._sampler: Any = batch_sampler.sampler
        self._has_epochs = hasattr(self._sampler, "set_epoch")
        self.is_training = not test_mode and getattr(self._sampler, "shuffle", False)
        self.counted = self.epoch

    @property
    def epoch(self) -> int:
        return int(getattr(self._sampler, "epoch", self._epoch))  # a user's sampler may keep none

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if self._has_epochs:
            self._sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def after(self, done: int) -> Iterator[Batch]:
        self.counted = self.epoch
        # A copy keeps this epoch. A sampler without epochs may count its passes, so it is shared.
        batches = copy.copy(self.batch_sampler)
        batches.sampler = copy.copy(self._sampler) if self._has_epochs else self._sampler
        steps_per_epoch = _POSITIONS_PER_EPOCH // (self.batch_size * self.world_size)
        first_step = self.epoch * steps_per_epoch + done
        return with_positions(
            islice(batches, done, None), first_step, self.batch_size, self.rank, self.world_size
        )

    def save(self, done: int) -> dict[str, Any]:
        return {"epoch": self.epoch}

    def restore(self, saved: Mapping[str, Any]) -> None:
        if not is_count(saved.get("epoch")):
            raise ValueError(f"This is not the position of an OpenMMLab loader: {saved!r}.")
        if not self._has_epochs:
            warnings.warn(
                f"{type(self._sampler).__name__} has no set_epoch, so the resumed pass is the "
                "saved one only if its order is fixed.",
                RuntimeWarning,
                stacklevel=3,
            )
        self.set_epoch(saved["epoch"])
        self.counted = self.epoch


class EpochLoader(Loader):
    """A loader with the attributes that mmengine's `Runner` reads from a `DataLoader`.

    Setting another epoch puts the loader, and its state, at the start of that epoch.
    """

    _schedule: Epochs
    _recipe: Any
    _starts_on_demand = False  # whether `iter` leaves all work to the first `next`

    @property
    def sampler(self) -> Any:
        """The order of this rank's samples."""
        return self.batch_sampler.sampler

    @property
    def batch_size(self) -> int:
        """The most samples in one of this rank's batches."""
        return self._schedule.batch_size

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the draws of the next pass, as `sampler.set_epoch` does."""
        self._schedule.set_epoch(epoch)

    def __iter__(self) -> Any:
        return self._on_demand() if self._starts_on_demand else self._started()

    def state_dict(self) -> dict[str, Any]:
        self._follow_epoch()
        return super().state_dict()

    def _started(self) -> Any:
        self._follow_epoch()
        self._recipe.follow_pipeline()
        return super().__iter__()

    def _on_demand(self) -> Iterator[Any]:
        yield from self._started()

    def _skip(self, batches: int) -> None:
        """Makes the next pass start after so many batches of the current epoch."""
        self._follow_epoch()
        self._progress.jump(batches)

    def _follow_epoch(self) -> None:
        if self._schedule.counted != self._schedule.epoch:
            self._progress.jump(0)
            self._schedule.counted = self._schedule.epoch
