"""One allocation that holds all of a batch's targets, so that they go up in one copy."""

import math
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
import torch

from dali_pipes.target_plan import Layout
from dali_pipes.views import standalone

_ALIGNMENT = 16


def reserved_bytes(layout: Layout) -> int:
    """Returns how far an array's start is from that of the next one in an arena."""
    return _with_gap(math.prod(layout[0]) * layout[1].itemsize)


def _with_gap(length: int) -> int:
    return (length // _ALIGNMENT + 1) * _ALIGNMENT


@cache
def _torch_type(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


class Arena(Mapping[str, torch.Tensor]):
    """Named arrays in one device buffer. Each becomes a tensor when it is first asked for.

    Args:
        uploads: Arrays to copy from the host, on the current stream.
        device: Where the buffer lies.
        outputs: The shapes and types of further arrays, left for kernels to fill.
    """

    def __init__(
        self,
        uploads: Mapping[str, np.ndarray],
        device: torch.device,
        outputs: Mapping[str, Layout] | None = None,
    ) -> None:
        self._slots: dict[str, tuple[int, Layout]] = {}
        self._views: dict[str, torch.Tensor] = {}
        self._typed: dict[np.dtype, torch.Tensor] = {}
        size = 0
        for name, array in uploads.items():
            self._slots[name] = size, (array.shape, array.dtype)
            size += _with_gap(array.nbytes)
        # torch's pinned allocator keeps this block until the copy has run.
        staging = torch.empty(size, dtype=torch.uint8, pin_memory=device.type == "cuda")
        host = staging.numpy()
        for array, (start, _) in zip(uploads.values(), self._slots.values(), strict=True):
            np.ndarray(array.shape, array.dtype, host, start)[...] = array
        total = size
        for name, layout in (outputs or {}).items():
            self._slots[name] = total, layout
            total += reserved_bytes(layout)
        self.buffer = torch.empty(total, dtype=torch.uint8, device=device)
        self.buffer[:size].copy_(staging, non_blocking=True)
        self._base = self.buffer.data_ptr()

    def pointer(self, name: str) -> np.uint64:
        """Returns an array's address, as a kernel argument."""
        return np.uint64(self._base + self._slots[name][0])

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._views:
            start, (shape, dtype) = self._slots[name]
            strides = [math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape))]
            if dtype not in self._typed:
                self._typed[dtype] = self.buffer.view(_torch_type(dtype))
            first = start // dtype.itemsize
            self._views[name] = standalone(self._typed[dtype].as_strided(shape, strides, first))
        return self._views[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)
