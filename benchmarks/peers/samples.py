"""One sample of each workload: its draws, and from them its pixels and targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.baselines.mosaic import GREY, Pair
from benchmarks.baselines.transforms import draw_window
from benchmarks.baselines.warp import Warp
from pet_loader.config._tree import Config

Arrays = dict[str, np.ndarray]  # targets, each with a first axis along which samples are joined


class Operators(Protocol):
    """One library's pixel operators, on (H, W, 3) uint8 RGB arrays."""

    def read(self, path: str) -> np.ndarray: ...

    def resize(self, image: np.ndarray, size_wh: Pair) -> np.ndarray: ...

    def mirror(self, image: np.ndarray) -> np.ndarray: ...

    def warp(self, image: np.ndarray, inverse: np.ndarray, size_wh: Pair) -> np.ndarray: ...

    def planes(self, image: np.ndarray) -> Any:
        """Returns the three channels, in the form that `scale` takes."""

    def scale(self, plane: Any, gain: float, bias: float, out: np.ndarray) -> None:
        """Writes `plane * gain + bias` into a float32 array."""


@dataclass(frozen=True)
class Labelled:
    """A classification sample. Its window is drawn after decoding, which tells the image's size."""

    paths: list[str]
    size_wh: Pair
    flipped: bool
    label: int
    crop: Config  # the config's RANDOM_RESIZED_CROP

    def pixels(self, ops: Operators) -> np.ndarray:
        image = ops.read(self.paths[0])
        height, width, _ = image.shape
        left, top, right, bottom = draw_window(width, height, self.crop.SCALE, self.crop.RATIO)
        return _fit(ops, image[top:bottom, left:right], self.size_wh, self.flipped)

    def target(self) -> Arrays:
        return {"label": np.array([self.label])}


@dataclass(frozen=True)
class Person:
    """A top-down sample."""

    paths: list[str]
    size_wh: Pair
    warp: Warp
    annotate: Callable[[], dict[str, Any]]

    def inverse(self) -> np.ndarray:
        """Returns the 2 x 3 map from crop to source, mirror included. Centres are whole numbers."""
        (a, b, x), (c, d, y) = self.warp.matrix.tolist()
        inverse = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
        if self.warp.flipped:
            inverse[0] = np.array([0, 0, self.warp.source_hw[1] - 1]) - inverse[0]
        return inverse

    def pixels(self, ops: Operators) -> np.ndarray:
        return ops.warp(ops.read(self.paths[0]), self.inverse(), self.size_wh)

    def target(self) -> Arrays:
        return {key: np.asarray(value)[None] for key, value in self.annotate().items()}


@dataclass(frozen=True)
class Tile:
    """A source image, scaled and placed on a canvas that may cut it."""

    source_wh: Pair
    scaled_wh: Pair
    corner_xy: Pair
    objects: Arrays

    def shown(self, canvas_wh: Pair) -> tuple[int, int, int, int]:
        """Returns the left, top, right and bottom of the tile's part of the canvas."""
        (x, y), (width, height) = self.corner_xy, self.scaled_wh
        return max(x, 0), max(y, 0), min(x + width, canvas_wh[0]), min(y + height, canvas_wh[1])


@dataclass(frozen=True)
class Scene:
    """A detection sample: one image, or a mosaic of four."""

    paths: list[str]
    size_wh: Pair
    flipped: bool
    canvas_wh: Pair
    tiles: list[Tile]
    to_remove: int

    def pixels(self, ops: Operators) -> np.ndarray:
        if len(self.tiles) == 1:
            return _fit(ops, ops.read(self.paths[0]), self.size_wh, self.flipped)
        canvas = np.full((*self.canvas_wh[::-1], 3), GREY, np.uint8)
        for path, tile in zip(self.paths, self.tiles, strict=True):
            (x, y), (left, top, right, bottom) = tile.corner_xy, tile.shown(self.canvas_wh)
            image = _fit(ops, ops.read(path), tile.scaled_wh, False)
            canvas[top:bottom, left:right] = image[top - y : bottom - y, left - x : right - x]
        return _fit(ops, canvas, self.size_wh, self.flipped)

    def target(self) -> Arrays:
        target = dict(self.tiles[0].objects) if len(self.tiles) == 1 else self._pasted()
        ratios = np.divide(self.size_wh, self.canvas_wh, dtype=np.float32)
        for key in target.keys() & {"bbox", "vertices"}:
            points = target[key].reshape(-1, 2) * ratios
            if self.flipped:
                points[:, 0] = self.size_wh[0] - self.to_remove - points[:, 0]
            target[key] = points.reshape(target[key].shape)
        if self.flipped:
            target["bbox"] = target["bbox"][:, [2, 1, 0, 3]]
        return target

    def _pasted(self) -> Arrays:
        labels, parts = [], []
        for tile in self.tiles:
            objects, ratios = tile.objects, np.divide(tile.scaled_wh, tile.source_wh)
            labels.append(objects["label"])
            parts.append(objects["bbox"].reshape(-1, 2, 2) * ratios + tile.corner_xy)
        corners = np.concatenate(parts).clip(0, np.subtract(self.canvas_wh, self.to_remove))
        kept = (corners[:, 1] > corners[:, 0]).all(axis=1)
        boxes = corners[kept].reshape(-1, 4).astype(np.float32)
        return {"label": np.concatenate(labels)[kept], "bbox": boxes}


Sample = Labelled | Person | Scene


def source_window(
    corners_xy: np.ndarray, margin: float | np.ndarray, size_wh: Pair
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first and end (x, y) of the pixels around some points; never an empty window."""
    first = np.floor(corners_xy.min(axis=0) - margin).clip(0, np.subtract(size_wh, 1))
    end = np.ceil(corners_xy.max(axis=0) + margin + 1).clip(first + 1, size_wh)
    return first.astype(np.int32), end.astype(np.int32)


def warp_window(
    inverse: np.ndarray, size_wh: Pair, source_wh: Pair
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the window of the source that a warp reads."""
    width, height = size_wh
    corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]])
    return source_window(corners @ inverse.T, 1, source_wh)


def _fit(ops: Operators, image: np.ndarray, size_wh: Pair, flipped: bool) -> np.ndarray:
    """Resizes, and mirrors whichever of input and output is smaller."""
    early = flipped and image.shape[0] * image.shape[1] < size_wh[0] * size_wh[1]
    image = ops.mirror(image) if early else image
    image = image if image.shape[1::-1] == size_wh else ops.resize(image, size_wh)
    return ops.mirror(image) if flipped and not early else image
