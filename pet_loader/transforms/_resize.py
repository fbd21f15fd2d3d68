"""Resizing by the short side."""

import math
from collections.abc import Sequence

import numpy as np

from pet_loader._base.checks import checked, choice, integer, many, number, optional
from pet_loader._base.draws import Draws, current_draws, drawing_from
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import pixels
from pet_loader.transforms._base import Transform

_SAMPLINGS = "choice", "range", "force_size", "scale_factor"


class Resize(Transform):
    """Resizes with one of Pillow's antialiased filters. The target follows.

    Args:
        min_size: The short side: one length or several. For "force_size", (height, width).
        max_size: The short side is reduced until the long one is about this; None or 0 for never.
        scales_sampling: "choice" picks from `min_size`, "range" draws between its two ends,
            "force_size" ignores the aspect ratio, and "scale_factor" picks a factor.
        scale_factor: The factors to pick from.
        to_remove: 1 truncates the long side, as maskrcnn-benchmark does; 0 rounds it.
        interpolation: "bilinear", "bicubic", "nearest" or "lanczos".
    """

    _for_instances = False
    interpolation = "bilinear"  # also for a subclass with a constructor of its own

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None,
        scales_sampling: str = "choice",
        scale_factor: float | Sequence[float] = (),
        *,
        to_remove: int = 0,
        interpolation: str = "bilinear",
    ):
        self.min_size = tuple(pixels("min_size", min_size))
        self.max_size = max_size
        if max_size != math.inf:
            checked("max_size", max_size, optional(number()))
        self.scales_sampling = scales_sampling
        self.scale_factor = tuple(checked("scale_factor", scale_factor, many(number(), empty=True)))
        self.to_remove = checked("to_remove", int(to_remove), integer(0, 1))
        self.interpolation = checked("interpolation", interpolation, choice(*FILTERS))
        if scales_sampling not in _SAMPLINGS:
            raise ConfigError(
                f"scales_sampling takes one of {_SAMPLINGS}, got {scales_sampling!r}."
            )
        name = "scale_factor" if scales_sampling == "scale_factor" else "min_size"
        values = getattr(self, name)
        if not values or min(values) <= 0:
            raise ConfigError(f"Resize needs positive values in {name}, got {values}.")
        if scales_sampling in ("range", "force_size") and len(values) != 2:
            raise ConfigError(f"'{scales_sampling}' needs two values in min_size, got {values}.")

    def get_size(self, image_size: Sequence[int]) -> tuple[int, int]:
        """Draws the (height, width) for an image of (width, height)."""
        width, height = self._draw(np.array([image_size]), current_draws().next_slot())[0].tolist()
        return height, width

    def plan(self, scene: Scene, draws: Draws) -> None:
        kind = FILTERS[self.interpolation]
        if getattr(self.get_size, "__func__", None) is Resize.get_size:
            scene._resize(self._draw(scene.size_wh, draws), pillow_filter=kind)
            return
        sizes_hw = np.empty_like(scene.size_wh)
        for row, size_wh in enumerate(scene.size_wh.tolist()):
            with drawing_from(draws.where(np.array([row]))):  # for a rule that calls ours
                size_hw = self.get_size(tuple(size_wh))
            name = f"The result of {type(self).__name__}.get_size({tuple(size_wh)})"
            sizes_hw[row] = checked(name, size_hw, many(number(1), 2))
        scene._resize(sizes_hw[:, ::-1].copy(), pillow_filter=kind)

    def _draw(self, size_wh: np.ndarray, draws: Draws) -> np.ndarray:
        if self.scales_sampling == "force_size":
            return np.tile(self.min_size[::-1], (len(size_wh), 1))
        if self.scales_sampling == "scale_factor":
            scaled = size_wh * draws.choice(self.scale_factor)[:, None]
            return np.maximum(scaled.astype(np.int64), 1)
        if self.scales_sampling == "range":
            side = draws.integers(min(self.min_size), max(self.min_size))
        else:
            side = draws.choice(self.min_size)
        short, long = size_wh.min(axis=1), size_wh.max(axis=1)
        if self.max_size is not None and self.max_size > 0:
            capped = np.maximum(np.rint(self.max_size * short / long), 1)
            side = np.where(long / short * side > self.max_size, capped, side)
        other = side * long / short + (0 if self.to_remove else 0.5)
        return np.where(size_wh == short[:, None], side[:, None], other[:, None]).astype(np.int64)
