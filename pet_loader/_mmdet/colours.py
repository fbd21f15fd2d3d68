"""SSD's changes of colour, as mmdetection draws them."""

import numpy as np

from dali_pipes.steps import Colour
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, span
from pet_loader._plan.scene import Scene

_OPS = Colour.SSD_LEVELS, Colour.BRIGHTNESS, Colour.SSD_HSV, Colour.CHANNELS


class PhotoMetricDistortion(Step):
    """Changes brightness, contrast, saturation, hue and the channels' order, each half the time.

    Levels are held to 0..255 after each change, where upstream's floats may leave that range.
    """

    brightness_delta: float = arg(checks.number(0), default=32)
    contrast_range: list[float] = arg(span(0), default=(0.5, 1.5))
    saturation_range: list[float] = arg(span(0), default=(0.5, 1.5))
    hue_delta: float = arg(checks.number(0), default=18)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        is_contrast_first, *flags = draws.branch(6).integers(0, 1).astype(bool).T
        lights, contrasts, saturates, shifts_hue, swaps = flags
        values = np.zeros((len(scene), len(_OPS), 3))
        values[:, 0, 0] = draws.uniform(-self.brightness_delta, self.brightness_delta).round()
        values[:, 0, 1], values[:, 1, 0] = 1, draws.uniform(*self.contrast_range)
        values[:, 2, 1] = np.where(saturates, draws.uniform(*self.saturation_range), 1)
        values[:, 2, 0] = (shifts_hue * draws.uniform(-self.hue_delta, self.hue_delta) / 2).round()
        values[:, 3] = np.argsort(draws.branch(3).uniform(), axis=1)
        is_used = np.column_stack([lights, contrasts, saturates | shifts_hue, swaps])
        order = np.where(is_contrast_first[:, None], [0, 1, 2, 3], [0, 2, 1, 3])
        rows = np.arange(len(scene))[:, None]
        scene._recolour(_OPS, (is_used * _OPS)[rows, order], values[rows, order])
        run.dtype = "float32"
