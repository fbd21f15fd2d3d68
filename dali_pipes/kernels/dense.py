"""Packs a batch's layers into tables, and draws them with one launch per kind."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from dali_pipes.arena import Arena, reserved_bytes
from dali_pipes.kernels import BLOCK_THREADS, Launch
from dali_pipes.layers import Rasterized, Runs, Sampled
from dali_pipes.target_plan import TargetPlan

_BLOCKS_PER_PLANE = 32


def pack(plan: TargetPlan) -> dict[str, np.ndarray]:
    """Returns the arrays that the kernels read. A table row's fields are listed in dense.cu."""
    if not plan.layers:
        return {}
    sizes = map(reserved_bytes, plan.dense.values())
    offsets = dict(zip(plan.dense, accumulate(sizes, initial=0), strict=False))
    sampled, rasterized, filled = [], [], []
    pixels, axes, vertices = _Flat(np.uint8), _Flat(np.float32), _Flat(np.float32)
    rings, runs = _Flat(np.int32), _Flat(np.int32)
    for layer in plan.layers:
        (_, height, width), dtype = plan.dense[layer.output]
        plane = offsets[layer.output] + layer.plane * height * width * dtype.itemsize, width, height
        source = layer.source
        if isinstance(source, Sampled):
            origin = pixels.add(source.pixels), *source.pixels.shape[::-1]
            shear = source.shear or ()
            coordinates = axes.add(np.concatenate([source.xs, source.ys, *shear])), bool(shear)
            sampled.append(
                (*plane, dtype.itemsize, *origin, *coordinates, source.fill, source.smooth)
            )
        elif isinstance(source, Runs):
            filled.append((*plane, runs.add(source.runs) // 3, len(source.runs)))
        else:
            first = rings.add(source.ring_starts + vertices.add(source.vertices) // 2)
            rasterized.append((*plane, first, len(source.ring_starts) - 1, *source.bounds))
    return {
        "sampled.table": np.array(sampled, np.int64),
        "sampled.pixels": pixels.joined(),
        "sampled.axes": axes.joined(),
        "rasterized.table": np.array(rasterized, np.int64),
        "rasterized.vertices": vertices.joined(),
        "rasterized.rings": rings.joined(),
        "filled.table": np.array(filled, np.int64),
        "filled.runs": runs.joined(),
    }


def draw(plan: TargetPlan, arena: Arena, launch: Launch) -> None:
    """Fills the plan's dense stacks, which must lie one after another in the arena."""

    def run(name: str, layers: int, blocks: int, arrays: Sequence[str]) -> None:
        if layers:
            out = arena.pointer(next(iter(plan.dense)))
            launch(name, layers * blocks, (*map(arena.pointer, arrays), out, np.int32(blocks)))

    counts = Counter(type(layer.source) for layer in plan.layers)
    widest = max((shape[2] for shape, _ in plan.dense.values()), default=0)
    by_column = -(-widest // BLOCK_THREADS)
    arrays = "sampled.table", "sampled.pixels", "sampled.axes"
    run("sample_planes", counts[Sampled], _BLOCKS_PER_PLANE, arrays)
    arrays = "rasterized.table", "rasterized.vertices", "rasterized.rings"
    run("rasterize_polygons", counts[Rasterized], by_column, arrays)
    run("fill_runs", counts[Runs], by_column, ("filled.table", "filled.runs"))


class _Flat:
    """Many arrays, end to end."""

    def __init__(self, dtype: type):
        self._parts: list[np.ndarray] = [np.empty(0, dtype)]
        self._length = 0

    def add(self, array: np.ndarray) -> int:
        """Appends an array, and returns the position of its first value."""
        self._parts.append(array.astype(self._parts[0].dtype, copy=False).ravel())
        self._length += array.size
        return self._length - array.size

    def joined(self) -> np.ndarray:
        return np.concatenate(self._parts)
