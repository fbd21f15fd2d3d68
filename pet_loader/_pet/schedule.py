"""Pet's batch samplers as the engine's schedules."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from torch.utils.data import BatchSampler

from pet_loader._pet.build_samplers import longest_pass, private_copy
from pet_loader.engine._schedule import Batch, Schedule, with_positions
from pet_loader.engine._state import is_count
from pet_loader.samplers import IterationBasedBatchSampler

# What each epoch adds to a shuffle's seed. Torch reads its low 32 bits, which this step spreads.
_EPOCH_SEEDS = 0x9E3779B1
# What each epoch adds to a sample's position. Positions wrap before they reach substitutes'.
_POSITIONS_PER_EPOCH = 2**32
_POSITION_LIMIT = 2**47


class OnePass(Schedule):
    """The batches of a batch sampler, once."""

    def __init__(self, batch_sampler: BatchSampler, rank: int, world_size: int):
        self.batch_sampler, self.batch_size = batch_sampler, batch_sampler.batch_size
        self._shard = rank, world_size

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def after(self, done: int) -> Iterator[Batch]:
        batches = islice(private_copy(self.batch_sampler), done, None)
        return with_positions(batches, done, self.batch_size, *self._shard)


class Training(Schedule):
    """A schedule of many passes, which each epoch runs with another order and other draws.

    A pass is shuffled by the number of iterations before it, and passes may differ in length. If
    all ranks have the same lengths, a state holds the start of the current pass. If grouping makes
    them differ, knowing every rank's start would take a shuffle for each pass of each rank. The
    state then holds none, and a rank that resumes counts its own passes.
    """

    is_training = True
    batch_sampler: IterationBasedBatchSampler

    def __init__(self, batch_sampler: IterationBasedBatchSampler, rank: int, world_size: int):
        one_pass = batch_sampler.batch_sampler
        self.batch_sampler, self.batch_size = batch_sampler, one_pass.batch_size
        self.groups = getattr(one_pass.sampler, "identities", getattr(one_pass, "group_ids", None))
        self._pass_length = longest_pass(one_pass)
        self._shard = rank, world_size
        self._sampler = one_pass.sampler  # an elastic order has just one shard
        self._ranks_agree = batch_sampler._ranks_agree()
        batch_sampler._in_loader = self._sampler._in_loader = True
        self.set_epoch(0)
        # Count the passes before `start_iter` now, so that the first `state_dict` is quick.
        self.save(min(batch_sampler.start_iter - 1, len(self)))

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.batch_sampler._seed = epoch * _EPOCH_SEEDS % 2**32
        self._starts = [0]  # of the passes that this rank has met, in order

    def after(self, done: int) -> Iterator[Batch]:
        rank, world_size = self._shard
        first_position = self.epoch * _POSITIONS_PER_EPOCH % _POSITION_LIMIT
        first_step = first_position // (self.batch_size * world_size)
        batches = private_copy(self.batch_sampler)._after(done, self._starts)
        placed = with_positions(batches, first_step + done, self.batch_size, rank, world_size)
        counted = enumerate(placed, self.epoch * len(self) + done)
        return (replace(batch, epoch=before // self._pass_length) for before, batch in counted)

    def save(self, done: int) -> dict[str, Any]:
        saved: dict[str, Any] = {"epoch": self.epoch} if self.epoch else {}
        if self._ranks_agree:
            start, _ = private_copy(self.batch_sampler)._pass_around(done, self._starts)
            saved["pass_starts"] = [start] * self._sampler.num_replicas
        return saved

    def restore(self, saved: Mapping[str, Any]) -> None:
        ranks = self._sampler.num_replicas
        epoch, starts = saved.get("epoch", 0), saved.get("pass_starts", [0] * ranks)
        has_starts = isinstance(starts, list) and len(starts) == ranks
        if not (has_starts and all(map(is_count, [epoch, *starts]))):
            raise ValueError(f"This is not the position of a training loader: {saved!r}.")
        self.set_epoch(epoch)
        self._starts.append(starts[self._sampler.rank])
