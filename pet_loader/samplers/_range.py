"""A run of indices."""

from collections.abc import Iterator

from torch.utils.data import Sampler


class RangeSampler(Sampler[int]):
    """Yields `start_ind` up to `end_ind - 1`, in order."""

    def __init__(self, start_ind: int, end_ind: int):
        self.start_ind = start_ind
        self.end_ind = end_ind

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.start_ind, self.end_ind))

    def __len__(self) -> int:
        return max(self.end_ind - self.start_ind, 0)
