"""Random colour changes."""

import numpy as np

from dali_pipes.plan import Color, Jitter
from pet_loader.engine._draws import Draws
from pet_loader.transforms._base import Transform
from pet_loader.transforms._planner import Planner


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
        self.brightness = float(brightness or 0)
        self.contrast = float(contrast or 0)
        self.saturation = float(saturation or 0)
        self.hue = float(hue or 0)
        if min(self.brightness, self.contrast, self.saturation, self.hue) < 0 or self.hue > 0.5:
            raise ValueError(f"Amounts cannot be negative, nor hue above 0.5, got {self!r}.")

    def _plan(self, plan: Planner, draws: Draws) -> None:
        amounts = self.brightness, self.contrast, self.saturation, self.hue
        enabled = tuple(color for color in Color if amounts[color])
        if not enabled:
            return
        factors = [draws.uniform(max(0, 1 - amount), 1 + amount) for amount in amounts[:3]]
        factors.append(draws.uniform(-self.hue, self.hue))
        order = np.array(enabled)[np.argsort([draws.uniform() for _ in enabled], axis=0).T]
        plan.recolour(Jitter(order=order, factors=np.stack(factors, axis=1), enabled=enabled))
