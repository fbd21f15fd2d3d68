"""Random changes of colour, for a share of the samples."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.steps import JITTER, Colour
from pet_loader._base.checks import (
    number,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._arguments import Setting, limits, setting, share
from pet_loader.transforms._base import Transform


class RandomPhotometricDistort(Transform):
    """torchvision's: four colour changes and a shuffle of the channels, each with probability `p`.

    Args:
        brightness: The range of the factor.
        contrast: Likewise. It comes before saturation and hue, or after them.
        saturation: Likewise.
        hue: The range of the shift, in turns.
    """

    brightness = limits(0)
    contrast = limits(0)
    saturation = limits(0)
    hue = limits(-0.5, 0.5)
    p = Setting(share)

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ):
        self.brightness, self.contrast, self.saturation = brightness, contrast, saturation
        self.hue, self.p = hue, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's changes."""
        uses = *JITTER, Colour.CHANNELS
        values = np.zeros((len(scene), len(uses), 3))
        for slot, span in enumerate([self.brightness, self.contrast, self.saturation, self.hue]):
            values[:, slot, 0] = draws.uniform(*span)
        values[:, -1] = np.argsort(draws.branch(3).uniform(), axis=1)
        codes = np.where(draws.branch(len(uses)).uniform() < self.p, uses, Colour.NONE)
        order = np.where(draws.uniform()[:, None] < 0.5, [0, 1, 2, 3, 4], [0, 2, 3, 1, 4])
        rows = np.arange(len(scene))[:, None]
        scene._recolour(uses, codes[rows, order], values[rows, order])


class RandomHSV(Transform):
    """YOLOX's: adds to each of OpenCV's 8-bit hue, saturation and value in half of the samples.

    The arguments are the largest changes. A hue has 180 steps, and the others 256.
    """

    hue = setting(number(0))
    saturation = setting(number(0))
    value = setting(number(0))

    def __init__(self, hue: float = 5, saturation: float = 30, value: float = 30):
        self.hue, self.saturation, self.value = hue, saturation, value

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's changes."""
        shifts = draws.branch(3).uniform(-1, 1) * [self.hue, self.saturation, self.value]
        shifts = np.trunc(shifts * draws.branch(3).integers(0, 1))
        scene._recolour_with(Colour.HSV_SHIFT, *shifts.T)


class RandomGrayscale(Transform):
    """Puts a sample's grey in all three channels, with probability `p`."""

    p = Setting(share)

    def __init__(self, p: float = 0.1):
        self.p = p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the samples."""
        scene.where(draws.uniform() < self.p).colour("saturation", 0)


class RandomSolarize(Transform):
    """Inverts a sample's levels from `threshold` up, with probability `p`."""

    threshold = setting(number(0, 256))
    p = Setting(share)

    def __init__(self, threshold: float = 128, p: float = 0.5):
        self.threshold, self.p = threshold, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the samples."""
        scene.where(draws.uniform() < self.p).colour("solarize", self.threshold)
