"""The arguments of a `Window` step."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.steps import Filter, Window

Columns = dict[str, np.ndarray]

BYTES_XY = np.array([3, 1])
# DALI's DALIInterpType for each `Filter`. It has no area filter, and linear is the nearest.
DALI_FILTERS = np.array([1, 2, 1, 0, 3], np.int32)


def yx(xy: np.ndarray, dtype: type = np.int32) -> np.ndarray:
    """Returns (x, y) pairs in DALI's order."""
    return np.ascontiguousarray(xy[:, ::-1], dtype)


def is_grey(fill: Sequence[int]) -> bool:
    """Tells whether one byte value makes a fill colour."""
    return len(set(fill)) == 1


def window_columns(step: Window, *, decodes: bool) -> Columns:
    """Returns the arguments. If the step `decodes`, only the part that it reads is decoded."""
    result: Columns = {}
    held_start, held_end = step.held_xy, step.held_xy + step.held_wh
    decodes_window = decodes and step.crops
    if decodes_window:
        held_start, held_end = step.reads()
        result.update(decode_start=yx(held_start), decode_shape=yx(held_end - held_start))

    if step.resizes:
        low, high = step.region()
        result |= _resize(step, low - held_start, high - held_start, held_start, held_end)
        result_start = step.visible()[0]
    else:
        result_start = np.where(step.mirror_xy, step.input_wh - held_end, held_start)
        if step.mirrors:
            result["mirror_x"] = step.mirror_xy[:, 0].astype(np.int32)
            result["mirror_y"] = step.mirror_xy[:, 1].astype(np.int32)

    if step.fill_rgb is not None or (step.crops and not (decodes_window or step.resizes)):
        unit = BYTES_XY if is_grey(step.fill_rgb or [0]) else 1
        result["cut_start"] = yx((step.origin_xy - result_start) * unit)
        result["cut_shape"] = yx(step.output_wh * unit)
    return result


def _resize(
    step: Window, low: np.ndarray, high: np.ndarray, held_start: np.ndarray, held_end: np.ndarray
) -> Columns:
    """Returns the arguments that resample the region from `low` to `high` of the held pixels."""
    result: Columns = {}
    scale = step.input_wh / step.scaled_wh
    if step.opencv_filters is None:
        shrinks = (scale > 1) & (step.pillow_filter == Filter.LINEAR)
    else:
        averages = (step.opencv_filters == Filter.AREA) & (scale >= 1).all(axis=1)  # as in OpenCV
        shrinks = (scale > 1) & averages[:, None]
        result["filter"] = DALI_FILTERS[step.opencv_filters]
        # OpenCV's nearest pixel is that under an output pixel's corner, and DALI's its centre.
        back = (step.opencv_filters == Filter.NEAREST)[:, None] * (scale / 2 - 0.001)
        low, high = low - back, high - back
    before, after = shrinks & (held_start == 0), shrinks & (held_end == step.input_wh)
    low, high = low + before, high + before
    shown_start, shown_end = step.visible()
    return result | {
        "roi_start": yx(np.where(step.mirror_xy, high, low), np.float32),
        "roi_end": yx(np.where(step.mirror_xy, low, high), np.float32),
        "size": yx(shown_end - shown_start, np.float32),
        "shrinks": shrinks.any(axis=1),
        "rim_start": yx(before * -BYTES_XY),
        "rim_shape": yx((held_end - held_start + before + after) * BYTES_XY),
        "gains": _edge_gains(step, before, after, shown_start, shown_end),
    }


def _edge_gains(
    step: Window, before: np.ndarray, after: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Returns, for each column and each line shown, 1 over the share of its filter on the picture.

    When shrinking, the outermost lines read past the picture. Pillow leaves those taps out, while
    DALI repeats the border, which is up to 25 levels off. A black rim and this gain give Pillow's.
    The result is (n, 2, the longest side of any row that shrinks).
    """
    shrinking = (step.input_wh > step.scaled_wh).any(axis=1)
    gains = np.ones((len(start), 2, (end - start)[shrinking].max(initial=1)), np.float32)
    rows, axes = np.nonzero(before | after)
    if not len(rows):
        return gains
    length, scaled = step.input_wh[rows, axes, None], step.scaled_wh[rows, axes]
    scale = length / scaled[:, None]
    taps = np.arange(-np.ceil(scale.max()), 2 * np.ceil(scale.max())) + 0.5
    weights = np.maximum(1 - np.abs(taps / scale - 0.5), 0)
    edge = weights.sum(axis=1) / (weights * ((taps > 0) & (taps < length))).sum(axis=1)
    mirrored, start, end = step.mirror_xy[rows, axes], start[rows, axes], end[rows, axes]
    for rimmed, at_far_side in (before[rows, axes], mirrored), (after[rows, axes], ~mirrored):
        line = np.where(at_far_side, scaled - 1, 0)
        shown = rimmed & (line >= start) & (line < end)
        gains[rows[shown], axes[shown], (line - start)[shown]] = edge[shown]
    return gains
