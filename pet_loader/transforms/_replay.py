"""Applies one row's planned steps to a structure, with the structure's own methods."""

from typing import Any

import numpy as np

from dali_pipes.target_plan import Op
from pet_loader.structures import ImageContainer
from pet_loader.structures._base import forward


def boxes_of(target: Any) -> Any:
    """Returns a target's `BoxList`, or None."""
    if isinstance(target, ImageContainer):
        return target.get("bbox")
    return target if hasattr(target, "bbox") else None


def replay(target: Any, ops: np.ndarray) -> Any:
    """Returns a target after the steps. A class index has no geometry, and stays."""
    if target is None or np.isscalar(target) or getattr(target, "ndim", None) == 0:
        return target
    for code, *values in ops.astype(np.int64).tolist():
        if hasattr(target, "ndim") or not hasattr(target, "transpose"):
            raise TypeError(
                f"A {type(target).__name__} target cannot follow the image's geometry. Use an "
                "ImageContainer or a BoxList."
            )
        if code == Op.SCALE:
            target = _resized(target, tuple(values[2:4]), to_unit=values[4])
        elif code in (Op.FLIP_X, Op.FLIP_Y):
            target = target.transpose(code - Op.FLIP_X)
            boxes = boxes_of(target)
            if code == Op.FLIP_X and (shift := getattr(boxes, "to_remove", values[1]) - values[1]):
                boxes.bbox[:, :: 2 if boxes.mode == "xyxy" else 4] += shift  # SSD has no to_remove
        elif code == Op.CROP:
            target = forward(target, "_crop_padded", tuple(values[:4]))
    return target


def _resized(target: Any, size: tuple[int, ...], *, to_unit: bool) -> Any:
    resized, before = target.resize(size), boxes_of(target)
    if to_unit and before is not None:
        boxes_of(resized).bbox = before.bbox / before.bbox.new_tensor(tuple(before.size) * 2)
    return resized
