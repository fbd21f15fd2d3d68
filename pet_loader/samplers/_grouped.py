"""Batches of images with like aspect ratios, which need little padding."""

import math
from collections.abc import Iterator, Sequence, Sized

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import BatchSampler, Sampler

from pet_loader.samplers._wrapped import sizes_of


class GroupedBatchSampler(BatchSampler):
    """Batches a sampler's pass so that each batch holds one group.

    Batches come in the order of their first elements, so a short one can come before the end.

    Args:
        group_ids: The group of each dataset item.
        sampler: The base sampler.
        batch_size: The size of a full batch.
        drop_last: Whether to leave out short batches.
        drop_uneven: The older name of `drop_last`.
    """

    def __init__(
        self,
        group_ids: ArrayLike,
        sampler: Sampler[int],
        batch_size: int,
        drop_last: bool = False,
        *,
        drop_uneven: bool = False,
    ):
        if not isinstance(sampler, Sampler):
            raise ValueError(
                f"sampler should be a torch.utils.data.Sampler, got {type(sampler).__name__}. "
                "The arguments are (group_ids, sampler, batch_size)."
            )
        super().__init__(sampler, batch_size, bool(drop_last or drop_uneven))
        self.group_ids = np.asarray(group_ids)

    @staticmethod
    def get_group_ids(dataset: Sized, bins: Sequence[float]) -> list[int]:
        """Returns, for each item, the number of bins that are at most its height / width."""
        width, height = sizes_of(dataset).T
        return np.searchsorted(sorted(bins), height / width, side="right").tolist()

    def __iter__(self) -> Iterator[list[int]]:
        order = np.fromiter(self.sampler, np.int64)
        groups = self.group_ids[order]
        batches = []  # each with the position of its first item
        for group in np.unique(groups):
            positions = np.flatnonzero(groups == group)
            items = order[positions].tolist()
            first_positions = positions[:: self.batch_size].tolist()
            for number in range(self._batches_in_group(len(items))):
                start = number * self.batch_size
                batches.append((first_positions[number], items[start : start + self.batch_size]))
        return (batch for _, batch in sorted(batches))

    def __len__(self) -> int:
        return self._count(np.fromiter(self.sampler, np.int64))

    def _count(self, order: np.ndarray) -> int:
        """Returns the number of batches that these items make."""
        _, group_sizes = np.unique(self.group_ids[order], return_counts=True)
        return sum(map(self._batches_in_group, group_sizes.tolist()))

    def _batches_in_group(self, items: int) -> int:
        return items // self.batch_size if self.drop_last else math.ceil(items / self.batch_size)
