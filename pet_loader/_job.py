"""What one rank loads."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Job:
    """A dataset, and the settings that shape this rank's batches."""

    dataset: Any
    size_divisible: int
    form: str
    seed: int
    threads: int = 1
    dtype: str = "float32"
    channels_last: bool = False
