"""Random colour changes."""

import numpy as np

from dali_pipes.program import Color, Jitter
from pet_loader._base.checks import number
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Planner
from pet_loader.transforms._arguments import checked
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

    def _plan(self, plan: Planner, draws: Draws) -> None:
        amounts = self.brightness, self.contrast, self.saturation, self.hue
        enabled = tuple(color for color in Color if amounts[color])
        if not enabled:
            return
        factors = [draws.uniform(max(0, 1 - amount), 1 + amount) for amount in amounts[:3]]
        factors.append(draws.uniform(-self.hue, self.hue))
        order = np.array(enabled)[np.argsort([draws.uniform() for _ in enabled], axis=0).T]
        plan.recolour(Jitter(order=order, factors=np.stack(factors, axis=1), enabled=enabled))
