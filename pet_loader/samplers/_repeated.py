"""Repeated augmentation."""

from collections.abc import Sized

import numpy as np

from pet_loader._base.checks import checked, integer
from pet_loader.samplers._distributed import DistributedSampler


class RepeatAugSampler(DistributedSampler):
    """Gives each item `repeats` times in a row, and deals those out among the ranks in turn.

    A pass is as long as without repeats, so it shows a random part of the dataset. Each repeat has
    draws of its own. The other arguments are those of `DistributedSampler`.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        repeats: int = 3,
    ):
        super().__init__(dataset, num_replicas, rank, shuffle, seed)
        self.repeats = checked("repeats", repeats, integer(1))

    def _shares(self) -> np.ndarray:
        order = super()._shares().ravel()
        return order[np.arange(len(order)) // self.repeats].reshape(-1, self.num_replicas).T
