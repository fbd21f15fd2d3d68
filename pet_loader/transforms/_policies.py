"""RandAugment, TrivialAugment and AutoAugment."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dali_pipes.steps import Filter
from pet_loader._base.checks import (
    boolean,
    choice,
    integer,
    number,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, setting, share
from pet_loader.transforms._base import Transform
from pet_loader.transforms._policy_ops import Canvas, apply_ops, timm_ops, torchvision_ops

_MEAN_COLOUR = 124, 116, 104  # of ImageNet
_FULL_MAGNITUDE = 10
_BINS = 31
_STEADY = (
    *("AutoContrast", "Equalize", "Invert", "SolarizeAdd"),
    *("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
)
# These have a second form, which grows stronger with the magnitude.
_TWOFOLD = "Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness"
# The policy that Cubuk et al. (2019) found for ImageNet: pairs of an op, its probability and its
# magnitude.
_IMAGENET = (
    (("Posterize", 0.4, 8), ("Rotate", 0.6, 9)),
    (("Solarize", 0.6, 5), ("AutoContrast", 0.6, 5)),
    (("Equalize", 0.8, 8), ("Equalize", 0.6, 3)),
    (("Posterize", 0.6, 7), ("Posterize", 0.6, 6)),
    (("Equalize", 0.4, 7), ("Solarize", 0.2, 4)),
    (("Equalize", 0.4, 4), ("Rotate", 0.8, 8)),
    (("Solarize", 0.6, 3), ("Equalize", 0.6, 7)),
    (("Posterize", 0.8, 5), ("Equalize", 1.0, 2)),
    (("Rotate", 0.2, 3), ("Solarize", 0.6, 8)),
    (("Equalize", 0.6, 8), ("Posterize", 0.4, 6)),
    (("Rotate", 0.8, 8), ("Color", 0.4, 0)),
    (("Rotate", 0.4, 9), ("Equalize", 0.6, 2)),
    (("Equalize", 0.0, 7), ("Equalize", 0.8, 8)),
    (("Invert", 0.6, 4), ("Equalize", 1.0, 8)),
    (("Color", 0.6, 4), ("Contrast", 1.0, 8)),
    (("Rotate", 0.8, 8), ("Color", 1.0, 2)),
    (("Color", 0.8, 8), ("Solarize", 0.8, 7)),
    (("Sharpness", 0.4, 7), ("Invert", 0.6, 8)),
    (("ShearX", 0.6, 5), ("Equalize", 1.0, 9)),
    (("Color", 0.4, 0), ("Equalize", 0.6, 3)),
    (("Equalize", 0.4, 7), ("Solarize", 0.2, 4)),
    (("Solarize", 0.6, 5), ("AutoContrast", 0.6, 5)),
    (("Invert", 0.6, 4), ("Equalize", 1.0, 8)),
    (("Color", 0.6, 4), ("Contrast", 1.0, 8)),
    (("Equalize", 0.8, 8), ("Equalize", 0.6, 3)),
)


class _Policy(Transform):
    _for_instances = False
    interpolation = setting(choice("bilinear", "bicubic", "nearest", "random"))
    fill = Setting(fill_levels)

    def _canvas(self) -> Canvas:
        if self.interpolation == "random":
            return Canvas([Filter.LINEAR, Filter.CUBIC], self.fill)
        return Canvas([FILTERS[self.interpolation]], self.fill)


class RandAugment(_Policy):
    """timm's: a sample draws `count` of 15 ops, and gets each with probability `p`.

    Args:
        magnitude: How strong the ops are, from 0 to 10.
        magnitude_std: The deviation of a normal draw about it, which is clipped to that range.
        increasing: Whether every op grows stronger with the magnitude. Six do not otherwise.
        interpolation: Of warps: "bilinear", "bicubic", "nearest", or "random" for the first two.
        fill: The colour outside a warped picture: one level of 255, or red, green and blue.
    """

    magnitude = setting(number(0, _FULL_MAGNITUDE))
    magnitude_std = setting(number(0))
    count = setting(integer(0, 16))
    p = Setting(share)
    increasing = setting(boolean)

    def __init__(
        self,
        *,
        magnitude: float = 9,
        magnitude_std: float = 0.5,
        count: int = 2,
        p: float = 0.5,
        increasing: bool = True,
        interpolation: str = "bicubic",
        fill: int | Sequence[int] = _MEAN_COLOUR,
    ):
        self.magnitude, self.magnitude_std, self.count, self.p = magnitude, magnitude_std, count, p
        self.increasing, self.interpolation, self.fill = increasing, interpolation, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's ops."""
        known, suffix = timm_ops(), "Increasing" * self.increasing
        ops = [known[name] for name in (*_STEADY, *(name + suffix for name in _TWOFOLD))]
        for _ in range(self.count):
            picked = np.where(draws.uniform() < self.p, draws.integers(0, len(ops) - 1), -1)
            magnitudes = jittered(draws, self.magnitude, self.magnitude_std)
            apply_ops(scene, draws, ops, picked, magnitudes, self._canvas())


