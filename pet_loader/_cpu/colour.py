"""Executes the colour steps on (H, W, 3) uint8 RGB pixels."""

import cv2
import numpy as np

from dali_pipes.steps import GREY_RGB, Colour, Recolour

_LEVELS = np.arange(256, dtype=np.float32)
_HSV_UNITS = np.array([2, 1 / 255, 1 / 255], np.float32)


def recolour(pixels: np.ndarray, step: Recolour, row: int) -> np.ndarray:
    """Returns the pixels after a row's ops."""
    for code, values in zip(step.codes[row].tolist(), step.values[row].tolist(), strict=True):
        if code != Colour.NONE:
            pixels = _OPS[code](pixels, *values)
    return pixels


def _brightness(pixels: np.ndarray, factor: float, _: float) -> np.ndarray:
    return cv2.LUT(pixels, _truncated(np.rint(factor * _LEVELS)))


def _contrast(pixels: np.ndarray, factor: float, _: float) -> np.ndarray:
    mean_grey = np.dot(cv2.mean(pixels)[:3], GREY_RGB)
    return cv2.LUT(pixels, _truncated(np.rint(factor * _LEVELS + (1 - factor) * mean_grey)))


def _saturation(pixels: np.ndarray, factor: float, _: float) -> np.ndarray:
    return cv2.transform(pixels, factor * np.eye(3) + (1 - factor) * GREY_RGB)


def _hue(pixels: np.ndarray, turns: float, _: float) -> np.ndarray:
    hsv: np.ndarray = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] += turns % 1 * 360  # the way back wraps around
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def _solarize(pixels: np.ndarray, threshold: float, _: float) -> np.ndarray:
    return cv2.LUT(pixels, _truncated(np.where(threshold <= _LEVELS, 255 - _LEVELS, _LEVELS)))


def _ssd_levels(pixels: np.ndarray, brightness: float, contrast: float) -> np.ndarray:
    brighter = _truncated(_LEVELS.astype(np.float64) + brightness)
    return cv2.LUT(pixels, _truncated(brighter * contrast))


def _ssd_hsv(pixels: np.ndarray, hue_steps: float, saturation: float) -> np.ndarray:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    saturations = _truncated(_LEVELS.astype(np.float64) * saturation)
    table = np.stack([(_LEVELS + hue_steps) % 180, saturations, _LEVELS], axis=1)
    # The way back is in floats and truncates. OpenCV's 8-bit form rounds in some releases only.
    colours: np.ndarray = cv2.LUT(hsv, table.astype(np.float32)[None] * _HSV_UNITS)
    cv2.cvtColor(colours, cv2.COLOR_HSV2RGB, colours)
    colours *= 255
    return colours.astype(np.uint8)


def _opencv_grey(pixels: np.ndarray, *_: float) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _video_luma(pixels: np.ndarray, *_: float) -> np.ndarray:
    return cv2.cvtColor(video_luma(pixels), cv2.COLOR_GRAY2RGB)


def video_luma(pixels: np.ndarray) -> np.ndarray:
    """Returns the (H, W) Y of ITU-R BT.601, rounded, in the dtype of the RGB pixels."""
    wide = "int32" if pixels.dtype == np.uint8 else "float64"
    red, green, blue = np.moveaxis(pixels, 2, 0).astype(wide, order="C")
    weighted = 65481 * red + 128553 * green + 24966 * blue
    return ((weighted + 127500) // 255000 + 16).astype(pixels.dtype)


def _truncated(levels: np.ndarray) -> np.ndarray:
    return np.clip(levels, 0, 255).astype(np.uint8)


_OPS = {
    Colour.BRIGHTNESS: _brightness,
    Colour.CONTRAST: _contrast,
    Colour.SATURATION: _saturation,
    Colour.HUE: _hue,
    Colour.SOLARIZE: _solarize,
    Colour.SSD_LEVELS: _ssd_levels,
    Colour.SSD_HSV: _ssd_hsv,
    Colour.OPENCV_GREY: _opencv_grey,
    Colour.VIDEO_LUMA: _video_luma,
}
