"""Builds samplers from a config."""

import copy
from collections.abc import Sized
from typing import Any, TypeVar

from torch.utils.data import BatchSampler

from pet_loader.config._tree import settings
from pet_loader.engine._placement import find_shard, share_of
from pet_loader.errors import ConfigError
from pet_loader.samplers import (
    DistributedSampler,
    GroupedBatchSampler,
    IdentitySampler,
    RepeatAugSampler,
    RepeatFactorTrainingSampler,
)
from pet_loader.samplers._distributed import ShardedSampler

T = TypeVar("T")


def make_data_sampler(
    cfg: Any,
    dataset: Any,
    shuffle: bool = True,
    *,
    rank: int | None = None,
    world_size: int | None = None,
) -> ShardedSampler:
    """Returns the sampler that `DATA.SAMPLER.TYPE` names, for this rank."""
    cfg = settings(cfg)
    sampler = cfg.DATA.SAMPLER
    rank, world_size = find_shard(rank, world_size)
    if sampler.TYPE == "RepeatFactorTrainingSampler":
        return RepeatFactorTrainingSampler(dataset, sampler.RFTSAMPLER, world_size, rank, shuffle)
    if sampler.TYPE == "RepeatAugSampler":
        return RepeatAugSampler(dataset, world_size, rank, shuffle, repeats=sampler.REPEATS)
    if sampler.TYPE == "IdentitySampler":
        if sampler.ASPECT_RATIO_GROUPING:
            key = "DATA.SAMPLER.ASPECT_RATIO_GROUPING"
            raise ConfigError(f"IdentitySampler makes the batches. Set {key} to [].", record=key)
        batch_size = share_of(cfg.TRAIN.BATCH_SIZE, world_size, "TRAIN.BATCH_SIZE")
        return IdentitySampler(dataset, batch_size, sampler.INSTANCES, world_size, rank)
    return DistributedSampler(dataset, world_size, rank, shuffle)


def make_batch_data_sampler(
    dataset: Any, sampler: Any, aspect_grouping: Any, images_per_batch: int, drop_last: bool = False
) -> BatchSampler:
    """Returns the sampler's batches, grouped by any height / width bins in `aspect_grouping`."""
    if not aspect_grouping:
        return BatchSampler(sampler, images_per_batch, drop_last)
    bins = aspect_grouping if isinstance(aspect_grouping, list | tuple) else [aspect_grouping]
    group_ids = GroupedBatchSampler.get_group_ids(dataset, [float(edge) for edge in bins])
    return GroupedBatchSampler(group_ids, sampler, images_per_batch, drop_last)


def private_copy(batch_sampler: T) -> T:
    """Returns a copy whose epoch can be set without touching the original's."""
    twin = copy.copy(batch_sampler)
    for name in "batch_sampler", "sampler":
        if name in vars(twin):
            setattr(twin, name, private_copy(getattr(twin, name)))
    return twin


def longest_pass(batch_sampler: Sized) -> int:
    """Returns the most batches that any rank has in the first pass.

    Grouping gives ranks different counts. Each works out all of them, so that they agree on the
    schedule without communicating.
    """
    if isinstance(batch_sampler, GroupedBatchSampler):
        sampler: Any = batch_sampler.sampler
        return max(map(batch_sampler._count, sampler._shares()))
    return len(batch_sampler)
