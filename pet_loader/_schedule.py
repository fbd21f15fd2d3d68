"""Pet's batch samplers as the engine's schedules."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pet_loader._build_samplers import private_copy
from pet_loader.engine._state import is_count
from pet_loader.engine._work import Batch, placed
from pet_loader.samplers import IterationBasedBatchSampler


class OnePass:
    """The batches of a batch sampler, once."""

    def __init__(self, batch_sampler: Any, rank: int, world_size: int):
        self._batch_sampler, self._shard = batch_sampler, (rank, world_size)

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def after(self, done: int) -> Iterator[Batch]:
        batches = islice(private_copy(self._batch_sampler), done, None)
        return placed(batches, done, self._batch_sampler.batch_size, *self._shard)

    def position(self, done: int) -> dict[str, Any]:
        return {}

    def seek(self, position: Mapping[str, Any]) -> None:
        pass


class Training:
    """A schedule of many passes.

    A pass is shuffled by the number of iterations before it, and passes differ in length, even
    between ranks. So the position holds the start of every rank's current pass. Each rank works
    out all of them, which makes states equal without communicating, and resuming replays no pass.
    """

    def __init__(self, schedule: IterationBasedBatchSampler, rank: int, world_size: int):
        self._schedule, self._shard = schedule, (rank, world_size)
        sampler = schedule.batch_sampler.sampler  # an elastic order has just one shard
        self._own = sampler.rank
        self._passes = [(0, 0)] * sampler.num_replicas  # a start, and the end if it is known

    def __len__(self) -> int:
        return len(self._schedule)

    def after(self, done: int) -> Iterator[Batch]:
        batches = private_copy(self._schedule)._after(done, self._pass_start(self._own, done))
        return placed(batches, done, self._schedule.batch_sampler.batch_size, *self._shard)

    def position(self, done: int) -> dict[str, Any]:
        return {"pass_starts": [self._pass_start(rank, done) for rank in range(len(self._passes))]}

    def seek(self, position: Mapping[str, Any]) -> None:
        starts = position.get("pass_starts")
        if not isinstance(starts, list) or [*map(is_count, starts)] != [True] * len(self._passes):
            raise ValueError(f"This is not the position of a training loader: {position!r}.")
        self._passes = [(start, start) for start in starts]

    def _pass_start(self, rank: int, done: int) -> int:
        start, end = self._passes[rank]
        if not start <= done < end:
            twin = private_copy(self._schedule)
            twin.batch_sampler.sampler.rank = rank
            self._passes[rank] = twin._pass_around(done, start if start <= done else 0)
        return self._passes[rank][0]
