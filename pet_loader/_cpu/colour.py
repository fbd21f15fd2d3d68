"""Executes the colour steps on (H, W, 3) uint8 RGB pixels."""

from collections.abc import Callable
from functools import partial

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


def _brightness(pixels: np.ndarray, factor: float, *_: float) -> np.ndarray:
    return cv2.LUT(pixels, _truncated(np.rint(factor * _LEVELS)))


def _contrast(pixels: np.ndarray, factor: float, *_: float) -> np.ndarray:
    mean_grey = np.dot(cv2.mean(pixels)[:3], GREY_RGB)
    return cv2.LUT(pixels, _truncated(np.rint(factor * _LEVELS + (1 - factor) * mean_grey)))


def _saturation(pixels: np.ndarray, factor: float, *_: float) -> np.ndarray:
    return cv2.transform(pixels, factor * np.eye(3) + (1 - factor) * GREY_RGB)


def _hue(pixels: np.ndarray, turns: float, *_: float) -> np.ndarray:
    hsv: np.ndarray = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] += turns % 1 * 360  # the way back wraps around
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def _solarize(pixels: np.ndarray, threshold: float, *_: float) -> np.ndarray:
    return cv2.LUT(pixels, _truncated(np.where(threshold <= _LEVELS, 255 - _LEVELS, _LEVELS)))


def _posterize(pixels: np.ndarray, bits: float, *_: float) -> np.ndarray:
    return pixels & np.uint8(0xFF00 >> int(bits) & 0xFF)


def _solarize_add(pixels: np.ndarray, added: float, *_: float) -> np.ndarray:
    return cv2.LUT(pixels, _truncated(_LEVELS + added * (_LEVELS < 128)))


def _channels(pixels: np.ndarray, *order: float) -> np.ndarray:
    planes = cv2.split(pixels)
    return cv2.merge([planes[int(channel)] for channel in order])


def _hsv_shift(pixels: np.ndarray, hue: float, saturation: float, value: float) -> np.ndarray:
    table = np.column_stack([(_LEVELS + hue) % 180, _LEVELS + saturation, _LEVELS + value])
    hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), _truncated(table)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, hsv)


def _by_histogram(
    table_of: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, *_: float
) -> np.ndarray:
    counts = (cv2.calcHist([pixels], [channel], None, [256], [0, 256]) for channel in range(3))
    tables = [table_of(each.ravel().astype(np.int64)) for each in counts]
    return cv2.LUT(pixels, _truncated(np.column_stack(tables))[None])


def _stretched(counts: np.ndarray) -> np.ndarray:
    low, high = np.flatnonzero(counts)[[0, -1]]
    return (np.arange(256) - low) * 255 // (high - low) if high > low else _LEVELS


def _equalized(counts: np.ndarray) -> np.ndarray:
    step = counts[counts > 0][:-1].sum() // 255
    return (counts.cumsum() - counts + step // 2) // step if step else _LEVELS


def _ssd_levels(pixels: np.ndarray, brightness: float, contrast: float, _: float) -> np.ndarray:
    brighter = _truncated(_LEVELS.astype(np.float64) + brightness)
    return cv2.LUT(pixels, _truncated(brighter * contrast))


def _ssd_hsv(pixels: np.ndarray, hue_steps: float, saturation: float, _: float) -> np.ndarray:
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


_OPS: dict[int, Callable[..., np.ndarray]] = {
    Colour.BRIGHTNESS: _brightness,
    Colour.CONTRAST: _contrast,
    Colour.SATURATION: _saturation,
    Colour.HUE: _hue,
    Colour.SOLARIZE: _solarize,
    Colour.SSD_LEVELS: _ssd_levels,
    Colour.SSD_HSV: _ssd_hsv,
    Colour.OPENCV_GREY: _opencv_grey,
    Colour.VIDEO_LUMA: _video_luma,
    Colour.POSTERIZE: _posterize,
    Colour.SOLARIZE_ADD: _solarize_add,
    Colour.CHANNELS: _channels,
    Colour.HSV_SHIFT: _hsv_shift,
    Colour.AUTOCONTRAST: partial(_by_histogram, _stretched),
    Colour.EQUALIZE: partial(_by_histogram, _equalized),
}
