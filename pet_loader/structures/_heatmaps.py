"""Gaussian heatmaps in NumPy."""

import math
from collections.abc import Sequence

import numpy as np

from dali_pipes.target_plan import Heatmaps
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


def render_heatmaps(keypoints: np.ndarray, maps: Heatmaps) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 maps of shape (..., height, width), and weights of shape (..., 1).

    A map peaks at 1, which without UDP is on a whole cell, and is exactly 0 beyond three sigma. The
    weight is 0 for an unlabelled keypoint and for one whose patch lies clear of the map.

    Args:
        keypoints: (..., 3) rows of x, y and visibility, in image pixels.
        maps: What to draw.
    """
    points, size, sigma = keypoints.reshape(-1, 3), np.array(maps.size_wh), maps.sigma
    exact = points[:, :2] / maps.stride_xy
    centre = np.trunc(exact + 0.5)
    low, high = np.trunc(centre - 3 * sigma), np.trunc(centre + 3 * sigma + 1)
    drawn = (points[:, 2] > 0) & ((low < size) & (high >= 0)).all(axis=1)

    # Without UDP one Gaussian patch serves all keypoints. It is copied to the cells on each map.
    offsets = np.arange(math.ceil(6 * sigma) + 2)
    off_centre = (exact - centre)[drawn] if maps.udp else np.zeros((1, 2))
    squares = (offsets - math.floor(3 * sigma + 0.5) - off_centre[:, :, None]) ** 2
    along = np.exp(-squares / (2 * sigma**2))
    patch = (along[:, 1, :, None] * along[:, 0, None, :]).astype(np.float32)
    cells = low[drawn].astype(np.int64)[:, :, None] + offsets
    inside = (cells >= 0) & (cells < np.minimum(high[drawn], size)[:, :, None])
    covered = inside[:, 1, :, None] & inside[:, 0, None, :]
    rows = np.flatnonzero(drawn)[:, None] * size[1] + cells[:, 1]
    positions = rows[:, :, None] * size[0] + cells[:, 0, None, :]

    values = np.zeros((*keypoints.shape[:-1], size[1], size[0]), np.float32)
    values.reshape(-1)[positions[covered]] = np.broadcast_to(patch, covered.shape)[covered]
    return values, drawn.astype(np.float32).reshape(*keypoints.shape[:-1], 1)
