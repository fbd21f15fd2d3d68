"""Executes one row of a program with OpenCV. Pixels are (H, W, 3) uint8 RGB throughout."""

from collections.abc import Sequence

import cv2
import numpy as np

from dali_pipes.program import TensorFormat
from dali_pipes.steps import Border, Filter, Recolour, Retouch, Step, Warp, Window
from pet_loader._cpu.colour import recolour
from pet_loader._cpu.resample import OPENCV_FILTERS, resample, resample_visible
from pet_loader._cpu.retouch import retouch

RGB = tuple[int, ...]

_WHOLE_PIXELS = 2**22  # up to here, resizing all of a picture is as fast as resizing a part
_IDENTITY = [[1, 0, 0], [0, 1, 0]]
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}
_BORDERS = {
    Border.CONSTANT: cv2.BORDER_CONSTANT,
    Border.EDGE: cv2.BORDER_REPLICATE,
    Border.REFLECT: cv2.BORDER_REFLECT_101,
    Border.SYMMETRIC: cv2.BORDER_REFLECT,
}


def mean_colour(pixels: np.ndarray) -> RGB:
    """Returns each channel's mean, rounded down."""
    count = pixels.shape[0] * pixels.shape[1]
    return tuple(int(total) // count for total in cv2.sumElems(pixels)[:3])


def render(
    pixels: np.ndarray, steps: Sequence[Step], row: int, mean_rgb: RGB | None = None
) -> np.ndarray:
    """Returns the pixels after the steps. The input is never changed, but may be returned."""
    for step in steps:
        if isinstance(step, Window):
            pixels = _window(pixels, step, row)
        elif isinstance(step, Warp):
            pixels = _warp(pixels, step, row, mean_rgb)
        elif isinstance(step, Recolour):
            pixels = recolour(pixels, step, row)
        elif isinstance(step, Retouch):
            pixels = retouch(pixels, step, row)
    return pixels


def render_into(
    out: np.ndarray,
    pixels: np.ndarray,
    steps: Sequence[Step],
    row: int,
    form: TensorFormat,
    mean_rgb: RGB | None = None,
) -> None:
    """Fills (3, H, W) planes with the normalised result, and the rest of them with 0."""
    last = steps[-1] if steps else None
    as_bytes = form.dtype == "uint8"
    if isinstance(last, Window) and not (last.crops or as_bytes) and _just_grows(last, row):
        # Normalising commutes with resampling, so do it on the small picture, and let the
        # resampling be the only pass over the large one.
        pixels = _mirror(render(pixels, steps[:-1], row, mean_rgb), last, row)
        width, height = last.scaled_wh[row].tolist()
    else:
        pixels = render(pixels, steps, row, mean_rgb)
        height, width = pixels.shape[:2]
    planes = cv2.split(pixels)[:: -1 if form.bgr else 1]
    writable = out.dtype == np.float32 and out.strides[2] == out.itemsize  # by OpenCV
    for plane, target, mean, std in zip(planes, out, form.mean, form.std, strict=True):
        target = target[:height, :width]
        if as_bytes:
            target[...] = plane
            continue
        grows = plane.shape != target.shape
        direct = target if writable and not grows else None
        values = cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, direct, cv2.CV_32F)
        if grows:
            values = cv2.resize(values, (width, height), target if writable else None)
        if values is not target:
            target[...] = values
    if width < out.shape[2]:
        out[:, :height, width:] = 0
    if height < out.shape[1]:
        out[:, height:] = 0


def _warp(pixels: np.ndarray, step: Warp, row: int, mean_rgb: RGB | None) -> np.ndarray:
    matrix, (width, height) = step.matrix[row], step.output_wh[row].tolist()
    if pixels.shape[:2] == (height, width) and matrix.tolist() == _IDENTITY:
        return pixels
    fill = mean_rgb if step.mean_fill and mean_rgb else step.fill_rgb
    kind, border = OPENCV_FILTERS[step.filter], _BORDERS[step.border]
    return cv2.warpAffine(pixels, matrix, (width, height), None, kind, border, fill)


