"""Puts the simulated devices behind `torch.cuda`, DLPack, pickling and every thread."""

import threading
from functools import partial

from simulation import NAME, memory, streams
from simulation.tensors import OnDevices

_GIB = 2**30


def install(torch):
    cuda = {
        "is_available": lambda: True,
        "is_initialized": lambda: bool(streams.used_devices),
        "_lazy_init": lambda: None,
        "_lazy_call": lambda *_, **__: None,  # seeds: random numbers come from the host's generator
        "device_count": lambda: streams.DEVICES,
        "current_device": streams.current_device,
        "set_device": streams.set_device,
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: (7, 5),
        "mem_get_info": lambda device=None: (_GIB, _GIB),
        "Stream": streams.Stream,
        "Event": streams.Event,
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        "stream": streams.on_stream,
        "synchronize": streams.synchronize,
        "set_sync_debug_mode": partial(streams.settings.__setitem__, "sync_debug_mode"),
        "_sleep": lambda cycles: None,  # a stream is always as far behind as it can be
        "is_current_stream_capturing": lambda: False,
        "empty_cache": lambda: None,
    }
    vars(torch.cuda).update(cuda)
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = lambda *_: None
    torch._C._cuda_hasPrimaryContext = streams.used_devices.__contains__
    torch.accelerator.is_available = lambda: False  # its functions are C++, and ask the driver
    torch.Tensor.record_stream = memory.record_stream
    _replace_nccl(torch.distributed)
    _patch_dlpack(torch)
    _patch_pickling(torch)
    _enter_in_every_thread()


def _replace_nccl(distributed):
    start = distributed.init_process_group
    distributed.init_process_group = lambda _=None, *more, backend=None, **options: start(
        "gloo", *more, **options
    )


def _patch_dlpack(torch):
    dlpack = torch.utils.dlpack
    to_dlpack, from_dlpack = dlpack.to_dlpack, dlpack.from_dlpack

    def export(tensor):
        with torch._C.DisableTorchFunction():
            index, block = memory.gpu_of(tensor), memory.block_of(tensor)
        capsule = to_dlpack(tensor)
        return capsule if index is None else memory.Exported(capsule, index, block)

    def take_over(source):
        with torch._C.DisableTorchFunction():
            return source.imported() if isinstance(source, memory.Exported) else from_dlpack(source)

    dlpack.to_dlpack = torch.to_dlpack = export
    dlpack.from_dlpack = torch.from_dlpack = take_over


def _patch_pickling(torch):
    """A device tensor is stored with all of its storage, as in torch, but loads on the host."""
    reduce = torch.Tensor._reduce_ex_internal

    def download_and_reduce(tensor, protocol):
        with torch._C.DisableTorchFunction():
            if tensor.layout == torch.strided and (index := memory.gpu_of(tensor)) is not None:
                streams.current_stream(index).synchronize("pickling")
            return reduce(tensor, protocol)

    torch.Tensor._reduce_ex_internal = download_and_reduce


def _enter_in_every_thread():
    start = threading.Thread._bootstrap_inner

    def start_on_devices(thread):
        with OnDevices():
            start(thread)

    threading.Thread._bootstrap_inner = start_on_devices
    OnDevices().__enter__()
