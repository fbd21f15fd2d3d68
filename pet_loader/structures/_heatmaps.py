"""Gaussian heatmaps in NumPy."""

import math
from collections.abc import Sequence

import numpy as np

from pet_loader.errors import ConfigError


def check_heatmaps(
    target_type: str, sigma: float, size_wh: Sequence[int], image_wh: Sequence[int]
) -> None:
    """Refuses settings for which no heatmap is defined."""
    if target_type != "gaussian":  # Pet asserts this, so callers catch AssertionError
        raise AssertionError(f"Only 'gaussian' heatmaps are supported, got {target_type!r}.")
    fits = all(0 < cells <= pixels for cells, pixels in zip(size_wh, image_wh, strict=True))
    if sigma <= 0 or not fits:
        raise ConfigError(
            f"Heatmaps need a positive sigma and a size within the crop's {tuple(image_wh)}, "
            f"got sigma {sigma} and size {tuple(size_wh)}."
        )


def render_heatmaps(
    keypoints: np.ndarray, *, size_wh: Sequence[int], image_wh: Sequence[int], sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 maps of shape (..., height, width), and weights of shape (..., 1).

    A map peaks at 1 on a whole cell, and is exactly 0 beyond three sigma. The weight is 0 for an
    unlabelled keypoint and for one whose patch lies clear of the map.

    Args:
        keypoints: (..., 3) rows of x, y and visibility, in image pixels.
        size_wh: The size of a map.
        image_wh: The size of the image.
        sigma: Standard deviation, in cells.
    """
    points = keypoints.reshape(-1, 3).astype(np.float64)
    size = np.array(size_wh)
    centre = np.trunc(points[:, :2] / (np.array(image_wh) // size) + 0.5)
    low, high = np.trunc(centre - 3 * sigma), np.trunc(centre + 3 * sigma + 1)
    drawn = (points[:, 2] > 0) & ((low < size) & (high >= 0)).all(axis=1)

    # One Gaussian patch serves all keypoints. It is copied to the cells that lie on each map.
    offsets = np.arange(math.ceil(6 * sigma) + 2)
    squares = (offsets - math.floor(3 * sigma + 0.5)) ** 2
    patch = np.exp(-(squares[:, None] + squares) / (2 * sigma**2)).astype(np.float32)
    cells = low[drawn].astype(np.int64)[:, :, None] + offsets
    inside = (cells >= 0) & (cells < np.minimum(high[drawn], size)[:, :, None])
    covered = inside[:, 1, :, None] & inside[:, 0, None, :]
    rows = np.flatnonzero(drawn)[:, None] * size[1] + cells[:, 1]
    positions = rows[:, :, None] * size[0] + cells[:, 0, None, :]

    maps = np.zeros((*keypoints.shape[:-1], size[1], size[0]), np.float32)
    maps.reshape(-1)[positions[covered]] = np.broadcast_to(patch, covered.shape)[covered]
    return maps, drawn.astype(np.float32).reshape(*keypoints.shape[:-1], 1)
