"""The geometry of generated objects."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

SUBPIXEL_BITS = 4


def draw_outline(rng: np.random.Generator, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Returns the (n, 2) corners of a rough ellipse."""
    corners = rng.integers(12, 32)
    angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.round(centre + radii * directions * rng.uniform(0.85, 1, (corners, 1)), 2)


def annotation(outline: np.ndarray) -> dict[str, Any]:
    """Returns the keys of a COCO annotation that follow from its outline."""
    return {
        "bbox": np.round([*outline.min(axis=0), *np.ptp(outline, axis=0)], 2).tolist(),
        "segmentation": [outline.ravel().tolist()],
        "area": cv2.contourArea(outline.astype(np.float32)),
        "iscrowd": 0,
    }


def inside(outline: np.ndarray, size_hw: Sequence[int]) -> np.ndarray:
    """Returns which pixels the outline covers."""
    mask = np.zeros(size_hw, np.uint8)
    cv2.fillPoly(mask, [fixed_point(outline)], (1,), shift=SUBPIXEL_BITS)
    return mask.view(bool)


def body_parts(
    outline: np.ndarray, size_hw: Sequence[int], bands: Sequence[tuple[int, int]]
) -> np.ndarray:
    """Returns a uint8 map of a person's parts, with 0 outside the outline.

    Args:
        outline: The person's (n, 2) corners.
        size_hw: The size of the map.
        bands: From head to foot, the labels of the person's right and left halves.
    """
    (left, top), (width, height) = outline.min(axis=0), np.ptp(outline, axis=0)
    band = ((np.arange(size_hw[0]) + 0.5 - top) / height * len(bands)).astype(int)
    side = (np.arange(size_hw[1]) + 0.5 > left + width / 2).astype(int)
    parts = np.array(bands, np.uint8)[band.clip(0, len(bands) - 1)[:, None], side]
    return parts * inside(outline, size_hw)


def fixed_point(points: np.ndarray) -> np.ndarray:
    """Returns COCO coordinates as OpenCV draws them with `shift=SUBPIXEL_BITS`."""
    # COCO puts pixel centres at +0.5, and OpenCV on whole numbers.
    return np.rint((points - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
