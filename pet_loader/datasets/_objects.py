"""A run of a COCO file's annotations, as the parsers of their keys see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Name = Callable[[int], str]  # names object i, for a message


@dataclass(frozen=True)
class Objects:
    """Annotations, with the size of each one's image."""

    records: list[dict[str, Any]]
    sizes_wh: np.ndarray
    name: Name

    def column(self, key: str) -> list[Any]:
        """Returns each record's value, or None."""
        return [record.get(key) for record in self.records]

    def take(self, chosen: list[int]) -> "Objects":
        """Returns some of the objects."""
        records = [self.records[i] for i in chosen]
        return Objects(records, self.sizes_wh[chosen], lambda i: self.name(chosen[i]))
