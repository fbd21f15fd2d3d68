"""Transforms that give all samples of a batch one size."""

from collections.abc import Sequence

import numpy as np

from pet_loader._base.checks import (
    integer,
    many,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.scene import Scene
from pet_loader.transforms._arguments import Setting, limits, setting, size_setting
from pet_loader.transforms._base import Transform

GREY = 114


class Letterbox(Transform):
    """Resizes a sample to fit in a canvas, in its own shape, and pads it right and below.

    Args:
        size: The canvas's side, or (height, width).
        fill: Its colour: one level of 255, or red, green and blue.
    """

    size = size_setting()
    fill = Setting(fill_levels)

    def __init__(self, size: int | Sequence[int] = 640, *, fill: int | Sequence[int] = GREY):
        self.size, self.fill = size, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Resizes and pads."""
        scene.resize(self._filled(scene.size_wh))
        scene.pad(0, self.size[::-1], self.fill)

    def _filled(self, size_wh: np.ndarray) -> np.ndarray:
        """Returns the size that pictures have on the canvas."""
        zoom = (self.size[::-1] / size_wh).min(axis=-1, keepdims=True)
        return np.maximum((size_wh * zoom + 0.5).astype(np.int64), 1)


class LargeScaleJitter(Transform):
    """Resizes a sample by a random factor, and cuts a canvas out of it at a random place.

    Args:
        size: The canvas's side, or (height, width).
        scale: The range of the factor. At 1 the picture just fits in the canvas.
        fill: The colour right of a smaller picture and below it.
    """

    size = size_setting()
    scale = limits(1e-3)
    fill = Setting(fill_levels)

    def __init__(
        self,
        size: int | Sequence[int] = 1024,
        scale: Sequence[float] = (0.1, 2.0),
        *,
        fill: int | Sequence[int] = GREY,
    ):
        self.size, self.scale, self.fill = size, scale, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's factor and window."""
        canvas_wh = self.size[::-1]
        zoom = (canvas_wh / scene.size_wh).min(axis=1) * draws.uniform(*self.scale)
        scene.resize(np.maximum((scene.size_wh * zoom[:, None] + 1e-6).astype(np.int64), 1))
        corner = draws.branch(2).integers(0, np.maximum(scene.size_wh - canvas_wh, 0))
        scene.crop(corner, canvas_wh, self.fill)


class ResizeBatch(Transform):
    """Resizes all samples of a batch to one square, whose side is drawn from `sides`."""

    sides = setting(many(integer(1)))

    def __init__(self, sides: int | Sequence[int]):
        self.sides = sides

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each batch's side."""
        scene.resize(np.tile(draws.per_batch().choice(self.sides)[:, None], 2))
