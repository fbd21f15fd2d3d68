"""A training schedule counted in iterations."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, Sampler

from pet_loader.errors import ConfigError
from pet_loader.samplers._distributed import DistributedSampler
from pet_loader.samplers._elastic import ElasticBatchSampler
from pet_loader.samplers._grouped import GroupedBatchSampler


class IterationBasedBatchSampler(Sampler[list[int]]):
    """Repeats a batch sampler until the schedule ends.

    Before each pass the base sampler's epoch is set to the number of iterations done. A run that
    starts later yields exactly the batches that an unbroken one would. Its length is the whole
    schedule wherever it starts.

    Args:
        batch_sampler: The batches of one pass.
        iterations: The length of the schedule.
        epochs: Or that length in passes, as long as the first one.
        start_iter: The first iteration to yield, counted from 1.
    """

    def __init__(
        self,
        batch_sampler: Any,
        iterations: int | None = None,
        epochs: int | None = None,
        start_iter: int = 1,
    ):
        if (iterations is None) == (epochs is None):
            raise ConfigError(f"Give either iterations or epochs, got {iterations=} and {epochs=}.")
        if start_iter < 1:
            raise ConfigError(f"start_iter counts from 1, got {start_iter}.")
        self.batch_sampler = batch_sampler
        self.start_iter = start_iter
        self.iterations = int(self._begin_pass(0) * epochs if epochs else iterations or 0)

    def __iter__(self) -> Iterator[list[int]]:
        return self._after(self.start_iter - 1)

    def __len__(self) -> int:
        return self.iterations

    def _after(self, skipped: int, known_start: int = 0) -> Iterator[list[int]]:
        """Yields the schedule without its first batches, whose passes are only counted."""
        while skipped < self.iterations:
            start, end = self._pass_around(skipped, known_start)
            yield from islice(self.batch_sampler, skipped - start, self.iterations - start)
            skipped = known_start = end

    def _pass_around(self, done: int, start: int) -> tuple[int, int]:
        """Begins the pass that has batch number `done`, and returns its start and end.

        `start` is that of any pass up to that one.
        """
        length = self._begin_pass(start)
        if self._passes_are_alike():
            start = done - done % length
            return start, start + self._begin_pass(start)
        while start + length <= done:
            start += length
            length = self._begin_pass(start)
        return start, start + length

    def _passes_are_alike(self) -> bool:
        batches = self.batch_sampler
        if type(batches) is ElasticBatchSampler:
            batches = batches.batch_sampler
        sampler = getattr(batches, "sampler", None)
        if type(sampler) is not DistributedSampler:
            return False
        if type(batches) is GroupedBatchSampler:
            return sampler.num_replicas == 1 or not np.ptp(batches.group_ids)
        return type(batches) is BatchSampler

    def _begin_pass(self, done: int) -> int:
        sampler: Any = getattr(self.batch_sampler, "sampler", None)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(done)
        length = len(self.batch_sampler)
        if not length:
            items = len(sampler) if hasattr(sampler, "__len__") else "its"
            size = getattr(self.batch_sampler, "batch_size", "the wanted size")
            raise ConfigError(
                f"A pass over {items} samples on this rank gives no batch of {size}. Use more "
                "data or a smaller batch, or keep short batches (MISC.CUDNN: false)."
            )
        return length
