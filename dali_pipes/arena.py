"""One allocation that holds all of a batch's targets, so that they go up in one copy."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from dali_pipes.plan import Layout

_ALIGNMENT = 16


def reserved_bytes(layout: Layout) -> int:
    """Returns how far an array's start is from that of the next one in an arena."""
    return (math.prod(layout[0]) * layout[1].itemsize // _ALIGNMENT + 1) * _ALIGNMENT


class Arena(Mapping[str, torch.Tensor]):
    """Named arrays in one device buffer. Each becomes a tensor view when it is first asked for.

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
        self._slots: dict[str, tuple[slice, Layout]] = {}
        self._views: dict[str, torch.Tensor] = {}
        self._size = 0
        for name, array in uploads.items():
            self._reserve(name, (array.shape, array.dtype))
        # torch's pinned allocator keeps this block until the copy has run.
        staging = torch.empty(self._size, dtype=torch.uint8, pin_memory=device.type == "cuda")
        host = staging.numpy()
        for name, array in uploads.items():
            host[self._slots[name][0]].view(array.dtype).reshape(array.shape)[...] = array
        for name, layout in (outputs or {}).items():
            self._reserve(name, layout)
        self.buffer = torch.empty(self._size, dtype=torch.uint8, device=device)
        self.buffer[: len(host)].copy_(staging, non_blocking=True)
        self._base = self.buffer.data_ptr()

    def _reserve(self, name: str, layout: Layout) -> None:
        size = math.prod(layout[0]) * layout[1].itemsize
        self._slots[name] = slice(self._size, self._size + size), layout
        self._size += reserved_bytes(layout)

    def pointer(self, name: str) -> np.uint64:
        """Returns an array's address, as a kernel argument."""
        return np.uint64(self._base + self._slots[name][0].start)

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._views:
            span, (shape, dtype) = self._slots[name]
            self._views[name] = self.buffer[span].view(getattr(torch, dtype.name)).view(shape)
        return self._views[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)
