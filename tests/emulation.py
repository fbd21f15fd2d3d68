"""Runs the CUDA sources on the host, thread by thread. This is emulation, not a GPU result."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from dali_pipes import kernels

SHIM = r"""
#include <math.h>
#include <string>
#include <type_traits>
#include <utility>
#define __global__
#define __device__
static struct { unsigned x; } blockIdx, blockDim, threadIdx;

template <class T> std::string type_code() {
    const char* kind = std::is_pointer_v<T> ? "u" : std::is_floating_point_v<T> ? "f" : "i";
    return kind + std::to_string(sizeof(T));
}
template <class... T, size_t... I>
void call(void (*kernel)(T...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<T*>(arguments[I])...);
}
// Takes its arguments as cuLaunchKernel does, but refuses those of the wrong type.
template <class... T>
int run(void (*kernel)(T...), int blocks, int threads, void** arguments, const char* types) {
    if ((type_code<T>() + ...) != types) return 1;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
            call(kernel, arguments, std::index_sequence_for<T...>{});
    return 0;
}
#define EXPORT(name) extern "C" int run_##name(int b, int t, void** a, const char* types) \
    { return run(name, b, t, a, types); }
"""


@cache
def emulated_launch():
    exports = "".join(f"\nEXPORT({name})" for name in kernels.NAMES)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernels.so")
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", *kernels.DEFINES]
        source = SHIM + kernels.source() + exports
        subprocess.run(
            ["c++", *flags, "-xc++", "-", "-o", output], input=source.encode(), check=True
        )
        library = ctypes.CDLL(str(output))

    def launch(name, blocks, arguments):
        assert blocks > 0, "CUDA refuses an empty grid"
        values = [np.array(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        types = "".join(value.dtype.str[1:] for value in values).encode()
        if getattr(library, f"run_{name}")(blocks, kernels.BLOCK_THREADS, pointers, types):
            raise TypeError(f"{name} does not take the types {types}")

    return launch
