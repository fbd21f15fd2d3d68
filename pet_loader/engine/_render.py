"""Executes one row of a pixel plan with OpenCV. Pixels are (H, W, 3) uint8 RGB throughout."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional

from dali_pipes.plan import GREY_RGB, Color, Jitter, Step, TensorFormat, Warp, Window

_LEVELS = np.arange(256, dtype=np.float32)
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


def render(pixels: np.ndarray, steps: Sequence[Step], row: int) -> np.ndarray:
    """Returns the pixels after the steps. The input is never changed, but may be returned."""
    for step in steps:
        if isinstance(step, Window):
            pixels = _window(pixels, step, row)
        elif isinstance(step, Warp):
            pixels = cv2.warpAffine(pixels, step.matrix[row], step.size_wh, flags=cv2.INTER_LINEAR)
        else:
            pixels = _jitter(pixels, step, row)
    return pixels


def render_into(
    out: np.ndarray, pixels: np.ndarray, steps: Sequence[Step], row: int, form: TensorFormat
) -> None:
    """Fills (3, H, W) float32 planes with the normalised result, and the rest of them with 0."""
    last = steps[-1] if steps else None
    if isinstance(last, Window) and last.fill_rgb is None and _grows(last, row):
        # Normalising commutes with resampling, so do it on the small picture, and let the
        # resampling be the only pass over the large one.
        pixels = _mirror(render(pixels, steps[:-1], row), last, row)
        width, height = last.scaled_wh[row].tolist()
    else:
        pixels = render(pixels, steps, row)
        height, width = pixels.shape[:2]
    planes = cv2.split(pixels)[:: -1 if form.bgr else 1]
    for plane, target, mean, std in zip(planes, out, form.mean, form.std, strict=True):
        target = target[:height, :width]
        direct = target if plane.shape == target.shape else None
        values = cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, direct, cv2.CV_32F)
        if direct is None:
            values = cv2.resize(values, (width, height), target)
        if values is not target:  # OpenCV made its own array
            target[...] = values
    if width < out.shape[2]:
        out[:, :height, width:] = 0
    if height < out.shape[1]:
        out[:, height:] = 0


def _grows(step: Window, row: int) -> bool:
    return bool((step.scaled_wh[row] >= step.input_wh[row]).all())


def _mirror(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    code = _FLIP_CODES.get(tuple(step.mirror_xy[row].tolist()))
    return pixels if code is None else cv2.flip(pixels, code)


def _window(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    width, height = step.scaled_wh[row].tolist()
    if _grows(step, row):
        pixels = _mirror(pixels, step, row)
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height))
    else:
        # OpenCV has no antialiased bilinear filter. Torch's is Pillow's, and three times as fast.
        image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))[None].permute(
            0, 3, 1, 2
        )
        image = functional.interpolate(image, (height, width), mode="bilinear", antialias=True)
        pixels = _mirror(np.ascontiguousarray(image[0].permute(1, 2, 0).numpy()), step, row)
    if step.fill_rgb is None:
        return pixels

    (left, top), (out_w, out_h) = step.origin_xy[row].tolist(), step.output_wh[row].tolist()
    shown = pixels[max(top, 0) : max(top + out_h, 0), max(left, 0) : max(left + out_w, 0)]
    if not shown.size:
        return np.full((out_h, out_w, 3), step.fill_rgb, np.uint8)
    above, before = max(-top, 0), max(-left, 0)
    below, after = out_h - above - shown.shape[0], out_w - before - shown.shape[1]
    border = above, below, before, after
    return cv2.copyMakeBorder(shown, *border, cv2.BORDER_CONSTANT, value=step.fill_rgb)


def _jitter(pixels: np.ndarray, step: Jitter, row: int) -> np.ndarray:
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
            table = np.clip(np.rint(factor * _LEVELS + (1 - factor) * pivot), 0, 255)
            pixels = cv2.LUT(pixels, table.astype(np.uint8))
    return pixels
