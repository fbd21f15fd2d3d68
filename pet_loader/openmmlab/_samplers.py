"""The orders in which a rank visits a dataset."""

from collections.abc import Iterator, Sized

import numpy as np
import torch
from torch.utils.data import Sampler

from pet_loader._base import checks
from pet_loader.engine._placement import find_shard
from pet_loader.openmmlab._arguments import checked
from pet_loader.openmmlab._hooks import ChecksHooks


class StridedSampler(ChecksHooks, Sampler[int]):
    """Gives rank r the entries r, r + world_size, ... of an order that all ranks share."""

    _method_to_override = "__iter__"

    def __init__(
        self,
        dataset: Sized,
        shuffle: bool = True,
        seed: int | None = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
    ):
        self.dataset = dataset
        self.shuffle = checked(self, "shuffle", shuffle, checks.boolean)
        self.seed = checked(self, "seed", seed, checks.optional(checks.integer())) or 0
        self.rank, self.world_size = find_shard(rank, world_size)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass and, in a loader, its draws."""
        self.epoch = epoch

    def _orders(self) -> Iterator[np.ndarray]:
        size, generator = len(self.dataset), torch.Generator().manual_seed(self.seed + self.epoch)
        while True:
            if self.shuffle:
                yield torch.randperm(size, generator=generator, device="cpu").numpy()
            else:
                yield np.arange(size)


class DefaultSampler(StridedSampler):
    """One pass, shuffled by `seed + epoch` or in order. No seed means 0.

    With `round_up` the order repeats until all ranks have equal shares. `rank` and `world_size`
    default to the process group's, else the launcher's.
    """

    def __init__(
        self,
        dataset: Sized,
        shuffle: bool = True,
        seed: int | None = None,
        round_up: bool = True,
        *,
        rank: int | None = None,
        world_size: int | None = None,
    ):
        super().__init__(dataset, shuffle, seed, rank=rank, world_size=world_size)
        self.round_up = checked(self, "round_up", round_up, checks.boolean)

    def __iter__(self) -> Iterator[int]:
        order = next(self._orders())
        if self.round_up:
            order = np.resize(order, len(self) * self.world_size)
        return iter(order[self.rank :: self.world_size].tolist())

    def __len__(self) -> int:
        return len(range(0 if self.round_up else self.rank, len(self.dataset), self.world_size))


class InfiniteSampler(StridedSampler):
    """Fresh permutations, or ordered passes, without end. Its length is the dataset's."""

    def __iter__(self) -> Iterator[int]:
        first = self.rank
        for order in self._orders():
            if not len(order):
                return
            yield from order[first :: self.world_size].tolist()
            first = (first - len(order)) % self.world_size

    def __len__(self) -> int:
        return len(self.dataset)
