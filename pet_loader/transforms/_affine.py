"""Random rotation, shift, zoom and shear of whole images."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pet_loader._base.checks import Check, checked, many, number, positive
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import SHARE, Setting, height_and_width
from pet_loader.transforms._base import Transform

T = TypeVar("T")


def _ranges(check: Check, lengths: Sequence[int], name: str, given: object) -> tuple[float, ...]:
    """Returns lows and highs in turn. One number stands for the range from minus it to it."""
    values = checked(name, given, many(check))
    limits = (-values[0], values[0]) if len(values) == 1 else tuple(values)
    if len(values) not in lengths or (np.diff(limits)[::2] < 0).any():
        counts = " or ".join(map(str, lengths))
        message = f"{name} takes {counts} numbers, with each low before its high, got {given!r}."
        raise ConfigError(message, record=name)
    return limits


def _or_none(clean: Callable[[str, Any], T]) -> Callable[[str, Any], T | None]:
    return lambda name, given: None if given is None else clean(name, given)


class RandomAffine(Transform):
    """torchvision's random affine map about the centre, with bilinear sampling.

    A box becomes the hull of its moved corners. An object goes if its box leaves the picture.

    Args:
        degrees: The range of the clockwise turn; one number means from minus it to it.
        translate: The largest shifts, as shares of the output's width and height.
        scale: The range of the zoom.
        shear: Degrees along x, as one number or a range; or four numbers, the last two along y.
        fill: The colour outside the picture: one level of 255, or red, green and blue.
        size: The output's side, or (height, width). The default is the input's.
    """

    degrees = Setting(partial(_ranges, number(), (1, 2)))
    translate = Setting(_or_none(partial(checked, check=many(SHARE, 2))))
    scale = Setting(_or_none(partial(_ranges, positive, (2,))))
    shear = Setting(_or_none(partial(_ranges, number(-89, 89), (1, 2, 4))))
    fill = Setting(fill_levels)
    size = Setting(_or_none(lambda _, size: height_and_width(size)))

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        *,
        fill: int | Sequence[int] = 0,
        size: int | Sequence[int] | None = None,
    ):
        self.degrees, self.translate, self.scale, self.shear = degrees, translate, scale, shear
        self.fill, self.size = fill, size

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's map, and warps it."""
        size_wh = scene.size_wh if self.size is None else np.tile(self.size[::-1], (len(scene), 1))
        angle = np.radians(draws.uniform(*self.degrees))
        shares = draws.branch(2).uniform(-1, 1) * (self.translate or 0)
        zoom = draws.uniform(*self.scale or (1, 1))
        shear = (*(self.shear or ()), 0, 0, 0, 0)
        along_x, along_y = (np.tan(np.radians(draws.uniform(*shear[i : i + 2]))) for i in (0, 2))

        cos, sin, one = np.cos(angle), np.sin(angle), np.ones(len(scene))
        turn = matrices_of(cos, -sin, sin, cos) * zoom[:, None, None]
        linear = turn @ matrices_of(one, -along_x, -along_y, 1 + along_x * along_y)
        new_centre = size_wh / 2 + np.rint(shares * size_wh)
        shift = new_centre[:, :, None] - linear @ (scene.size_wh / 2)[:, :, None]
        scene.warp(np.dstack([linear, shift]), size_wh, self.fill)


def matrices_of(*entries: np.ndarray) -> np.ndarray:
    """Returns (n, 2, 2) matrices from their four entries, line by line."""
    return np.stack(entries, axis=1).reshape(-1, 2, 2)
