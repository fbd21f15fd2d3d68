"""Parts of a batch's memory as tensors in their own right."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack


def standalone(view: torch.Tensor) -> torch.Tensor:
    """Returns the same memory as a tensor with a storage and a version counter of its own.

    A plain view is saved and pickled with all of its base, and changing one in place breaks
    `backward()` through every other. Nothing is copied, and the result keeps the base alive.
    """
    if not view.numel():
        return view.new_empty(view.shape)
    return torch.from_dlpack(to_dlpack(view))


class HostResults(Mapping[str, torch.Tensor]):
    """Arrays by name. Each becomes a tensor when it is first asked for."""

    def __init__(self, arrays: Mapping[str, np.ndarray]):
        self.arrays = arrays
        self._tensors: dict[str, torch.Tensor] = {}

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._tensors:
            self._tensors[name] = torch.from_numpy(self.arrays[name])
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


def part_of(results: Mapping[str, torch.Tensor], name: str, rows: int | slice) -> torch.Tensor:
    """Returns rows of one result as a `standalone` tensor."""
    if isinstance(results, HostResults):  # NumPy is quicker here, and keeps the GIL
        return torch.from_numpy(results.arrays[name][rows, ...])
    return standalone(results[name][rows])
