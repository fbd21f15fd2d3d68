"""Rejects targets that are too small, too large or too thin."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pet_loader._base.checks import choice, number
from pet_loader.tracking._boxes import xyxy2xywh
from pet_loader.tracking._component import TRACK_FILTERS, Component

TARGET_TYPE = choice("bbox", "mask")

_EPSILON = 1e-6


def _limit(value: Any) -> float:
    return math.inf if value in (math.inf, "inf") else number(0)(value)


@TRACK_FILTERS.register
class TrackPairFilter(Component):
    """Called on `{"image": HWC array, "anno": xyxy box or mask}`, returns True to reject it."""

    default_hyper_params: ClassVar = {
        "max_area_rate": 0.6,
        "min_area_rate": 0.001,
        "max_ratio": 10,
        "target_type": "bbox",
    }
    _checks: ClassVar = {
        "max_area_rate": _limit,
        "min_area_rate": number(0),
        "max_ratio": _limit,
        "target_type": TARGET_TYPE,
    }

    def __call__(self, data: Mapping[str, Any] | None) -> bool:
        if data is None:
            return True
        rect: ArrayLike
        if self._hyper_params["target_type"] == "bbox":
            rect = xyxy2xywh(data["anno"])
        else:
            rect = cv2.boundingRect((np.asarray(data["anno"]) != 0).astype(np.uint8))
        return filter_unreasonable_training_boxes(data["image"], rect, self._hyper_params)


def filter_unreasonable_training_boxes(
    im: np.ndarray, bbox: ArrayLike, config: Mapping[str, Any]
) -> bool:
    """Returns True to reject an xywh box. Only the size of `im` is used."""
    return bool(rejects(np.array(im.shape[1::-1]), np.asarray(bbox), config))


def rejects(sizes_wh: np.ndarray, boxes_xywh: np.ndarray, limits: Mapping[str, Any]) -> np.ndarray:
    """Returns which of (..., 4) boxes to reject, in images of (..., 2) sizes."""
    return np.logical_or.reduce(list(faults_of(sizes_wh, boxes_xywh, limits).values()))


def faults_of(
    sizes_wh: np.ndarray, boxes_xywh: np.ndarray, limits: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Returns which boxes fail each of the filter's tests."""
    width, height = np.moveaxis(np.maximum(boxes_xywh[..., 2:], 0, dtype=np.float64), -1, 0)
    rate = width * height / sizes_wh.prod(axis=-1, dtype=np.float64)
    ratio = height / (width + _EPSILON)
    return {
        "absent": ~(rate > 0),  # NaN too
        "small": rate <= limits["min_area_rate"],
        "large": rate >= limits["max_area_rate"],
        "thin": np.maximum(ratio, 1 / np.maximum(ratio, _EPSILON)) >= limits["max_ratio"],
    }
