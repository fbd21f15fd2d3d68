"""Works out where each pixel of a dense target comes from, given one row's steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from dali_pipes.layers import OUTSIDE, Rasterized, Runs, Sampled
from dali_pipes.target_plan import Op
from pet_loader._cpu.layers import runs_in_their_box
from pet_loader._cpu.targets import move_vertices
from pet_loader.structures._label_maps import FlipMap, mirror_table
from pet_loader.structures._rings import Rings

BOX_OPS = Op.CLIP, Op.TRUNCATE, Op.ZERO_OFF_CENTRE


@dataclass(frozen=True)
class Warped:
    """A plane under a matrix, which is not drawn yet: the executor samples it through that."""

    pixels: np.ndarray  # (h, w) uint8
    matrix: np.ndarray  # (2, 3), from those pixels to ours; whole coordinates are pixel centres
    size_wh: tuple[int, ...]
    fill: int = 0

    @staticmethod
    def placed(pixels: np.ndarray, left: int, top: int, size_wh: tuple[int, ...]) -> "Warped":
        """Returns a plane of zeros that has these pixels, with their corner at (left, top)."""
        return Warped(pixels, np.array([[1.0, 0, left], [0, 1, top]]), size_wh)


Plane = np.ndarray | Warped | Runs


def size_of(plane: Plane) -> tuple[int, ...]:
    """Returns a plane's (width, height)."""
    return plane.shape[::-1] if isinstance(plane, np.ndarray) else plane.size_wh


def pixel_ops(ops: np.ndarray) -> np.ndarray:
    """Returns ops as the pixels see them: without `to_remove`, and without those of boxes."""
    ops = ops.copy()
    ops[np.isin(ops[..., 0], [Op.FLIP_X, Op.FLIP_Y]), 2] = 0
    ops[np.isin(ops[..., 0], BOX_OPS)] = Op.NONE
    return ops


class Geometry:
    """The resizes, mirrors and crops of one image.

    Args:
        ops: The row's (slots, OP_WIDTH) steps.
        source_wh: The size before them.

    Attributes:
        size_wh: The size after them.
    """

    def __init__(self, ops: np.ndarray, source_wh: tuple[int, ...]):
        self._ops = ops
        self._steps = []  # each step, with the size before it
        size = source_wh
        for code, *values in ops.astype(np.int64).tolist():
            self._steps.append((code, values, size))
            if code == Op.SCALE:
                size = values[2], values[3]
            elif code == Op.CROP:
                size = values[2] - values[0], values[3] - values[1]
        self.size_wh = size

    @property
    def moves_no_pixel(self) -> bool:
        """Whether the steps concern only boxes, if there are any."""
        return all(code in (Op.NONE, *BOX_OPS) for code, *_ in self._steps)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        return self._axis(0, smooth=False), self._axis(1, smooth=False)

    def labels(self, plane: Plane, flip_map: FlipMap = (), fill: int = 0) -> Sampled:
        """Returns the layer of a label map, whose ids stay exact."""
        plane = _with_pixels(plane)
        pixels = plane.pixels if isinstance(plane, Warped) else plane
        if len(flip_map) and (self._ops[:, 0] == Op.FLIP_X).sum() % 2:
            pixels = cv2.LUT(pixels, mirror_table(flip_map))
        if isinstance(plane, Warped):
            return _through(replace(plane, pixels=pixels), *self._nearest)
        return _trimmed(pixels, *self._nearest, fill=fill)

    def bitmap(self, plane: Plane, *, smooth: bool = True) -> Sampled | Runs:
        """Returns the layer of a mask that is no polygon. Unless `smooth`, it is a label map's."""
        if isinstance(plane, Runs) and self.moves_no_pixel:
            return plane
        if not smooth:
            return self.labels(plane)
        plane = _with_pixels(plane)
        xs, ys = self._axis(0, smooth=True), self._axis(1, smooth=True)
        if isinstance(plane, Warped):
            return _through(plane, xs, ys)
        return _trimmed(plane, xs, ys, smooth=True)

    def polygons(self, rings: Rings) -> list[Rasterized]:
        """Returns each object's layer. Polygons are moved first, and drawn last."""
        ops = pixel_ops(self._ops)
        vertices = move_vertices(rings.vertices, np.array([0, len(rings.vertices)]), ops[None])
        moved = Rings(rings.object_starts, rings.ring_starts, vertices).drawable(*self.size_wh)
        xs, ys = (np.flatnonzero(axis != OUTSIDE).tolist() or [-1] for axis in self._nearest)
        bounds = max(xs[0], 0), max(ys[0], 0), xs[-1] + 1, ys[-1] + 1
        objects = (moved.span(position, position + 1) for position in range(len(moved)))
        return [
            Rasterized(vertices=o.vertices, ring_starts=o.ring_starts, bounds=bounds)
            for o in objects
        ]

    def _axis(self, axis: int, *, smooth: bool) -> np.ndarray:
        """Follows each output pixel of an axis back to the source."""
        after = self.size_wh[axis]
        positions, inside = np.arange(after), np.ones(after, bool)
        for code, values, size in reversed(self._steps):
            before = size[axis]
            if code == Op.SCALE and smooth:
                positions = np.clip((positions + 0.5) * (before / after) - 0.5, 0, before - 1)
            elif code == Op.SCALE and values[5]:
                positions = np.floor(positions * (1 / (after / before))).astype(np.int64)
            elif code == Op.SCALE:
                positions = positions * before // after
            elif code == Op.FLIP_X + axis:
                positions = before - 1 - positions
            elif code == Op.CROP:
                positions = positions + values[axis]
                inside &= (positions >= -0.5) & (positions <= before - 0.5)
            after = before
        return np.where(inside, positions, OUTSIDE).astype(np.float32)


