"""Runs the CUDA sources on the host, thread by thread. This is emulation, not a GPU result."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

SHIM = Path(__file__).with_suffix(".cpp")
BUILT = Path(__file__).resolve().parents[2] / "build/kernels"
FLAGS = (
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-fsanitize=kernel-address"),
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0"),
    "--param=asan-globals=0",
)
FAULTS = {1: "an illegal memory access", 2: "a misaligned address"}


class Module:
    """CUDA source, compiled with NVRTC's options."""

    def __init__(self, code, options):
        names = re.findall(r"__global__ void (\w+)", code)
        source = SHIM.read_text() + code + "".join(f"\nEXPORT({name})" for name in names)
        flags = [{"--fmad=false": "-ffp-contract=off"}.get(flag, flag) for flag in options]
        self._library = _compiled(source, (*FLAGS, *flags))

    def prepare(self, name, blocks, threads, arguments):
        """Checks a launch, and returns `run(arrays)`. Only those (start, end) may be touched."""
        if blocks < 1:
            raise RuntimeError("CUDA error: invalid configuration argument (an empty grid)")
        values = [np.array(argument) for argument in arguments]
        types = "".join(value.dtype.str[1:] for value in values).encode()
        if not getattr(self._library, f"takes_{name}")(types) & 1:
            raise TypeError(f"{name} does not take the types {types}")

        def run(arrays):
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            extents = np.array(sorted(arrays), np.uintp)
            table = ctypes.c_void_p(extents.ctypes.data)
            kernel = getattr(self._library, f"run_{name}")
            if outcome := kernel(blocks, threads, pointers, table, len(extents)):
                raise RuntimeError(f"{name} met {FAULTS[outcome]}.")

        return run


@cache
def _compiled(source, flags):
    library = BUILT / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        subprocess.run(
            ["c++", *flags, "-xc++", "-", "-o", partial], input=source.encode(), check=True
        )
        partial.replace(library)
    return ctypes.PyDLL(str(library))  # it keeps the GIL, since the shim's state is global


def emulated_launch():
    """Returns a `Launch` that runs the product's kernels at once, on any host memory."""
    from dali_pipes import kernels

    module = Module(kernels.source(), kernels.OPTIONS)

    def launch(name, blocks, arguments):
        module.prepare(name, blocks, kernels.BLOCK_THREADS, arguments)([(0, 2**63)])

    return launch
