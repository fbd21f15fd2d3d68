"""Heatmaps that are separable, as their float32 values along x and along y.

Each function takes (..., 2) joints in cells, and which of them are labelled. It also returns which
are drawn; the values of the others are 0.
"""

import math

import cv2
import numpy as np

Profiles = tuple[np.ndarray, np.ndarray, np.ndarray]  # along x, along y, and which are drawn


def gaussians(
    cells: np.ndarray, labelled: np.ndarray, size_wh: tuple[int, int], sigma: float
) -> Profiles:
    """Returns Gaussians over the whole map, whose peaks of 1 lie between cells."""
    drawn = labelled & ((cells - 3 * sigma < size_wh) & (cells + 3 * sigma + 1 >= 0)).all(axis=-1)
    distances = (np.arange(side) - cells[..., [axis]] for axis, side in enumerate(size_wh))
    return _only(drawn, *(np.exp(-(distance**2) / (2 * sigma**2)) for distance in distances))


def patches(
    cells: np.ndarray, labelled: np.ndarray, size_wh: tuple[int, int], sigma: float
) -> Profiles:
    """Returns Gaussians whose peaks of 1 lie on cells, and that end at three sigma."""
    centre = np.trunc(cells + 0.5)
    low, high = np.trunc(centre - 3 * sigma), np.trunc(centre + 3 * sigma + 1)
    axes = []
    for axis, side in enumerate(size_wh):
        offsets = np.arange(side) - low[..., [axis]]
        values = np.exp(-((offsets - math.floor(3 * sigma + 0.5)) ** 2) / (2 * sigma**2))
        axes.append(values * ((offsets >= 0) & (np.arange(side) < high[..., [axis]])))
    return _only(labelled & ((low < size_wh) & (high >= 0)).all(axis=-1), *axes)


def blurred_points(
    cells: np.ndarray, labelled: np.ndarray, size_wh: tuple[int, int], kernel: int, peak: float
) -> Profiles:
    """Returns each joint's cell under OpenCV's Gaussian blur, scaled so that it holds `peak`."""
    whole = cells.astype(np.int64)
    axes = []
    for axis, side in enumerate(size_wh):
        blurred: np.ndarray = cv2.GaussianBlur(np.eye(side), (kernel, 1), 0)
        blurred *= math.sqrt(peak) / blurred.diagonal()[:, None]
        axes.append(blurred.take(whole[..., axis], axis=0, mode="clip"))
    return _only(labelled & ((whole >= 0) & (whole < size_wh)).all(axis=-1), *axes)


def _only(drawn: np.ndarray, along_x: np.ndarray, along_y: np.ndarray) -> Profiles:
    return (along_x * drawn[..., None]).astype(np.float32), along_y.astype(np.float32), drawn
