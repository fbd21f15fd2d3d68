"""Blurs and holes. They leave the targets alone."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.steps import Touch
from pet_loader._base.checks import (
    checked,
    integer,
    many,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, limits, setting, share
from pet_loader.transforms._base import Transform


def _odd_sides(name: str, value: object) -> list[int]:
    sides = checked(name, value, many(integer(1, 99)))
    if any(side % 2 == 0 for side in sides):
        raise ConfigError(f"{name} takes odd numbers, got {value!r}.", record=name)
    return sides


class GaussianBlur(Transform):
    """Blurs a sample with probability `p`.

    Args:
        sizes: The sides of the kernel to choose from.
        sigma: The range of its standard deviation, in pixels.
    """

    sizes = Setting(_odd_sides)
    sigma = limits(1e-3)
    p = Setting(share)

    def __init__(
        self, sizes: int | Sequence[int] = 13, sigma: Sequence[float] = (0.1, 2), p: float = 1.0
    ):
        self.sizes, self.sigma, self.p = sizes, sigma, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the samples and their kernels."""
        chosen, side = draws.uniform() < self.p, draws.choice(self.sizes)
        sigma = draws.uniform(*self.sigma)
        scene.where(chosen)._retouch(Touch.GAUSSIAN, side[chosen], side[chosen], sigma[chosen])


class BoxBlur(Transform):
    """Gives each pixel the mean of a square of one of `sizes`, in a share `p` of the samples."""

    _touch = Touch.BOX
    sizes = Setting(_odd_sides)
    p = Setting(share)

    def __init__(self, sizes: int | Sequence[int] = (3, 5, 7), p: float = 0.1):
        self.sizes, self.p = sizes, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the samples and their squares."""
        chosen, side = draws.uniform() < self.p, draws.choice(self.sizes)
        scene.where(chosen)._retouch(self._touch, side[chosen], side[chosen])


class MedianBlur(BoxBlur):
    """Gives each pixel the median of a square of one of `sizes`, in a share `p` of the samples."""

    _touch = Touch.MEDIAN


class CoarseDropout(Transform):
    """Blacks rectangles out of a sample, with probability `p`. The joints in them stay labelled.

    Args:
        holes: The number of rectangles.
        sides: The range of each one's sides, as shares of the picture's.
    """

    holes = setting(integer(1, 64))
    sides = limits(0, 1)
    p = Setting(share)

    def __init__(self, holes: int = 1, sides: Sequence[float] = (0.2, 0.4), p: float = 1.0):
        self.holes, self.sides, self.p = holes, sides, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the samples and their holes."""
        chosen = draws.uniform() < self.p
        scene, draws = scene.where(chosen), draws.where(chosen)
        for _ in range(self.holes):
            size = (scene.size_wh * draws.branch(2).uniform(*self.sides)).astype(np.int64)
            corner = draws.branch(2).integers(0, scene.size_wh - size)
            scene._retouch(Touch.BLACK_OUT, *corner.T, *(corner + size).T)
