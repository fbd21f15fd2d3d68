"""Resizes (H, W, 3) uint8 pixels on the host, as Pillow or OpenCV does."""

import math

import cv2
import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from dali_pipes.steps import Filter, Window

_PILLOW = {
    Filter.LINEAR: Image.Resampling.BILINEAR,
    Filter.CUBIC: Image.Resampling.BICUBIC,
    Filter.NEAREST: Image.Resampling.NEAREST,
    Filter.LANCZOS: Image.Resampling.LANCZOS,
}
OPENCV_FILTERS = (
    cv2.INTER_LINEAR,
    cv2.INTER_CUBIC,
    cv2.INTER_AREA,
    cv2.INTER_NEAREST,
    cv2.INTER_LANCZOS4,
)


def resample(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    """Returns the row's whole picture at its scaled size."""
    width, height = step.scaled_wh[row].tolist()
    if pixels.shape[1::-1] != tuple(step.input_wh[row].tolist()):
        return _resample_canvas(pixels, step, row)
    if pixels.shape[:2] == (height, width):
        return pixels
    if step.opencv_filters is not None:
        return cv2.resize(
            pixels, (width, height), interpolation=OPENCV_FILTERS[step.opencv_filters[row]]
        )
    if step.pillow_filter != Filter.LINEAR:
        return np.array(
            Image.fromarray(pixels).resize((width, height), _PILLOW[step.pillow_filter])
        )
    if height >= pixels.shape[0] and width >= pixels.shape[1]:
        return cv2.resize(pixels, (width, height))
    # OpenCV has no antialiased bilinear filter. Torch's is Pillow's, and three times as fast.
    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    image = functional.interpolate(image, (height, width), mode="bilinear", antialias=True)
    return np.ascontiguousarray(image[0].permute(1, 2, 0).numpy())


def resample_visible(pixels: np.ndarray, step: Window) -> np.ndarray:
    """Returns only the part of the scaled picture that a one-row step shows, not yet mirrored."""
    (start,), (end,) = (corner.astype(int) for corner in step.reads())
    (low,), (high,) = step.region()
    first, last = step.visible()
    image = Image.fromarray(pixels[start[1] : end[1], start[0] : end[0]])
    box = np.clip([*(low - start), *(high - start)], 0, image.size * 2)
    size = (last - first)[0].tolist()
    return np.array(image.resize(size, _PILLOW[step.pillow_filter], tuple(box.tolist())))


def _resample_canvas(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    """Resamples only the output pixels that the held ones reach, and repeats their border."""
    held, scaled = step.held_xy[row], step.scaled_wh[row]
    scale = step.input_wh[row] / scaled
    reach = 4 * np.maximum(scale, 1) + scale
    first = np.maximum(np.floor((held - reach) / scale), 0).astype(int)
    end = np.minimum(np.ceil((held + step.held_wh[row] + reach) / scale), scaled).astype(int)
    # The edges of those output pixels, in the held pixels' coordinates.
    xs, ys = (np.arange(first[i], end[i] + 1) * scale[i] - held[i] for i in (0, 1))
    size = len(xs) - 1, len(ys) - 1

    kind = None if step.opencv_filters is None else Filter(step.opencv_filters[row])
    if kind is None:
        before = np.minimum(held, np.ceil(3 * reach)).astype(int)
        after = np.minimum(step.input_wh[row] - held - step.held_wh[row], np.ceil(3 * reach))
        image = Image.fromarray(_extended(pixels, before, after.astype(int)))
        box = np.clip(np.add([xs[0], ys[0], xs[-1], ys[-1]], np.tile(before, 2)), 0, image.size * 2)
        part = np.asarray(image.resize(size, _PILLOW[step.pillow_filter], tuple(box.tolist())))
    elif kind == Filter.NEAREST:
        columns, lines = (np.floor(edges[:-1] + 1e-9).astype(int) for edges in (xs, ys))
        part = pixels.take(lines, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    elif kind == Filter.AREA and scale.min() < 1:
        # If either axis grows, OpenCV blends the first two pixels that a cell touches.
        starts = (np.floor(edges[:-1] + 1e-9) for edges in (xs, ys))
        shares = zip(starts, (xs, ys), scale, strict=True)
        at = [low + np.maximum((e[1:] - low - 1) / s, 0) % 1 for low, e, s in shares]
        across, down = np.meshgrid(*(axis.astype(np.float32) for axis in at))
        part = cv2.remap(pixels, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    elif kind == Filter.AREA:
        part = _box_average(pixels, xs, ys)
    else:
        shift = np.array([xs[0], ys[0]]) + scale / 2 - 0.5
        matrix, flags = (
            np.column_stack([np.diag(scale), shift]),
            cv2.WARP_INVERSE_MAP | OPENCV_FILTERS[kind],
        )
        part = cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return _extended(part, first, scaled - end)


def _extended(pixels: np.ndarray, before_xy: np.ndarray, after_xy: np.ndarray) -> np.ndarray:
    (left, top), (right, bottom) = before_xy.tolist(), after_xy.tolist()
    return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _box_average(pixels: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Returns the mean of each cell between the edges, from the integral image."""
    before = np.array([math.ceil(max(-edges[0], 0)) for edges in (xs, ys)])
    after = np.ceil(np.maximum(np.array([xs[-1], ys[-1]]) - pixels.shape[1::-1], 0)).astype(int)
    sums: np.ndarray = cv2.integral(_extended(pixels, before, after + 1), sdepth=cv2.CV_64F)
    for edges in ys + before[1], xs + before[0]:
        whole = edges.astype(int)
        lower = sums[whole]
        sums = lower + (sums[whole + 1] - lower) * (edges - whole)[:, None, None]
        sums = (np.diff(sums, axis=0) / (edges[1] - edges[0])).swapaxes(0, 1)
    return np.ascontiguousarray(np.rint(sums), np.uint8)
