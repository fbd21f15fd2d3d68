"""Layers: what each plane of a dense target (a mask or a label map) is drawn from."""

from dataclasses import dataclass, replace

import numpy as np

OUTSIDE = -1e6  # a coordinate that misses every source


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """Output pixel (x, y) is the source's at `(xs[x] + shear[0][y], ys[y] + shear[1][x])`.

    Whole coordinates are pixel centres. The nearest pixel is taken, so that ids stay exact.
    """

    pixels: np.ndarray  # (h, w) uint8
    xs: np.ndarray  # (W,) float32
    ys: np.ndarray  # (H,) float32
    shear: tuple[np.ndarray, np.ndarray] | None = None  # (H,) and (W,) float32
    fill: int = 0  # the value outside the source
    smooth: bool = False  # for a mask without shear: sample bilinearly, and cut at one half

    def window(self, columns: slice, lines: slice) -> "Sampled":
        """Returns the layer of a part of the output."""
        shear = self.shear and (self.shear[0][lines], self.shear[1][columns])
        return replace(self, xs=self.xs[columns], ys=self.ys[lines], shear=shear)


@dataclass(frozen=True, kw_only=True)
class Rasterized:
    """The union of polygons, with the very pixels that pycocotools gives them."""

    vertices: np.ndarray  # (m, 2) float32, in output pixels
    ring_starts: np.ndarray  # (rings + 1,)
    bounds: tuple[int, int, int, int]  # left, top, right, bottom: all else is 0


@dataclass(frozen=True)
class Runs:
    """A mask as its vertical runs of ones, from left to right. A run ends before its bottom."""

    runs: np.ndarray  # (n, 3) column, top, bottom
    size_wh: tuple[int, ...]


Source = Sampled | Rasterized | Runs


@dataclass(frozen=True)
class Layer:
    """One plane of the stack that is named `output`."""

    output: str
    plane: int
    source: Source
