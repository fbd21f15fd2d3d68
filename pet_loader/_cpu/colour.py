"""Executes the colour steps on (H, W, 3) uint8 RGB pixels."""

import cv2
import numpy as np

from dali_pipes.program import GREY_RGB, Color, Distort, Jitter

_LEVELS = np.arange(256, dtype=np.float32)
_HSV_UNITS = np.array([2, 1 / 255, 1 / 255], np.float32)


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
    brighter = _truncated(_LEVELS.astype(np.float64) + step.brightness[row])
    levels = _truncated(brighter * step.contrast[row].astype(np.float64))
    hsv = cv2.cvtColor(cv2.LUT(pixels, levels), cv2.COLOR_RGB2HSV)
    saturations = _truncated(_LEVELS * step.saturation[row].astype(np.float64))
    table = np.stack([(_LEVELS + step.hue[row]) % 180, saturations, _LEVELS], axis=1)
    # The way back is in floats and truncates. OpenCV's 8-bit form rounds in some releases only.
    colours: np.ndarray = cv2.LUT(hsv, table.astype(np.float32)[None] * _HSV_UNITS)
    cv2.cvtColor(colours, cv2.COLOR_HSV2RGB, colours)
    colours *= 255
    return colours.astype(np.uint8)


def _truncated(levels: np.ndarray) -> np.ndarray:
    return np.clip(levels, 0, 255).astype(np.uint8)
