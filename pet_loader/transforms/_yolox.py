"""YOLOX's warp and blend, as MMDetection defines them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pet_loader._base.checks import (
    number,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.scene import Scene
from pet_loader.transforms._affine import matrices_of
from pet_loader.transforms._arguments import Setting, limits, setting, share, size_setting
from pet_loader.transforms._base import Transform
from pet_loader.transforms._canvas import GREY
from pet_loader.transforms._mixing import fitted


class YOLOXAffine(Transform):
    """Zooms, turns and shears a sample about its top left corner, and shifts it onto a canvas.

    Args:
        size: The canvas's side, or (height, width).
        scale: The range of the zoom.
        degrees: The largest turn.
        shear: The largest shear along each axis, in degrees.
        translate: The largest shift, as a share of the canvas's sides.
        fill: The colour outside the picture: one level of 255, or red, green and blue.
    """

    size = size_setting()
    scale = limits(1e-3)
    degrees = setting(number(0))
    shear = setting(number(0, 44))
    translate = Setting(share)
    fill = Setting(fill_levels)

    def __init__(
        self,
        size: int | Sequence[int] = 640,
        scale: Sequence[float] = (0.1, 2.0),
        degrees: float = 10,
        shear: float = 2,
        translate: float = 0.1,
        *,
        fill: int | Sequence[int] = GREY,
    ):
        self.size, self.scale, self.degrees = size, scale, degrees
        self.shear, self.translate, self.fill = shear, translate, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's map, and warps it."""
        ranges = self.scale, self.degrees, self.shear, self.translate
        scene.warp(yolox_matrices(draws, self.size[::-1], *ranges), self.size[::-1], self.fill)


def yolox_matrices(
    draws: Draws,
    size_wh: ArrayLike,
    scale: Sequence[float],
    degrees: float,
    shear: float,
    translate: float,
) -> np.ndarray:
    """Draws (n, 2, 3) maps onto canvases. The limits are those of `YOLOXAffine`."""
    angle = np.radians(draws.uniform(-degrees, degrees))
    zoom, one = draws.uniform(*scale), np.ones(len(angle))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    along_x, along_y = np.tan(np.radians(draws.branch(2).uniform(-shear, shear))).T
    linear = matrices_of(one, along_x, along_y, one) @ matrices_of(cos, -sin, sin, cos)
    return np.dstack([linear, draws.branch(2).uniform(-translate, translate) * np.array(size_wh)])


class YOLOXMixUp(Transform):
    """Blends a sample half and half with another, and keeps the objects of both.

    The other is letterboxed to the sample's size, zoomed, mirrored in half of the cases, and cut.

    Args:
        scale: The range of the zoom.
        p: The share of samples that are blended.
        fill: The padding's colour: one level of 255, or red, green and blue.
    """

    scale = limits(1e-3)
    p = Setting(share)
    fill = Setting(fill_levels)

    def __init__(
        self,
        scale: Sequence[float] = (0.8, 1.6),
        p: float = 1.0,
        *,
        fill: int | Sequence[int] = GREY,
    ):
        self.scale, self.p, self.fill = scale, p, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each blend's other sample and its place, and pastes it."""
        chosen = draws.uniform() < self.p
        scene, draws = scene.where(chosen), draws.where(chosen)
        other, size_wh = scene.others(1, draws), scene.size_wh
        zoom, is_mirrored = draws.uniform(*self.scale)[:, None], draws.uniform() > 0.5
        zoomed_wh = (size_wh * zoom).astype(np.int64)
        other.resize(np.maximum(np.rint(fitted(other.size_wh, size_wh) * zoom), 1))
        other.where(is_mirrored).mirror()
        corner = draws.branch(2).integers(0, np.maximum(zoomed_wh - size_wh - 1, 0))
        corner[is_mirrored, 0] -= (zoomed_wh - other.size_wh)[is_mirrored, 0]  # the padding
        other.crop(corner, size_wh, self.fill)
        scene.paste(other, weight=0.5)
