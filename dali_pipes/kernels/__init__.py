"""The CUDA sources of the kernels, and their compilation with CuPy."""

import re
from collections.abc import Callable
from importlib import resources

import numpy as np
import torch

from dali_pipes.setup_errors import starting
from dali_pipes.steps import COLOUR_VALUES, Border, Colour, Filter, Touch
from dali_pipes.target_plan import OP_WIDTH, Op

# Raw kernels check no types: pointers are np.uint64, and numbers have the kernel's exact type.
Launch = Callable[[str, int, tuple[np.generic, ...]], None]

BLOCK_THREADS = 128
PIXEL_TYPES = "float32", "float16", "uint8"
DEFINES = (
    *(f"-DOP_{op.name}={op.value}" for op in Op),
    *(f"-DCOLOUR_{op.name}={op.value}" for op in Colour),
    *(f"-DFILTER_{kind.name}={kind.value}" for kind in Filter),
    *(f"-DTOUCH_{kind.name}={kind.value}" for kind in Touch),
    f"-DCOLOUR_VALUES={COLOUR_VALUES}",
    *(f"-DBORDER_{kind.name}={kind.value}" for kind in Border),
    *(f"-DTYPE_{name.upper()}={code}" for code, name in enumerate(PIXEL_TYPES)),
    f"-DOP_WIDTH={OP_WIDTH}",
)
# A fused multiply-add rounds otherwise than NumPy, which could move a peak to the next cell.
OPTIONS = ("--fmad=false", *DEFINES)


def type_code(batch: torch.Tensor) -> np.int32:
    """Returns the `TYPE_` code of a batch's pixels."""
    return np.int32(PIXEL_TYPES.index(str(batch.dtype).removeprefix("torch.")))


def source() -> str:
    """Returns all kernels as one translation unit. What they share comes first, in `_common.cu`."""
    files = sorted(resources.files(__name__).iterdir(), key=lambda file: file.name)
    return "\n".join(file.read_text("utf-8") for file in files if file.name.endswith(".cu"))


NAMES = tuple(re.findall(r"__global__ void (\w+)", source()))


def compile_kernels() -> Launch:
    """Compiles for CuPy's current device, and returns `launch(name, blocks, arguments)`."""
    import cupy

    with starting("CuPy"):
        module = cupy.RawModule(code=source(), options=OPTIONS)
        kernels = {name: module.get_function(name) for name in NAMES}

    def launch(name: str, blocks: int, arguments: tuple[np.generic, ...]) -> None:
        kernels[name]((blocks,), (BLOCK_THREADS,), arguments)

    return launch
