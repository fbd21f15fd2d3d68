"""Pet's batch samplers as the engine's schedules."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pet_loader._pet.build_samplers import private_copy
from pet_loader.engine._state import is_count
from pet_loader.engine._work import Batch, placed
from pet_loader.samplers import IterationBasedBatchSampler

# What each epoch adds to a shuffle's seed. Torch reads its low 32 bits, which this step spreads.
_EPOCH_SEEDS = 0x9E3779B1
# What each epoch adds to a sample's place. Places wrap before they reach those of substitutes.
_EPOCH_PLACES, _PLACES = 2**32, 2**47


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
    """A schedule of many passes, which each epoch runs with another order and other draws.

    A pass is shuffled by the number of iterations before it, and passes may differ in length. If
    all ranks have the same lengths, the position holds the start of the current pass. If grouping
    makes them differ, knowing every rank's start would take a shuffle for each pass of each rank.
    The position then holds none, and a rank that resumes counts its own passes.
    """

    def __init__(self, schedule: IterationBasedBatchSampler, rank: int, world_size: int):
        self._schedule, self._shard = schedule, (rank, world_size)
        self._sampler = schedule.batch_sampler.sampler  # an elastic order has just one shard
        self._ranks_agree = schedule._ranks_agree()
        schedule._in_loader = self._sampler._in_loader = True
        self.set_epoch(0)
        self.position(min(schedule.start_iter - 1, len(self)))  # not in the first `state_dict`

    def __len__(self) -> int:
        return len(self._schedule)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self._schedule._seed = epoch * _EPOCH_SEEDS % 2**32
        self._starts = [0]  # of the passes that this rank has met, in order

    def after(self, done: int) -> Iterator[Batch]:
        schedule, world_size = private_copy(self._schedule), self._shard[1]
        batch_size = schedule.batch_sampler.batch_size
        earlier = self.epoch * _EPOCH_PLACES % _PLACES // (batch_size * world_size)
        return placed(schedule._after(done, self._starts), earlier + done, batch_size, *self._shard)

    def position(self, done: int) -> dict[str, Any]:
        position: dict[str, Any] = {"epoch": self.epoch} if self.epoch else {}
        if self._ranks_agree:
            start, _ = private_copy(self._schedule)._pass_around(done, self._starts)
            position["pass_starts"] = [start] * self._sampler.num_replicas
        return position

    def seek(self, position: Mapping[str, Any]) -> None:
        ranks = self._sampler.num_replicas
        epoch, starts = position.get("epoch", 0), position.get("pass_starts", [0] * ranks)
        has_starts = isinstance(starts, list) and len(starts) == ranks
        if not (has_starts and all(map(is_count, [epoch, *starts]))):
            raise ValueError(f"This is not the position of a training loader: {position!r}.")
        self.set_epoch(epoch)
        self._starts.append(starts[self._sampler.rank])
