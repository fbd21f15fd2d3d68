"""The memory of batches that are made on the host."""

import math
import threading
import weakref
from collections import deque

import numpy as np
import torch

from dali_pipes.program import Program

_CACHE_LINE = 64  # a batch starts on one, so that no vector is stored across two
_MOST_WATCHED = 64  # batches that the user keeps for longer are left to the allocator


class Buffers:
    """Batch memory that is reused once no tensor refers to it.

    Having the system map and clear fresh pages costs about as much as rendering into them.
    Freed memory is looked for, and not handed back by a finaliser: that would run in the training
    thread, and swallow a Ctrl-C.
    """

    def __init__(self) -> None:
        self._lent: list[tuple[weakref.ref[np.ndarray], np.ndarray]] = []
        self._free: deque[np.ndarray] = deque(maxlen=6)
        self._largest = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        """Returns so many bytes, which stay lent while any tensor or array refers to them."""
        with self._lock:
            self._collect()
            self._largest = max(self._largest, size)  # pages cost nothing until they are written
            memory = self._free.pop() if self._free else None
            if memory is None or len(memory) < size:
                memory = np.empty(self._largest + _CACHE_LINE, np.uint8)
                memory = memory[-memory.ctypes.data % _CACHE_LINE :][: self._largest]
            # NumPy's views refer to the array that owns their memory. A memoryview hides the owner.
            lent = np.frombuffer(memory[:size].data, np.uint8)
            self._lent.append((weakref.ref(lent), memory))
        return lent

    def _collect(self) -> None:
        lent, self._lent = self._lent[-_MOST_WATCHED:], []
        for view, memory in lent:
            if view() is None:
                self._free.append(memory)
            else:
                self._lent.append((view, memory))


class HostBatch:
    """A program's batch. It takes its memory when the first task begins, and not while it queues.

    By then the consumer has let go of an earlier batch, so one fewer is held. Without `buffers`
    the memory is pinned, and taken at once: only this thread has chosen its GPU.
    """

    def __init__(self, program: Program, buffers: Buffers | None, dtype: str):
        self._shape, self._channels_last = program.shape, program.format.channels_last
        self.dtype, self._buffers = dtype, buffers
        self._numpy_type = np.dtype("int16" if dtype == "bfloat16" else dtype)
        self._size = math.prod(self._shape) * self._numpy_type.itemsize
        self._lock = threading.Lock()
        self._pinned = self._memory = None
        if buffers is None:  # torch recycles pinned memory by itself
            self._pinned = torch.empty(self._size, dtype=torch.uint8, pin_memory=True)
            self._memory = self._pinned.numpy()

    def memory(self) -> np.ndarray:
        """Returns the bytes."""
        with self._lock:
            if self._memory is None and self._buffers is not None:
                self._memory = self._buffers.take(self._size)
        return np.asarray(self._memory)

    def array(self) -> np.ndarray:
        """Returns the (n, 3, H, W) values. For bfloat16, which NumPy lacks, it gives their bits."""
        values, (count, channels, *size) = self.memory().view(self._numpy_type), self._shape
        if self._channels_last:
            return values.reshape(count, *size, channels).transpose(0, 3, 1, 2)
        return values.reshape(self._shape)

    def tensor(self) -> torch.Tensor:
        """Returns the (n, 3, H, W) values."""
        array, dtype = self.array(), getattr(torch, self.dtype)
        if self._pinned is not None:  # its allocator must see the copy that reads it
            strides = [stride // array.itemsize for stride in array.strides]
            return self._pinned.view(dtype).as_strided(self._shape, strides)
        tensor = torch.from_numpy(array)
        return tensor if tensor.dtype == dtype else tensor.view(dtype)