def _just_grows(step: Window, row: int) -> bool:
    """Tells whether the row is a plain bilinear enlargement, which commutes with mirrors."""
    if step.opencv_filters is not None or step.pillow_filter != Filter.LINEAR:
        return False
    (width, height), (scaled_w, scaled_h) = (
        step.input_wh[row].tolist(),
        step.scaled_wh[row].tolist(),
    )
    return (
        scaled_w >= width and scaled_h >= height and step.held_wh[row].tolist() == [width, height]
    )


def _mirror(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    code = _FLIP_CODES.get(tuple(step.mirror_xy[row].tolist()))
    return pixels if code is None else cv2.flip(pixels, code)


def _scaled(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    if not step.resizes:
        return _mirror(pixels, step, row)
    if _just_grows(step, row):
        return resample(_mirror(pixels, step, row), step, row)
    return _mirror(resample(pixels, step, row), step, row)


def _shown(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    """Returns the part of the scaled and mirrored picture that lies in the window."""
    (left, top), (out_w, out_h) = step.origin_xy[row].tolist(), step.output_wh[row].tolist()
    width, height = step.scaled_wh[row].tolist()
    is_wasteful = width * height > max(_WHOLE_PIXELS, 4 * out_w * out_h)
    if step.resizes and step.opencv_filters is None and is_wasteful:
        if left >= width or top >= height or left + out_w <= 0 or top + out_h <= 0:
            return pixels[:0, :0]
        return _mirror(resample_visible(pixels, step.rows(slice(row, row + 1))), step, row)
    scaled = _scaled(pixels, step, row)
    return scaled[max(top, 0) : max(top + out_h, 0), max(left, 0) : max(left + out_w, 0)]


def _window(pixels: np.ndarray, step: Window, row: int) -> np.ndarray:
    if not step.crops:
        return _scaled(pixels, step, row)

    (left, top), (out_w, out_h) = step.origin_xy[row].tolist(), step.output_wh[row].tolist()
    shown = _shown(pixels, step, row)
    if step.fill_rgb is None or shown.shape[:2] == (out_h, out_w):
        return shown
    if not shown.size:
        return np.full((out_h, out_w, 3), step.fill_rgb, np.uint8)
    above, before = max(-top, 0), max(-left, 0)
    below, after = out_h - above - shown.shape[0], out_w - before - shown.shape[1]
    border = above, below, before, after
    return cv2.copyMakeBorder(shown, *border, cv2.BORDER_CONSTANT, value=step.fill_rgb)


def render_arrays(
    out: np.ndarray, arrays: np.ndarray, steps: Sequence[Window], form: TensorFormat
) -> None:
    """Fills a whole batch at once, for small pictures that are just mirrored and cut."""
    for step in steps:
        count, height, width = arrays.shape[:3]
        colours = np.concatenate(
            [arrays.reshape(-1, 3), np.array([step.fill_rgb or (0, 0, 0)], np.uint8)]
        )
        axes = []
        for axis, (side, stride) in enumerate([(width, 1), (height, width)]):
            positions = step.origin_xy[:, axis, None] + np.arange(step.output_wh[0, axis])
            positions = np.where(step.mirror_xy[:, axis, None], side - 1 - positions, positions)
            axes.append(
                np.where((positions >= 0) & (positions < side), positions * stride, len(colours))
            )
        lines = axes[1] + np.arange(count)[:, None] * width * height
        arrays = colours.take(lines[:, :, None] + axes[0][:, None], axis=0, mode="clip")
    height, width = arrays.shape[1:3]
    if out.shape[2:] != (height, width):
        out[...] = 0
    planes = cv2.split(arrays.reshape(-1, width, 3))[:: -1 if form.bgr else 1]
    for channel, (plane, mean, std) in enumerate(zip(planes, form.mean, form.std, strict=True)):
        values = cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, None, cv2.CV_32F)
        out[:, channel, :height, :width] = values.reshape(-1, height, width)
