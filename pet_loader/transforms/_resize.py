"""Resizing by the short side."""

from collections.abc import Sequence

import numpy as np

from pet_loader.engine._draws import Draws, current_draws
from pet_loader.transforms._base import Transform
from pet_loader.transforms._planner import Planner

_SAMPLINGS = "choice", "range", "force_size", "scale_factor"


class Resize(Transform):
    """Resizes with Pillow's antialiased bilinear filter. The target follows.

    Args:
        min_size: The short side: one length or several. For "force_size", (height, width).
        max_size: The short side is reduced until the long one is about this; None or 0 for never.
        scales_sampling: "choice" picks from `min_size`, "range" draws between its two ends,
            "force_size" ignores the aspect ratio, and "scale_factor" picks a factor.
        scale_factor: The factors to pick from.
        to_remove: 1 truncates the long side, as maskrcnn-benchmark does; 0 rounds it.
    """

    _for_instances = False

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None,
        scales_sampling: str = "choice",
        scale_factor: float | Sequence[float] = (),
        *,
        to_remove: int = 0,
    ):
        self.min_size = tuple(np.ravel(min_size).astype(int).tolist())
        self.max_size = max_size
        self.scales_sampling = scales_sampling
        self.scale_factor = tuple(np.ravel(scale_factor).tolist())
        self.to_remove = to_remove
        if scales_sampling not in _SAMPLINGS:
            raise ValueError(f"scales_sampling takes one of {_SAMPLINGS}, got {scales_sampling!r}.")
        name = "scale_factor" if scales_sampling == "scale_factor" else "min_size"
        values = getattr(self, name)
        if not values or min(values) <= 0:
            raise ValueError(f"Resize needs positive values in {name}, got {values}.")
        if scales_sampling in ("range", "force_size") and len(values) != 2:
            raise ValueError(f"'{scales_sampling}' needs two values in min_size, got {values}.")

    def get_size(self, image_size: Sequence[int]) -> tuple[int, int]:
        """Draws the (height, width) for an image of (width, height)."""
        width, height = self._draw(np.array([image_size]), current_draws().next_slot())[0].tolist()
        return height, width

    def _plan(self, plan: Planner, draws: Draws) -> None:
        if type(self).get_size is Resize.get_size:
            plan.resize(self._draw(plan.size_wh, draws))
        else:  # a subclass has its own rule
            sizes = [self.get_size(tuple(size))[::-1] for size in plan.size_wh.tolist()]
            plan.resize(np.array(sizes, np.int64))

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
