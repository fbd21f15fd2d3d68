"""The settings with which Pet's batches are planned."""

import warnings
from dataclasses import dataclass, field
from typing import Any

from pet_loader.errors import DataWarning


@dataclass(frozen=True, kw_only=True)
class Job:
    """A dataset, and the settings that shape this rank's batches."""

    dataset: Any
    size_divisible: int
    form: str
    threads: int = 1
    dtype: str = "float32"
    channels_last: bool = False
    _warned: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        """Warns, once, of a problem with a setting that only shows while batches are planned."""
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(DataWarning(message, kind="config"), stacklevel=2)