class AutoAugment(_Policy):
    """Gives a sample one of the 25 pairs of ops in the paper's ImageNet policy, as timm does.

    The arguments are those of `RandAugment`.
    """

    magnitude_std = setting(number(0))

    def __init__(
        self,
        *,
        magnitude_std: float = 0,
        interpolation: str = "bicubic",
        fill: int | Sequence[int] = _MEAN_COLOUR,
    ):
        self.magnitude_std, self.interpolation, self.fill = magnitude_std, interpolation, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's pair."""
        known, pairs = timm_ops(), draws.integers(0, len(_IMAGENET) - 1)
        known["Posterize"] = known["PosterizeOriginal"]
        for layer in zip(*_IMAGENET, strict=True):
            names, shares, levels = map(np.array, zip(*layer, strict=True))
            picked = np.where(draws.uniform() < shares[pairs], pairs, -1)
            magnitudes = jittered(draws, levels[pairs], self.magnitude_std)
            apply_ops(scene, draws, [known[n] for n in names], picked, magnitudes, self._canvas())


class TrivialAugment(_Policy):
    """torchvision's `TrivialAugmentWide`: one of 14 ops, at any of 31 magnitudes.

    The arguments are those of `RandAugment`.
    """

    def __init__(self, *, interpolation: str = "bilinear", fill: int | Sequence[int] = 0):
        self.interpolation, self.fill = interpolation, fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's op."""
        apply_any(
            scene, draws, draws.integers(0, _BINS - 1) / (_BINS - 1), self._canvas(), wide=True
        )


def apply_any(
    scene: Scene, draws: Draws, magnitudes: np.ndarray, canvas: Canvas, *, wide: bool
) -> None:
    """Gives each row one of the ops of torchvision's RandAugment or TrivialAugmentWide."""
    ops = [op for name, op in torchvision_ops(wide=wide).items() if name != "Invert"]
    apply_ops(scene, draws, ops, draws.integers(0, len(ops) - 1), magnitudes, canvas)


def jittered(draws: Draws, level: Any, std: float, most: float = _FULL_MAGNITUDE) -> np.ndarray:
    """Returns timm's magnitudes, in which 1 is full. An infinite `std` draws from 0 to `level`."""
    drawn = draws.uniform(0, level) if np.isinf(std) else level + std * draws.normal()
    return np.clip(drawn, 0, most) / _FULL_MAGNITUDE


def policy_named(config: str, **options: Any) -> Transform:
    """Returns the policy of one of timm's strings, such as "rand-m9-mstd0.5-inc1", or "trivial"."""
    kinds: dict[str, tuple[Callable[..., Transform], dict[str, str], dict[str, Any]]] = {
        "rand": (
            RandAugment,
            {
                "m": "magnitude",
                "mstd": "magnitude_std",
                "n": "count",
                "p": "p",
                "inc": "increasing",
            },
            {"magnitude": 10, "magnitude_std": 0, "increasing": False},
        ),
        "original": (AutoAugment, {"mstd": "magnitude_std"}, {}),
        "trivial": (TrivialAugment, {}, {}),
    }
    name, *sections = config.split("-")
    parsed = [re.fullmatch(r"([a-z]+)([0-9]+(?:\.[0-9]+)?)", section) for section in sections]
    if name not in kinds or not all(match and match[1] in kinds[name][1] for match in parsed):
        raise ConfigError(
            f"The policy {config!r} is not known. Write rand, with any of -m9, -mstd0.5, -n2, "
            "-p0.5 and -inc1; or original, with -mstd0.5 if you like; or trivial."
        )
    make, keywords, defaults = kinds[name]
    given: dict[str, Any] = {keywords[match[1]]: float(match[2]) for match in parsed if match}
    for keyword, kind in ("count", int), ("increasing", bool):
        given |= {keyword: kind(given[keyword])} if keyword in given else {}
    return make(**defaults | given | options)
