"""Moves an instance's mask, parsing and DensePose annotations, in direct calls and loaders."""

from typing import Any

import cv2
import numpy as np

from dali_pipes.layers import Sampled
from dali_pipes.target_plan import Op
from pet_loader._cpu.layers import draw_layer
from pet_loader._plan.layers import warped
from pet_loader.errors import ConfigError
from pet_loader.structures import KeypointsInstance, _densepose
from pet_loader.structures._label_maps import mirror_table

PLANE_TYPES = {"mask": np.float32, "parsing": np.int64, "uv_mask": np.int64}


def move_planes(instance: KeypointsInstance, ops: np.ndarray, size_wh: Any) -> dict[str, Sampled]:
    """Applies a row's flips in place, and returns the layers of its warp, if it has one.

    Args:
        instance: The object.
        ops: Its steps, of which only the last may be a warp.
        size_wh: The size after them.
    """
    for code, *values in ops.tolist():
        if code == Op.FLIP_X:
            _mirror(instance, values[0])
        elif code == Op.AFFINE:
            matrix = np.reshape(values, (2, 3))
            _place_densepose(instance)
            if instance.uv is not None:
                instance.uv[:2] = matrix[:, :2] @ instance.uv[:2] + matrix[:, 2:]
            planes = {name: getattr(instance, name) for name in PLANE_TYPES}
            return {k: warped(v, matrix, size_wh) for k, v in planes.items() if v is not None}
    return {}


def move_planes_now(instance: KeypointsInstance, ops: np.ndarray, size_wh: Any) -> None:
    """Applies a row's steps in place."""
    for name, layer in move_planes(instance, ops, size_wh).items():
        setattr(instance, name, np.empty(size_wh[::-1], np.uint8))
        draw_layer(layer, getattr(instance, name))


def _mirror(instance: KeypointsInstance, width: float) -> None:
    if instance.mask is not None:
        instance.mask = cv2.flip(instance.mask, 1)
    if instance.parsing is not None:
        instance.parsing = cv2.LUT(cv2.flip(instance.parsing, 1), mirror_table(instance.flip_map))
    if instance.uv is not None and instance.uv_mask is not None:
        if instance._uv_box is None:
            raise ConfigError("With DensePose annotations, Flip must come before Affine.")
        flipped = _densepose.mirrored(instance.uv, instance.uv_mask, instance.uv_root)
        instance.uv, instance.uv_mask = flipped
        instance._uv_box[0] = width - instance._uv_box[0] - instance._uv_box[2]


def _place_densepose(instance: KeypointsInstance) -> None:
    """Moves the points and the part mask from the box's frame to the image's."""
    box, instance._uv_box = instance._uv_box, None
    if instance.uv is None or instance.uv_mask is None or box is None:
        return
    instance.uv[:2] = box[:2, None] + instance.uv[:2] / 255 * box[2:, None]
    left, top, width, height = box.astype(int).tolist()
    image = np.zeros(instance.image_size[::-1], np.uint8)
    region = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if region.size:
        parts = cv2.resize(instance.uv_mask, (width, height), interpolation=cv2.INTER_NEAREST)
        region[...] = parts[max(-top, 0) :, max(-left, 0) :][: len(region), : region.shape[1]]
    instance.uv_mask = image
