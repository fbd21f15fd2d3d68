"""An order that does not depend on the number of ranks."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np
from torch.utils.data import BatchSampler


class ElasticBatchSampler:
    """Gives one rank its slice of each global batch.

    A short global batch is filled up with the first samples of its group in the same pass, so
    that any number of ranks that divides the batch size can split it.

    Args:
        batch_sampler: The global batches of a pass, the same on all ranks.
        rank: This process's rank.
        world_size: The number of ranks.
    """

    def __init__(self, batch_sampler: BatchSampler, rank: int, world_size: int):
        self.batch_sampler = batch_sampler
        self.batch_size = batch_sampler.batch_size // world_size
        self._rank_slice = slice(rank * self.batch_size, (rank + 1) * self.batch_size)

    @property
    def sampler(self) -> Iterable[int]:
        return self.batch_sampler.sampler

    @property
    def group_ids(self) -> np.ndarray | None:
        return getattr(self.batch_sampler, "group_ids", None)

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[list[int]]:
        for batch in self.batch_sampler:
            if missing := self.batch_sampler.batch_size - len(batch):
                order = np.fromiter(self.sampler, np.int64)
                if (groups := self.group_ids) is not None:
                    order = order[groups[order] == groups[batch[0]]]
                batch = [*batch, *islice(cycle(order[:missing].tolist()), missing)]
            yield batch[self._rank_slice]
