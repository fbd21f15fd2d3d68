"""Turns a pixel plan into the per-sample arguments of the DALI graph, in DALI's (y, x) order."""

import os
from collections.abc import Sequence

import numpy as np

from dali_pipes.plan import GREY_RGB, Color, Jitter, PixelPlan, Warp, Window

Column = np.ndarray | list[np.ndarray]
Columns = dict[str, Column]

_NO_GAIN = np.ones((1, 1, 1), np.float32)


def columns(plan: PixelPlan, encoded: Sequence[bytes] | None = None) -> Columns:
    """Returns the graph's inputs by name. Those of step i start with "i.".

    Args:
        plan: The batch.
        encoded: File contents to decode in place of the plan's paths.
    """
    files = map(os.fsencode, plan.paths) if encoded is None else encoded
    result: Columns = {"files": [np.frombuffer(data, np.uint8) for data in files]}
    for position, step in enumerate(plan.steps):
        if isinstance(step, Window):
            own = _window(step, decodes=position == 0)
        elif isinstance(step, Warp):
            own = _warp(step, decodes=position == 0)
        else:
            own = _jitter(step, bgr=plan.format.bgr)
        result.update({f"{position}.{name}": column for name, column in own.items()})
    if _pads(plan):
        result["padded"] = np.tile(np.array(plan.shape[2:], np.float32), (len(plan.paths), 1))
    return result


def _pads(plan: PixelPlan) -> bool:
    # DALI's fastest normalising kernel does not pad, so ask for padding only if it can be needed.
    last = plan.steps[-1] if plan.steps else None
    unit = max(plan.size_divisible, 1)
    return not isinstance(last, Warp) or any(side % unit for side in last.size_wh)


def _yx(xy: np.ndarray, dtype: type = np.int32) -> np.ndarray:
    return np.ascontiguousarray(xy[:, ::-1], dtype)


def _window(step: Window, *, decodes: bool) -> Columns:
    result: Columns = {}
    shown_start, shown_end = step.visible()
    scale = step.input_wh / step.scaled_wh
    low = np.where(step.mirror_xy, step.scaled_wh - shown_end, shown_start) * scale
    high = np.where(step.mirror_xy, step.scaled_wh - shown_start, shown_end) * scale

    held_start, held_end = np.zeros_like(step.input_wh), step.input_wh
    if decodes and step.fill_rgb is not None:
        margin = np.ceil(np.maximum(scale, 1)) + 1 if step.resizes else 0  # the filter's reach
        held_start = np.maximum(np.floor(low) - margin, 0)
        held_end = np.minimum(np.ceil(high) + margin, step.input_wh)
        result.update(decode_start=_yx(held_start), decode_shape=_yx(held_end - held_start))

    if step.resizes:
        rim = scale > 1
        low, high = low - held_start + rim, high - held_start + rim
        result.update(
            roi_start=_yx(np.where(step.mirror_xy, high, low), np.float32),
            roi_end=_yx(np.where(step.mirror_xy, low, high), np.float32),
            size=_yx(shown_end - shown_start, np.float32),
            shrinks=rim.any(axis=1),
            rim_start=_yx(-rim.astype(np.int32)),
            rim_shape=_yx(held_end - held_start + 2 * rim),
            gain_x=_edge_gains(step, 0, shown_start, shown_end),
            gain_y=_edge_gains(step, 1, shown_start, shown_end),
        )
        result_start = shown_start
    else:
        result_start = np.where(step.mirror_xy, step.input_wh - held_end, held_start)
        if step.mirrors:
            result["mirror_x"] = step.mirror_xy[:, 0].astype(np.int32)
            result["mirror_y"] = step.mirror_xy[:, 1].astype(np.int32)

    if step.fill_rgb is not None:
        result.update(cut_start=_yx(step.origin_xy - result_start), cut_shape=_yx(step.output_wh))
    return result


