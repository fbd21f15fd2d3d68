"""Takes the pictures out of a padded uint8 batch, by a kernel or by NumPy.

On the way it does what a program cannot: it transposes, keeps one channel, maps levels, and adds
noise in floats. The pictures come out as (C, H, W) planes that lie end to end.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import BLOCK_THREADS, Launch
from dali_pipes.steps import _PerRow
from dali_pipes.target_plan import Layout

_PIXELS_PER_THREAD = 4
_LEVELS = np.arange(256, dtype=np.uint8)


@dataclass(frozen=True, kw_only=True)
class Unpack(_PerRow):
    """What happens to each picture, in the order of the fields."""

    transposed: np.ndarray  # (n,) bool
    size_wh: np.ndarray  # (n, 2) int, once transposed
    channels: int  # the first so many are kept
    levels: bytes | None  # for each channel, the new value of each of the 256 levels
    is_float: bool
    sigma: np.ndarray  # (n,) float32: the deviation of the noise, in levels; 0 for none
    is_grey_noise: np.ndarray  # (n,) bool: whether all channels get the same
    seeds: np.ndarray  # (n,) int64

    def starts(self) -> np.ndarray:
        """Returns the n + 1 offsets of the pictures, in values."""
        return np.append(0, np.cumsum(self.channels * self.size_wh.prod(axis=1)))

    def layout(self) -> Layout:
        """Returns the shape and type of the array that holds all pictures."""
        return (int(self.starts()[-1]),), np.dtype(np.float32 if self.is_float else np.uint8)

    def uploads(self, name: str) -> dict[str, np.ndarray]:
        """Returns what the kernel reads in order to fill the array of this name."""
        columns = self.starts()[:-1], self.size_wh, self.transposed, self.is_grey_noise, self.seeds
        return {
            f"{name}.table": np.column_stack(columns).astype(np.int64),  # of `UnpackRow`
            f"{name}.sigma": self.sigma,
            f"{name}.levels": self.level_table(),
        }

    def level_table(self) -> np.ndarray:
        """Returns `levels` as a (channels, 256) array."""
        if self.levels is None:
            return np.tile(_LEVELS, (self.channels, 1))
        return np.frombuffer(self.levels, np.uint8).reshape(self.channels, 256)

    def noise(self, row: int) -> np.ndarray | None:
        """Returns what the host adds to a picture, if anything."""
        if not self.sigma[row]:
            return None
        width, height = self.size_wh[row].tolist()
        planes = 1 if self.is_grey_noise[row] else self.channels
        return normal_noise(int(self.seeds[row]), (planes, height, width)) * self.sigma[row]


def normal_noise(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    """Returns float32 standard normal values, each from one output of a SplitMix64 stream."""
    z = np.arange(1, np.prod(shape) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z += np.uint64(seed)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> 31
    radius = ((z >> 40) + 1).astype(np.float32) / 2**24
    turn = (z & 0xFFFFFF).astype(np.float32) / 2**24
    return (np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * turn)).reshape(shape)


def unpack_on_host(batch: np.ndarray, step: Unpack, noises: list[np.ndarray | None]) -> np.ndarray:
    """Returns the pictures of a (n, 3, H, W) batch. `noises` has each row's, or is empty."""
    result, table = np.empty(*step.layout()), step.level_table()
    for row, part in enumerate(np.split(result, step.starts()[1:-1])):
        width, height = step.size_wh[row].tolist()
        planes = batch[row].swapaxes(1, 2) if step.transposed[row] else batch[row]
        picture = part.reshape(step.channels, height, width)
        for channel, levels in enumerate(table):
            plane = planes[channel, :height, :width]
            picture[channel] = plane if step.levels is None else levels[plane]
        if noises and (noise := noises[row]) is not None:
            picture += noise
    return result


def unpack_with_kernel(
    batch: torch.Tensor, step: Unpack, arena: Arena, name: str, launch: Launch
) -> None:
    """Queues the same, into an arena that has an array of this name and the step's `uploads`."""
    addresses = map(arena.pointer, (f"{name}.table", f"{name}.sigma", f"{name}.levels", name))
    blocks = -(-int(step.size_wh.prod(axis=1).max()) // (BLOCK_THREADS * _PIXELS_PER_THREAD))
    numbers = map(np.int32, (step.channels, step.is_float, blocks))
    source = np.uint64(batch.data_ptr()), *map(np.int64, batch.stride())
    launch("unpack_pictures", len(batch) * blocks, (*addresses, *source, *numbers))
