"""One rank's share of a shuffled dataset."""

import math
import warnings
from collections.abc import Iterator, Sized

import numpy as np
import torch
from torch import distributed
from torch.utils.data import Sampler


def group_shard() -> tuple[int, int] | None:
    """Returns the process group's rank and size, if there is one."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


class ShardedSampler(Sampler[int]):
    """A sampler that knows its rank and epoch."""

    _in_loader = False  # if so, the loader's schedule sets the epoch before each pass

    def __init__(self, num_replicas: int | None, rank: int | None, shuffle: bool):
        group_rank, group_size = group_shard() or (0, 1)
        self.num_replicas = group_size if num_replicas is None else num_replicas
        self.rank = group_rank if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Rank {self.rank} is not one of {self.num_replicas} ranks.")
        self.shuffle = shuffle
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass."""
        if self._in_loader:
            message = "A loader sets its sampler's epoch itself. Call loader.set_epoch(epoch)."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        return iter(self._shares()[self.rank].tolist())

    def _shares(self) -> np.ndarray:
        """Returns this pass's items, with a row for each rank."""
        raise NotImplementedError


class DistributedSampler(ShardedSampler):
    """Gives each rank a contiguous slice of one order, which repeats until the ranks divide it.

    `num_replicas` and `rank` default to the process group's, or to 1 and 0.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ):
        super().__init__(num_replicas, rank, shuffle)
        self.dataset = dataset
        self.seed = seed

    def _shares(self) -> np.ndarray:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            generator = torch.Generator().manual_seed(self.seed + self.epoch)
            order = torch.randperm(len(order), generator=generator, device="cpu").numpy()
        return np.resize(order, (self.num_replicas, len(self)))

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.num_replicas)
