"""Several datasets as one."""

import bisect
import warnings
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from torch.utils import data

from pet_loader._io.records import summary
from pet_loader.errors import DataWarning
from pet_loader.samplers._wrapped import image_info, sizes_of


class ConcatDataset(data.ConcatDataset[tuple[Any, Any, int]]):
    """The items of all datasets in turn. Labels are not remapped, and `idx` is the global index."""

    datasets: list[Any]

    def __init__(self, datasets: Iterable[Any]):
        datasets = list(datasets)
        if not datasets:
            raise ValueError("ConcatDataset needs at least one dataset.")
        super().__init__(datasets)
        # Published identities mean the same in any set.
        named = [not getattr(dataset, "_labels_are_ids", False) for dataset in datasets]
        first, *others = [all(named) and getattr(dataset, "classes", None) for dataset in datasets]
        for position, classes in enumerate(others, 1):
            if first and classes and classes != first:
                pairs = enumerate(zip_longest(first, classes))
                differing = [f"{label}: {a} / {b}" for label, (a, b) in pairs if a != b]
                problem = f"Joined datasets 0 and {position} give labels different meanings"
                message = f"{summary(problem, differing)}."
                warning = DataWarning(message, kind="class-lists", count=len(differing))
                warnings.warn(warning, stacklevel=2)

    def get_idxs(self, idx: int) -> tuple[int, int]:
        """Returns which dataset holds an item, and the item's index there."""
        idx = range(len(self))[idx]
        member = bisect.bisect_right(self.cumulative_sizes, idx)
        return member, idx - self._firsts()[member]

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns what the item's own dataset says of its image."""
        member, inner = self.get_idxs(idx)
        return image_info(self.datasets[member], inner)

    def __getitem__(self, idx: int) -> tuple[Any, Any, int]:
        member, inner = self.get_idxs(idx)
        image, target, *_ = self.datasets[member][inner]
        return image, target, range(len(self))[idx]

    def _firsts(self) -> list[int]:
        return [0, *self.cumulative_sizes[:-1]]

    def _sizes_wh(self) -> np.ndarray:
        return np.concatenate([sizes_of(dataset) for dataset in self.datasets])
