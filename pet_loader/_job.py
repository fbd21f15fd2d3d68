"""What one rank loads."""

from dataclasses import dataclass
from typing import Any

Batch = tuple[int, list[int]]  # a batch's number in the schedule, and its dataset indices


@dataclass(frozen=True, kw_only=True)
class Job:
    """A dataset, and the settings that shape this rank's batches."""

    dataset: Any
    batch_size: int
    size_divisible: int
    form: str
    seed: int
    rank: int
    world_size: int
    threads: int = 1
    half: bool = False
    channels_last: bool = False

    def places(self, batch: Batch) -> range:
        """Returns the samples' places in the whole run, which decide their draws."""
        number, idxs = batch
        first = (number * self.world_size + self.rank) * self.batch_size
        return range(first, first + len(idxs))
