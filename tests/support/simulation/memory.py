"""Device memory: host memory whose storage is marked with a device, and perhaps with its block."""

import weakref
from functools import partial

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from simulation import streams

NEW, FREED = 0xCD, 0xDD

_blocks = weakref.WeakSet()


class Block:
    """One allocation, which kernels may address.

    Attributes:
        memory: What keeps the bytes allocated on the host.
        arrays: The (start, end) of each part that a kernel may touch.
        stream: Where torch would reuse it once it is freed. None for DALI's, which synchronises.
    """

    def __init__(self, memory, start, size, index, stream=None):
        self.memory, self.start, self.end = memory, start, start + size
        self.index, self.stream = index, stream
        self.arrays = [(self.start, self.end)]
        self.recorded = set()
        self._last_uses = {}
        with streams.lock:
            _blocks.add(self)

    def note_use(self, stream):
        if self.stream is not None and stream is not self.stream:
            with streams.lock:
                stream.ticks += 1
                self._last_uses[stream] = stream.ticks

    def free(self):
        """Reuses the block as soon as torch's allocator could."""
        with streams.lock:
            _blocks.discard(self)
            for stream in self.recorded:
                self.stream.enqueue(partial(stream.run, stream.ticks))
            for stream, tick in self._last_uses.items():
                finished = max(stream.known_done, self.stream.waited_for.get(stream, 0))
                if tick > finished and stream not in self.recorded:
                    streams.faults.append(
                        "memory was freed while another stream may still use it, and no "
                        "record_stream protects it."
                    )
            self.stream.enqueue(partial(self.memory.fill, FREED))


def allocate(like, index):
    """Returns a device tensor with the shape, strides and type of `like`, full of `NEW`."""
    size = like.untyped_storage().nbytes()
    if not size:
        return place(torch.empty_like(like, device="cpu"), index)
    room = np.full(size + 511, NEW, np.uint8)
    memory = room[-room.ctypes.data % 512 :][:size]  # aligned as torch's allocator does
    block = Block(memory, memory.ctypes.data, size, index, streams.current_stream(index))
    handle = memory[:]  # only the storage holds it
    weakref.finalize(handle, block.free).atexit = False
    storage = torch.from_numpy(handle).untyped_storage()
    storage.owns_block = True
    tensor = torch.empty(0, dtype=like.dtype).set_(storage, 0, like.shape, like.stride())
    return place(tensor, index, block)


def place(tensor, index, block=None):
    """Marks a host tensor's storage as lying on a device."""
    storage = tensor.untyped_storage()
    storage.gpu, storage.block = index, block
    streams.used_devices.add(index)
    return tensor


def gpu_of(tensor):
    """Returns the index of a tensor's device, or None for the host."""
    return getattr(tensor.untyped_storage(), "gpu", None)


def block_of(tensor):
    return getattr(tensor.untyped_storage(), "block", None)


def record_stream(tensor, stream):
    # As in torch, this does nothing for memory that came through DLPack.
    if hasattr(tensor.untyped_storage(), "owns_block"):
        block_of(tensor).recorded.add(stream)


def block_at(address, index):
    with streams.lock:
        found = [block for block in _blocks if block.start <= address < block.end]
    if not found or found[0].index != index:
        raise RuntimeError(f"CUDA error: a kernel's pointer is not memory of cuda:{index}.")
    return found[0]


def alias(tensor):
    """Returns a host tensor on the same bytes, without autograd's history or version counter."""
    return from_dlpack(to_dlpack(tensor.detach()))


class Exported:
    """What DLPack carries of device memory."""

    def __init__(self, source, index, block=None):
        self.source, self.index, self.block = source, index, block

    def imported(self):
        tensor = from_dlpack(self.source)
        if self.block is None:
            size = tensor.untyped_storage().nbytes()
            self.block = Block(alias(tensor), tensor.data_ptr(), size, self.index)
        return place(tensor, self.index, self.block)
