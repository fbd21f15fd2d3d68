"""The part of CuPy that the product calls. Like CuPy, it has a current stream of its own."""

import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from emulation import Module
from simulation import memory, streams

__version__ = "simulated"

_local = threading.local()


class ndarray:
    """Other libraries ask whether an array is one of these."""


class Device:
    def __init__(self, index):
        self.id = index

    def use(self):
        torch.cuda.set_device(self.id)  # both libraries ask the one CUDA runtime


@contextmanager
def _on_stream(stream):
    _local.stream = stream
    try:
        yield
    finally:
        _local.stream = None


class RawModule:
    def __init__(self, *, code, options):
        self._module, self._device = Module(code, options), streams.current_device()

    def get_function(self, name):
        return partial(self._launch, name)

    def _launch(self, name, grid, block, arguments):
        stream = getattr(_local, "stream", None) or streams.default_stream()
        if not stream.index == self._device == streams.current_device():
            raise RuntimeError(f"CUDA error: {name} is launched on another device than its own.")
        addresses = [int(value) for value in arguments if value.dtype.kind == "u"]
        blocks = [memory.block_at(address, stream.index) for address in addresses]
        for each in blocks:
            each.note_use(stream)
        call = self._module.prepare(name, *grid, *block, arguments)
        arrays = {extent for each in blocks for extent in each.arrays}
        stream.enqueue(partial(call, arrays), keep=[each.memory for each in blocks])


cuda = SimpleNamespace(Device=Device, Stream=SimpleNamespace(from_external=_on_stream))
