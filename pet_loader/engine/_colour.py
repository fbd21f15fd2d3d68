"""Executes the colour steps on (H, W, 3) uint8 RGB pixels."""

import cv2
import numpy as np

from dali_pipes.plan import GREY_RGB, Color, Distort, Jitter

_LEVELS = np.arange(256, dtype=np.float32)


def jitter(pixels: np.ndarray, step: Jitter, row: int) -> np.ndarray:
    """Returns the pixels after torchvision's steps."""
    for color in step.order[row].tolist():
        factor = float(step.factors[row, color])
        if color == Color.SATURATION:
            pixels = cv2.transform(pixels, factor * np.eye(3) + (1 - factor) * GREY_RGB)
        elif color == Color.HUE:
            hsv: np.ndarray = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)
            hsv[..., 0] += factor % 1 * 360  # the way back wraps around
            pixels = cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
        else:
            pivot = np.dot(cv2.mean(pixels)[:3], GREY_RGB) if color == Color.CONTRAST else 0
            pixels = cv2.LUT(pixels, _truncated(np.rint(factor * _LEVELS + (1 - factor) * pivot)))
    return pixels


def distort(pixels: np.ndarray, step: Distort, row: int) -> np.ndarray:
    """Returns the pixels after SSD's steps."""
    brighter = _truncated(_LEVELS + float(step.brightness[row]))
    levels = _truncated(brighter.astype(np.float32) * float(step.contrast[row]))
    hsv = cv2.cvtColor(cv2.LUT(pixels, levels), cv2.COLOR_RGB2HSV)
    tables = (_LEVELS + step.hue[row]) % 180, _LEVELS * float(step.saturation[row]), _LEVELS
    hsv = cv2.LUT(hsv, _truncated(np.stack(tables, axis=1))[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _truncated(levels: np.ndarray) -> np.ndarray:
    return np.clip(levels, 0, 255).astype(np.uint8)
