"""Random colour changes."""

import numpy as np

from dali_pipes.steps import JITTER, Colour
from pet_loader._base.checks import checked, number
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._base import Transform


class ColorJitter(Transform):
    """torchvision's colour jitter: the steps that are not 0 or None run in random order.

    Args:
        brightness: The factor is uniform in `[max(0, 1 - brightness), 1 + brightness]`.
        contrast: Likewise, about the image's mean grey.
        saturation: Likewise, about each pixel's grey.
        hue: The largest shift, in turns of the hue circle; at most 0.5.
    """

    def __init__(
        self,
        brightness: float | None = 0,
        contrast: float | None = 0,
        saturation: float | None = 0,
        hue: float | None = 0,
    ):
        self.brightness = checked("brightness", brightness or 0, number(0))
        self.contrast = checked("contrast", contrast or 0, number(0))
        self.saturation = checked("saturation", saturation or 0, number(0))
        self.hue = checked("hue", hue or 0, number(0, 0.5))

    def plan(self, scene: Scene, draws: Draws) -> None:
        amounts = self.brightness, self.contrast, self.saturation, self.hue
        uses = tuple(op for op, amount in zip(JITTER, amounts, strict=True) if amount)
        if not uses:
            return
        values = np.zeros((len(scene), max(JITTER) + 1, 2))  # by code
        for op, amount in zip(JITTER[:3], amounts, strict=False):
            values[:, op, 0] = draws.uniform(max(0, 1 - amount), 1 + amount)
        values[:, Colour.HUE, 0] = draws.uniform(-self.hue, self.hue)
        codes = np.array(uses)[np.argsort([draws.uniform() for _ in uses], axis=0).T]
        scene._recolour(uses, codes, np.take_along_axis(values, codes[:, :, None], axis=1))
