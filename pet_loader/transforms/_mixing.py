"""Transforms that join a sample with others of its dataset."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pet_loader._base.checks import checked, optional, positive
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.scene import Scene
from pet_loader.transforms._arguments import Setting, height_and_width, share
from pet_loader.transforms._base import Transform
from pet_loader.transforms._canvas import GREY

# Of the joint, along x and y, for the top-right, bottom-left and bottom-right tiles.
_ON_THE_FAR_SIDE = np.array([[True, False], [False, True], [True, True]])
_LEAST_WEIGHT = 1e-6


class Mosaic(Transform):
    """Sets a sample and three others around a random joint, on a canvas of twice its size.

    The sample lies at the top left. The others are untransformed, and resized to fit in its size.

    Args:
        p: The share of samples that become mosaics.
        fill: The canvas's colour: one level of 255, or red, green and blue.
        size: A side, or (height, width), that all four fit in. The canvas is then twice that.
    """

    p = Setting(share)
    fill = Setting(fill_levels)
    size = Setting(lambda _, size: None if size is None else height_and_width(size))

    def __init__(
        self,
        p: float = 1.0,
        *,
        fill: int | Sequence[int] = GREY,
        size: int | Sequence[int] | None = None,
    ):
        self.p = p
        self.fill = fill
        self.size = size

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each mosaic's tiles and joint, and pastes them."""
        chosen = draws.uniform() < self._shares(scene)
        scene, draws = scene.where(chosen), draws.where(chosen)
        others, size_wh = scene.others(3, draws), scene.size_wh
        if self.size is not None:
            size_wh = np.tile(self.size[::-1], (len(scene), 1))
            scene.resize(fitted(scene.size_wh, size_wh))
        joint = np.column_stack([draws.integers(side // 2, 3 * side // 2) for side in size_wh.T])
        joint = np.maximum(joint, 1)

        others.resize(fitted(others.size_wh, np.repeat(size_wh, 3, axis=0)))
        scene._crop(scene.size_wh - joint, 2 * size_wh, self.fill)  # the paste drops what goes
        scene.paste(others, at=tile_corners(joint, others.size_wh))

    def _shares(self, scene: Scene) -> float | np.ndarray:
        return self.p


class MixUp(Transform):
    """Blends a sample with another, and keeps the objects of both.

    The other is untransformed, resized to fit in the sample's size, and padded. A semantic map or
    a class of the whole image cannot be true of a blend, so those are refused.

    Args:
        p: The share of samples that are blended.
        alpha: The other's weight is drawn from Beta(alpha, alpha). Without one it is a half.
        fill: The padding's colour: one level of 255, or red, green and blue.
    """

    p = Setting(share)
    alpha = Setting(partial(checked, check=optional(positive)))
    fill = Setting(fill_levels)

    def __init__(
        self, p: float = 1.0, *, alpha: float | None = None, fill: int | Sequence[int] = GREY
    ):
        self.p = p
        self.alpha = alpha
        self.fill = fill

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each blend's other sample and weight, and pastes it."""
        chosen = draws.uniform() < self.p
        scene, draws = scene.where(chosen), draws.where(chosen)
        other = scene.others(1, draws)
        other.resize(fitted(other.size_wh, scene.size_wh))
        other.pad(0, scene.size_wh, self.fill)
        scene.paste(other, weight=self._weights(draws))

    def _weights(self, draws: Draws) -> float | np.ndarray:
        if self.alpha is None:
            return 0.5
        from scipy.special import betaincinv

        weights = betaincinv(self.alpha, self.alpha, draws.uniform())
        return np.clip(weights, _LEAST_WEIGHT, 1 - _LEAST_WEIGHT)


def tile_corners(joint_xy: np.ndarray, size_wh: np.ndarray) -> np.ndarray:
    """Returns where the three further tiles of each mosaic lie, given their sizes."""
    offsets = np.where(_ON_THE_FAR_SIDE, 0, -size_wh.reshape(-1, 3, 2))
    return (joint_xy[:, None] + offsets).reshape(-1, 2)


def fitted(size_wh: np.ndarray, frame_wh: np.ndarray) -> np.ndarray:
    """Returns the largest sizes of the same shapes in frames. The limiting side is exact."""
    (width, height), (frame_width, frame_height) = np.hsplit(size_wh, 2), np.hsplit(frame_wh, 2)
    is_wider = width * frame_height > frame_width * height
    sizes = np.where(is_wider, size_wh * frame_width // width, size_wh * frame_height // height)
    return np.maximum(sizes, 1)
