"""A training schedule counted in iterations."""

import bisect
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

    _seed = 0  # added to the base sampler's epoch
    _in_loader = False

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
        if epochs:
            iterations = self._begin_pass(0) * epochs
        self.iterations = int(iterations or 0)

    def __iter__(self) -> Iterator[list[int]]:
        return self._after(self.start_iter - 1, [0])

    def __len__(self) -> int:
        return self.iterations

    def __setattr__(self, name: str, value: object) -> None:
        if name == "start_iter" and self._in_loader and value != self.start_iter:
            raise AttributeError(
                "Setting start_iter would not move a built loader. Pass start_iter to its builder, "
                "or call load_state_dict."
            )
        super().__setattr__(name, value)

    def _after(self, skipped: int, starts: list[int]) -> Iterator[list[int]]:
        """Yields the schedule without its first batches, whose passes are only counted."""
        while skipped < self.iterations:
            start, end = self._pass_around(skipped, starts)
            yield from islice(self.batch_sampler, skipped - start, self.iterations - start)
            skipped = end

    def _pass_around(self, done: int, starts: list[int]) -> tuple[int, int]:
        """Begins the pass that has batch number `done`, and returns its start and end.

        `starts` are the known starts of passes, in order and from 0. It gains those counted here.
        """
        if self._passes_are_alike():
            length = self._begin_pass(0)
            start = done - done % length
            return start, start + self._begin_pass(start)
        end = starts[bisect.bisect_right(starts, done) - 1]
        while end <= done:
            start = end
            end = start + self._begin_pass(start)
            is_known = starts[bisect.bisect_right(starts, end) - 1] == end
            if not is_known:
                bisect.insort(starts, end)
        return start, end

    def _passes_are_alike(self) -> bool:
        """Tells whether all passes have one length, so that none has to be counted."""
        batches = self._batches()
        is_plain = type(batches) in (BatchSampler, GroupedBatchSampler)
        return is_plain and type(batches.sampler) is DistributedSampler and self._ranks_agree()

    def _ranks_agree(self) -> bool:
        """Tells whether each pass of our own samplers has the same length on all ranks."""
        batches = self._batches()
        if type(batches) is not GroupedBatchSampler:
            return True
        sampler: Any = batches.sampler
        return sampler.num_replicas == 1 or not np.ptp(batches.group_ids)  # or just one group

    def _batches(self) -> Any:
        """Returns the batch sampler, or the one of global batches that an elastic one splits."""
        is_elastic = type(self.batch_sampler) is ElasticBatchSampler
        return self.batch_sampler.batch_sampler if is_elastic else self.batch_sampler

    def _begin_pass(self, done: int) -> int:
        """Sets the epoch for the pass after `done` iterations, and returns that pass's length."""
        sampler: Any = getattr(self.batch_sampler, "sampler", None)
        if getattr(sampler, "_in_loader", False):
            sampler.epoch = self._seed + done
        elif hasattr(sampler, "set_epoch"):
            sampler.set_epoch(self._seed + done)
        length = len(self.batch_sampler)
        if not length:
            items = len(sampler) if hasattr(sampler, "__len__") else "its"
            size = getattr(self.batch_sampler, "batch_size", "the wanted size")
            raise ConfigError(
                f"A pass over {items} samples on this rank gives no batch of {size}. Use more "
                "data or a smaller batch, or keep short batches (MISC.CUDNN: false).",
                kind="no-samples",
            )
        return length