def _edge_gains(step: Window, axis: int, start: np.ndarray, end: np.ndarray) -> list[np.ndarray]:
    """Returns, for each output line, 1 over the share of its filter that lies on the picture.

    When shrinking, the outermost lines read past the picture. Pillow leaves those taps out, while
    DALI repeats the border, which is up to 25 levels off. A black rim and this gain give Pillow's.
    """
    gains = [_NO_GAIN] * len(start)
    rows = np.flatnonzero(step.input_wh[:, axis] > step.scaled_wh[:, axis])
    if not len(rows):
        return gains
    length, scaled = step.input_wh[rows, axis, None], step.scaled_wh[rows, axis, None]
    scale = length / scaled
    taps = np.arange(-np.ceil(scale.max()), 2 * np.ceil(scale.max())) + 0.5
    weights = np.maximum(1 - np.abs(taps / scale - 0.5), 0)
    edge = weights.sum(axis=1) / (weights * ((taps > 0) & (taps < length))).sum(axis=1)
    for row, size, value in zip(rows.tolist(), scaled[:, 0].tolist(), edge.tolist(), strict=True):
        line = np.ones(size, np.float32)
        line[0] = line[-1] = value
        shown = line[start[row, axis] : end[row, axis]]
        gains[row] = shown.reshape((1, -1, 1) if axis == 0 else (-1, 1, 1))
    return gains


def _warp(step: Warp, *, decodes: bool) -> Columns:
    result: Columns = {}
    linear = np.linalg.inv(step.matrix[:, :, :2])
    shift = -(linear @ step.matrix[:, :, 2:])[:, :, 0]
    if decodes:
        right, bottom = step.size_wh[0] - 1, step.size_wh[1] - 1
        corners = linear @ np.array([[0, right, 0, right], [0, 0, bottom, bottom]])
        corners += shift[:, :, None]
        start = np.clip(np.floor(corners.min(axis=2)) - 1, 0, step.input_wh - 1)
        end = np.clip(np.floor(corners.max(axis=2)) + 3, start + 1, step.input_wh)
        shift = shift - start
        result.update(decode_start=_yx(start), decode_shape=_yx(end - start))
    shift = shift + 0.5 - linear.sum(axis=2) / 2  # DALI's pixel centres lie at +0.5
    result["matrix"] = np.concatenate([linear, shift[:, :, None]], axis=2).astype(np.float32)
    return result


def jitter_slots(enabled: Sequence[Color]) -> list[str]:
    """Returns a fixed sequence of slots in which every order of the enabled steps fits.

    Brightness and saturation are one matrix each. Hue is the costly step, so it comes once.
    """
    matrices = ["matrix"] * len({Color.BRIGHTNESS, Color.SATURATION} & set(enabled))
    side = [*matrices, "contrast", *matrices] if Color.CONTRAST in enabled else matrices
    return [*side, "hue", *side] if Color.HUE in enabled else side


def _jitter(step: Jitter, *, bgr: bool) -> Columns:
    grey = GREY_RGB[::-1] if bgr else GREY_RGB
    rows = np.arange(len(step.order))
    pending = np.pad(step.order, ((0, 0), (0, 1)), constant_values=-1)
    done = np.zeros_like(rows)
    result: Columns = {}
    for position, slot in enumerate(jitter_slots(step.enabled)):
        # Each row's next step takes the first slot of its kind. Other rows get an identity there.
        color = pending[rows, done]
        if slot == "matrix":
            taken = (color == Color.BRIGHTNESS) | (color == Color.SATURATION)
        else:
            taken = color == Color[slot.upper()]
        done += taken
        factor = np.where(taken, step.factors[rows, color], 1).astype(np.float32)[:, None, None]
        if slot == "matrix":
            blend = (color == Color.SATURATION)[:, None, None] * (1 - factor) * grey
            result[f"matrix{position}"] = factor * np.eye(3, dtype=np.float32) + blend
        elif slot == "contrast":
            result[f"contrast{position}"] = factor
            result[f"pivot{position}"] = (1 - factor) * grey
        else:
            # Each channel's own hue in sixths of a turn, moved against the shift. Reversing the
            # channels mirrors the hue circle.
            turn = step.factors[:, Color.HUE, None, None] * (-6 if bgr else 6)
            result["peaks"] = ((np.array([0, 2, 4]) - turn + 3) % 6 - 3).astype(np.float32)
    return result
