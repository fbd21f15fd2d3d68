"""torchvision's changes of colour, and its erasing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dali_pipes.steps import JITTER, Colour, Touch
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._erasing import erase
from pet_loader.transforms._photometric import RandomPhotometricDistort
from pet_loader.transforms._torchvision.state import form_of, mean_and_std, on_levels, require


def color_jitter(step: Any, scene: Scene, draws: Draws) -> None:
    limits = step.brightness, step.contrast, step.saturation, step.hue
    ranges = {op: pair for op, pair in zip(JITTER, limits, strict=True) if pair is not None}
    if not ranges:
        return
    values = np.zeros((len(scene), max(JITTER) + 1, 2))  # by code
    for op, pair in ranges.items():
        values[:, op, 0] = draws.uniform(*pair)
    codes = np.array(list(ranges))[np.argsort(draws.branch(len(ranges)).uniform(), axis=1)]
    with on_colours(scene):
        scene._recolour(tuple(ranges), codes, np.take_along_axis(values, codes[..., None], axis=1))


def grayscale(step: Any, scene: Scene, draws: Draws) -> None:
    form = form_of(scene)
    if form.channels != step.num_output_channels:
        scene._require_all_rows()
    to_grey(step, scene, draws)
    form.channels = step.num_output_channels


def to_grey(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene.colour("saturation", 0)


def rgb(step: Any, scene: Scene, draws: Draws) -> None:
    if form_of(scene).channels == 1:
        scene._require_all_rows()
        form_of(scene).channels = 3


def solarize(step: Any, scene: Scene, draws: Draws) -> None:
    threshold = step.threshold * mean_and_std(scene)[1, 0]
    require(0 <= threshold <= 255, "has a threshold beyond the image's values")
    with on_colours(scene):
        scene.colour("solarize", threshold)


def photometric_distort(step: Any, scene: Scene, draws: Draws) -> None:
    require(form_of(scene).channels == 3, "gets one channel")
    limits = step.brightness, step.contrast, step.saturation, step.hue
    with on_colours(scene):
        RandomPhotometricDistort(*limits, step.p).plan(scene, draws)


def permute_channels(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene._recolour_with(Colour.CHANNELS, *np.argsort(draws.branch(3).uniform(), axis=1).T)


def invert(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene.colour("solarize", 0)


def posterize(step: Any, scene: Scene, draws: Draws) -> None:
    require(form_of(scene).dtype == torch.uint8, "gets floats")
    require(0 <= step.bits <= 8, f"keeps {step.bits} bits")
    scene._recolour_with(Colour.POSTERIZE, step.bits)


def autocontrast(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene._recolour_with(Colour.AUTOCONTRAST)


def equalize(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene._recolour_with(Colour.EQUALIZE)


def adjust_sharpness(step: Any, scene: Scene, draws: Draws) -> None:
    with on_colours(scene):
        scene._retouch(Touch.SHARPNESS, step.sharpness_factor)


def gaussian_blur(step: Any, scene: Scene, draws: Draws) -> None:
    with on_levels(scene):
        scene._retouch(Touch.GAUSSIAN, *step.kernel_size, draws.uniform(*step.sigma))


def random_erasing(step: Any, scene: Scene, draws: Draws) -> None:
    require(scene._shared.erased is None, "erases a second time")
    is_noise = step.value is None or isinstance(step.value, str)
    values, form = np.ravel(0 if is_noise else step.value), form_of(scene)
    require(len(values) in (1, form.channels), f"has {len(values)} values")
    if form.dtype == torch.uint8:
        require(not is_noise and np.isin(values, range(256)).all(), "has values beyond 8 bits")
    mode = "pixel" if is_noise else "const"
    erase(scene, draws, 1, step.scale, step.ratio, mode, np.resize(values, 3).tolist())


@contextmanager
def on_colours(scene: Scene) -> Iterator[None]:
    """Lets a change of colour be recorded, if the image has its 8-bit colours or those in 0..1."""
    if (present := scene._shared.format) is not None:
        is_plain = not present.bgr and not any(present.mean) and set(present.std) == {255}
        require(is_plain, "changes the colours of floats that are not RGB in 0..1")
    with on_levels(scene):
        yield
