"""Gaussian and Poisson noise, as denoising models learn to remove."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from pet_loader._base import checks
from pet_loader._base.draws import Draws, current_draws
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError
from pet_loader.generative._geometry import Keys, some_names
from pet_loader.generative._images import (
    Frame,
    Image,
    Noise,
    channels_of,
    first_frame,
    frames_of,
    with_noise,
)
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import Results, checked, needed, ratio

_STRENGTHS = {"gaussian": "gaussian_sigma", "poisson": "poisson_scale"}
_PARAMS = (
    *("prob", "noise_type", "noise_prob"),
    *(f"{name}{end}" for name in _STRENGTHS.values() for end in ("", "_step")),
    *(f"{kind}_gray_noise_prob" for kind in _STRENGTHS),
)


class _Kind(NamedTuple):
    name: str
    share: float
    strength: list[float]  # the least and the most
    step: float
    grey_share: float


class RandomNoise(BaseTransform):
    """Adds noise, drawn separately for each key. The result is float32, and is not clipped.

    Args:
        params: `noise_type` lists "gaussian" and "poisson", with their chances in `noise_prob`.
            `gaussian_sigma` is the range of the deviation, in levels, and `poisson_scale` that of
            a factor. Each may have a `_step`, the most by which it changes from frame to frame.
            `<type>_gray_noise_prob` is the chance that all channels get the same noise, and
            `prob` that there is any.
        keys: The images.
    """

    def __init__(self, params: Mapping[str, Any], keys: Keys):
        self.keys = checked(self, "keys", keys, some_names)
        self.params = dict(checked(self, "params", params, checks.mapping))
        warn_of_near_misses(self.params, set(_PARAMS), "RandomNoise's params.")
        self._share = self._param("prob", ratio, 1)
        names = self._param("noise_type", checks.many(_noise_type))
        shares = self._param("noise_prob", checks.many(ratio, len(names)))
        if not np.isclose(sum(shares), 1):
            message = f"RandomNoise's noise_prob must add up to 1, got {shares}."
            raise ConfigError(message, record="noise_prob")
        self._kinds = [self._kind(*pair) for pair in zip(names, shares, strict=True) if pair[1]]

    def transform(self, results: Results) -> Results:
        draws = current_draws().next_slot()
        chosen = draws.uniform() < self._share
        for key in self.keys if self._share else ():
            results[key] = self._noisy(key, needed(self, results, key), chosen, draws)
        return results

    def _noisy(self, key: str, image: Image, chosen: np.ndarray, draws: Draws) -> Image:
        ends = np.cumsum([kind.share for kind in self._kinds])
        position = np.searchsorted(ends[:-1], draws.uniform(), side="right")
        if isinstance(first_frame(key, image), np.ndarray):
            kind = self._kinds[position[0]]
        elif [kind.name for kind in self._kinds] == ["gaussian"]:
            kind = self._kinds[0]
        else:
            raise OffFastPath("RandomNoise has Poisson noise, which depends on the pixels")
        add = with_noise if kind.name == "gaussian" else _with_poisson_noise
        frames = list(map(add, frames_of(image), _noises(kind, chosen, draws)))
        return frames if isinstance(image, list) else frames[0]

    def _param(self, key: str, check: checks.Check, default: float | None = None) -> Any:
        if key not in self.params and default is None:
            raise ConfigError(f"RandomNoise's params need {key!r}.", record=key)
        return checked(self, key, self.params.get(key, default), check)

    def _kind(self, name: str, share: float) -> _Kind:
        key = _STRENGTHS[name]
        return _Kind(
            name=name,
            share=share,
            strength=sorted(self._param(key, checks.many(checks.number(0), 2))),
            step=self._param(f"{key}_step", checks.number(0), 0),
            grey_share=self._param(f"{name}_gray_noise_prob", ratio),
        )


def _noise_type(value: Any) -> str:
    return checks.choice(*_STRENGTHS)(checks.text(value).lower())


def _noises(kind: _Kind, chosen: np.ndarray, draws: Draws) -> Iterator[Noise]:
    """Yields the noise of one frame after another."""
    least, most = kind.strength
    strength, is_grey = draws.uniform(least, most), draws.uniform() < kind.grey_share
    while True:
        yield Noise(strength * chosen, is_grey, draws.integers(0, 2**53 - 1))
        strength = np.clip(strength + draws.uniform(-kind.step, kind.step), least, most)


def _with_poisson_noise(frame: Frame, noise: Noise) -> Frame:
    """Adds the shot noise of a sensor that has about as many steps as the image has levels."""
    pixels = levels = np.asarray(frame, np.float32)
    if noise.is_grey[0] and channels_of(frame) > 1:
        levels = np.atleast_3d(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    levels = np.clip(levels.round(), 0, 255)
    steps = 2 ** np.ceil(np.log2(len(np.unique(levels))))
    counts = np.random.default_rng(noise.seeds[0]).poisson(levels * steps)
    return (pixels + (counts / steps - levels) * noise.sigma[0]).astype(np.float32)
