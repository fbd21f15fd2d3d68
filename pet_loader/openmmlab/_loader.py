"""The engine's loader and schedule, with epochs that the trainer sets."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch.utils.data import BatchSampler

from pet_loader.engine import Loader
from pet_loader.engine._state import is_count
from pet_loader.engine._work import Batch, Options, Source, placed

_EPOCH_PLACES = 1 << 32


class Epochs:
    """The batches of the sampler's current epoch.

    Attributes:
        counted: The epoch to which the loader's count of delivered batches belongs.
    """

    def __init__(self, batch_sampler: BatchSampler, rank: int, world_size: int):
        self._batches, self._rank, self._world_size = batch_sampler, rank, world_size
        self._sampler: Any = batch_sampler.sampler
        self._told = 0  # for a user's sampler that does not keep its epoch
        self._has_epochs = hasattr(self._sampler, "set_epoch")
        self.counted = self.epoch

    @property
    def epoch(self) -> int:
        return int(getattr(self._sampler, "epoch", self._told))

    def set_epoch(self, epoch: int) -> None:
        self._told = epoch
        if self._has_epochs:
            self._sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._batches)

    def after(self, done: int) -> Iterator[Batch]:
        self.counted, size = self.epoch, self._batches.batch_size
        # One without epochs may count its own passes, so it is not copied.
        sampler = copy.copy(self._sampler) if self._has_epochs else self._sampler
        twin = BatchSampler(sampler, size, self._batches.drop_last)
        first = self.epoch * (_EPOCH_PLACES // (size * self._world_size)) + done
        return placed(islice(twin, done, None), first, size, self._rank, self._world_size)

    def position(self, done: int) -> dict[str, Any]:
        return {"epoch": self.epoch}

    def seek(self, position: Mapping[str, Any]) -> None:
        if not is_count(position.get("epoch")):
            raise ValueError(f"This is not the position of an OpenMMLab loader: {position!r}.")
        if not self._has_epochs:
            warnings.warn(
                f"{type(self._sampler).__name__} has no set_epoch, so the resumed pass is the "
                "saved one only if its order is fixed.",
                RuntimeWarning,
                stacklevel=3,
            )
        self.set_epoch(position["epoch"])
        self.counted = self.epoch


class EpochLoader(Loader):
    """A loader with the attributes that mmengine's `Runner` reads from a `DataLoader`.

    Setting another epoch puts the loader, and its state, at the start of that epoch.
    """

    def __init__(self, source: Source, options: Options, epochs: Epochs):
        super().__init__(source, options)
        self._epochs = epochs

    @property
    def sampler(self) -> Any:
        """The order of this rank's samples."""
        return self.batch_sampler.sampler

    @property
    def batch_size(self) -> int:
        """The most samples in one of this rank's batches."""
        return self._source.batch_size

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the draws of the next pass, as `sampler.set_epoch` does."""
        self._epochs.set_epoch(epoch)

    def __iter__(self) -> Any:
        self._follow_epoch()
        return super().__iter__()

    def state_dict(self) -> dict[str, Any]:
        self._follow_epoch()
        return super().state_dict()

    def _follow_epoch(self) -> None:
        if self._epochs.counted != self._epochs.epoch:
            self._progress.jump(0)
            self._epochs.counted = self._epochs.epoch
