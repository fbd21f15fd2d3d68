"""Random erasing of a finished batch, in place, by a kernel or by NumPy.

DALI cannot fill a rectangle with noise that its caller decides. The table has one float32 row per
image: left, top, width, height, the position in `MODES`, where its noise starts in one fixed
sequence of standard normal values, and each channel's value as `OFFSETS` plus `GAINS` times that.
"""

from functools import cache

import numpy as np
import torch

from dali_pipes.kernels import Launch, type_code

MODES = "const", "rand", "pixel"
NOISE_LENGTH = 1 << 20
OFFSETS, GAINS = slice(6, 9), slice(9, 12)

_BLOCKS_PER_IMAGE = 16


def erase_with_kernel(images: torch.Tensor, table: np.uint64, launch: Launch) -> None:
    """Queues the erasing of (n, 3, H, W) images. `table` is an address on their device."""
    pointers = table, np.uint64(images.data_ptr())
    numbers = type_code(images), np.int32(_BLOCKS_PER_IMAGE)
    strides = map(np.int64, images.stride())
    launch("erase_rectangles", len(images) * _BLOCKS_PER_IMAGE, (*pointers, *numbers, *strides))


def erase_on_host(images: np.ndarray, table: np.ndarray) -> None:
    """Erases (n, 3, H, W) images."""
    for image, row in zip(images, table, strict=True):
        left, top, width, height, mode, start = row[:6].astype(int).tolist()
        if width and height:
            shape = (3, height, width) if MODES[mode] == "pixel" else (3, 1, 1)
            noise = _noise(start, 3 * shape[1] * shape[2]).reshape(shape) if mode else 0
            values = row[OFFSETS, None, None] + row[GAINS, None, None] * noise
            image[:, top : top + height, left : left + width] = values


def _noise(start: int, count: int) -> np.ndarray:
    if start + count <= NOISE_LENGTH:
        return _sequence()[start : start + count]
    return _sequence().take(np.arange(start, start + count), mode="wrap")


@cache
def _sequence() -> np.ndarray:
    z = np.arange(1, 2 * NOISE_LENGTH + 1, dtype=np.uint32)
    z = (z ^ (z >> 16)) * np.uint32(0x85EBCA6B)
    z = (z ^ (z >> 13)) * np.uint32(0xC2B2AE35)
    bits = (z ^ (z >> 16)) >> 8
    radius, turn = (bits[0::2] + 1) / 2**24, bits[1::2] / 2**24
    return (np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * turn)).astype(np.float32)