def warped(pixels: np.ndarray, matrix: np.ndarray, size_wh: tuple[int, ...]) -> Sampled:
    """Returns the layer of labels under a (2, 3) matrix from source to output, with 0 outside."""
    return _through(Warped(pixels, matrix, size_wh), np.arange(size_wh[0]), np.arange(size_wh[1]))


def _with_pixels(plane: Plane) -> np.ndarray | Warped:
    if isinstance(plane, Runs):
        return Warped.placed(*runs_in_their_box(plane.runs), plane.size_wh)
    return plane


def _through(plane: Warped, columns: np.ndarray, lines: np.ndarray) -> Sampled:
    """Returns the layer that shows these columns and lines of a warped plane."""
    (a, b, c), (d, e, f) = cv2.invertAffineTransform(plane.matrix.astype(np.float64)).tolist()
    has_column, has_line = columns != OUTSIDE, lines != OUTSIDE
    xs = np.where(has_column, a * columns.astype(np.float64) + c, OUTSIDE)
    ys = np.where(has_line, e * lines.astype(np.float64) + f, OUTSIDE)
    shear = b * (lines * has_line).astype(np.float32), d * (columns * has_column).astype(np.float32)
    return _trimmed(plane.pixels, xs, ys, shear=shear if b or d else None, fill=plane.fill)


def _trimmed(
    pixels: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    *,
    shear: tuple[np.ndarray, np.ndarray] | None = None,
    fill: int = 0,
    smooth: bool = False,
) -> Sampled:
    """Copies just the pixels that are read, less a border of zeros. The source can then go."""
    left, top, width, height = (0, 0, *pixels.shape[::-1]) if fill else cv2.boundingRect(pixels)
    kept = pixels[top : top + height, left : left + width]
    axes = [(ys - top).astype(np.float32), (xs - left).astype(np.float32)]
    for axis, positions in enumerate(axes):
        if shear is None and kept.shape[axis] > 2 * len(positions):
            lines, axes[axis] = _lines_read(positions, kept.shape[axis])
            kept = kept.take(lines, axis=axis)
    if kept.size < pixels.size and np.may_share_memory(kept, pixels):
        kept = kept.copy()
    return Sampled(pixels=kept, xs=axes[1], ys=axes[0], shear=shear, fill=fill, smooth=smooth)


def _lines_read(positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns which of `count` lines lie beside the positions, and the positions among those."""
    before = np.floor(positions)
    lines = np.unique(np.clip([before, before + 1], 0, count - 1)).astype(np.int64)
    among = np.searchsorted(lines, before) + (positions - before)
    moved = np.select([before < 0, before >= count], [positions, OUTSIDE], among)
    return lines, moved.astype(np.float32)
