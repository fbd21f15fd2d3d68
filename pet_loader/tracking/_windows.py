"""The geometry of template and search crops, for many pairs at once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dali_pipes.steps import Warp
from pet_loader._base.draws import Draws
from pet_loader.errors import AnnotationError
from pet_loader.tracking._boxes import cxywh2xyxy, xyxy2cxywh

# Given the pairs that try again and six ranges, returns their (len(rows), 6) uniform numbers.
Uniform = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_ATTEMPTS = 50
_UNAUGMENTED = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
_LEAST_STEP = 1e-9  # a window of one pixel would make the matrix singular


@dataclass(frozen=True)
class Windows:
    """The square windows of n pairs. The second axis has the template, then the search crop."""

    centres_xy: np.ndarray  # (n, 2, 2), in the frames
    sides: np.ndarray  # (n, 2), in the frames' pixels
    boxes: np.ndarray  # (n, 2, 4) float32, xyxy in the crops


def uniform_from(draws: Draws) -> Uniform:
    """Returns the attempts of samples with these streams."""
    return lambda rows, low, high: draws.next_slot().where(rows).branch(6).uniform(low, high)


def draw_windows(
    boxes: np.ndarray, config: Mapping[str, Any], uniform: Uniform, name: Callable[[int, int], str]
) -> Windows:
    """Returns each pair's first attempt that keeps both boxes inside their crops.

    Args:
        boxes: (n, 2, 4) xyxy boxes in the frames.
        config: The seven keys of `RandomCropTransformer`.
        uniform: Draws the attempts.
        name: Names a side of a pair, for the error about a box without a size.
    """
    targets = xyxy2cxywh(boxes).astype(np.float64)
    sizes = targets[..., 2:]
    areas = (sizes + config["context_amount"] * sizes.sum(axis=2, keepdims=True)).prod(axis=2)
    if sizeless := np.argwhere(~(areas > 0)).tolist():
        row, side = sizeless[0]
        raise AnnotationError(
            f"The box {boxes[row, side].tolist()} of {name(row, side)} has no size, so nothing "
            "can be cropped around it. TrackPairFilter keeps such frames out."
        )
    spans, crops = np.sqrt(areas), np.array([config["z_size"], config["x_size"]])
    # An attempt is six numbers: the search crop's zoom, the log of the template's zoom, and the
    # x and y shifts of the search crop and then of the template.
    zoom, shift = 1 + config["max_scale"], config["max_shift"]
    high = np.array([zoom, math.log1p(config["max_scale_temp"]), shift, shift, 0, 0], np.float64)
    high[4:] = config["max_shift_temp"]
    low = np.append(1 / zoom, -high[1:])

    numbers, rows = np.tile(_UNAUGMENTED, (len(boxes), 1)), np.arange(len(boxes))
    for _ in range(_ATTEMPTS):
        tried = uniform(rows, low, high)
        in_crops = _windows_of(targets[rows], spans[rows], crops, tried).boxes
        fits = ((in_crops >= 0) & (in_crops <= crops[:, None] - 1)).all(axis=(1, 2))
        numbers[rows[fits]] = tried[fits]
        rows = rows[~fits]
        if not len(rows):
            break
    return _windows_of(targets, spans, crops, numbers)


def warp_of(centres_xy: np.ndarray, sides: np.ndarray, size: int, input_wh: np.ndarray) -> Warp:
    """Returns the step that cuts n windows. Their outermost pixel centres meet the crop's."""
    steps = (sides - 1) / (size - 1)
    scales = 1 / np.where(np.abs(steps) < _LEAST_STEP, _LEAST_STEP, steps)
    matrix = np.zeros((len(sides), 2, 3))
    matrix[:, 0, 0] = matrix[:, 1, 1] = scales
    matrix[:, :, 2] = (size - 1) / 2 - centres_xy * scales[:, None]
    return Warp.onto((size, size), input_wh, matrix, mean_fill=True)


def _windows_of(
    targets: np.ndarray, spans: np.ndarray, crops: np.ndarray, numbers: np.ndarray
) -> Windows:
    zooms = np.stack([np.exp(numbers[:, 1]), numbers[:, 0]], axis=1)
    scales = (crops[0] / (spans * zooms))[..., None]  # the template's size sets both scales
    sides = crops[:, None] / scales
    shifts = numbers[:, [[4, 5], [2, 3]]] * sides / 2
    centres = (crops[:, None] - 1) / 2 + shifts * scales
    boxes = cxywh2xyxy(np.concatenate([centres, targets[..., 2:] * scales], axis=2))
    return Windows(targets[..., :2] - shifts, sides[..., 0], boxes)
