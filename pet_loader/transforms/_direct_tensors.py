"""Carries a dict of `tv_tensors` in a direct call into `Samples`, and the results back."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pet_loader._plan.pasting import settle
from pet_loader._plan.recording import Overlay, Recording
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.tv_targets import host_target, with_masks
from pet_loader.errors import ConfigError

_TYPES = {"boxes": "BoundingBoxes", "masks": "Mask", "keypoints": "KeyPoints"}
_COCO_LISTS = "area", "iscrowd", "bbox", "segmentation", "category_id"  # an entry for each object


def is_tv_tensor(value: object, name: str = "TVTensor") -> bool:
    """Tells whether a value is of a class of `tv_tensors`, without importing torchvision."""
    return isinstance(value, getattr(sys.modules.get("torchvision.tv_tensors"), name, ()))


def holds_tv_tensors(target: object) -> bool:
    """Tells whether a target is torchvision's: a dict with boxes, or with nothing but an id."""
    if not isinstance(target, Mapping):
        return False
    return is_tv_tensor(target.get("boxes"), "BoundingBoxes") or target.keys() == {"image_id"}


class HeldTensors:
    """A target with "boxes", and perhaps "labels", "masks", "keypoints" and "visibility"."""

    def __init__(self, target: Mapping[str, Any], size_wh: np.ndarray, partners: Any):
        for key, value in target.items():
            if is_tv_tensor(value) and not is_tv_tensor(value, _TYPES.get(key, "")):
                raise ConfigError(f"A transform moves only {', '.join(_TYPES)}, and not {key!r}.")
        self._target, count = target, len(target.get("boxes", ()))
        kinds, fields = ["label", "bbox"], {"boxes": np.empty((0, 4), np.float32)}
        if "boxes" in target:
            boxes = _in_format(target["boxes"], "XYXY")
            fields["boxes"] = boxes.numpy().astype(np.float32)
            fields["whole"] = np.array([not boxes.is_floating_point()])
        if "keypoints" in target:
            xy = target["keypoints"].numpy()
            flags = np.asarray(target.get("visibility", np.ones(xy.shape[:2])))
            fields["keypoints"] = np.dstack([xy, flags]).astype(np.float32)
        kinds += [
            kind
            for key, kind in {"masks": "mask", "keypoints": "keypoints"}.items()
            if key in target
        ]
        self.samples = replace(
            Samples.pictures(size_wh),
            schema=Schema(kinds=tuple(kinds), partners=partners, tv_tensors=True),
            object_starts=np.array([0, count]),
            labels=np.array(np.asarray(target.get("labels", np.zeros(count))), np.int64),
            **fields,  # type: ignore[arg-type]
        )
        if "masks" in target:
            planes = target["masks"].to(torch.uint8).numpy()
            self.samples = with_masks(self.samples, [partial(_given, plane) for plane in planes])

    def after(self, recording: Recording) -> dict[str, Any]:
        """Returns the target after what is recorded, with the types that it had."""
        settle(recording, np.array([True]), recording.size_wh)
        moved = host_target(recording.targets.keep(recording.kept), 0)
        if "boxes" not in self._target:
            return {**self._target, **(moved if len(moved["boxes"]) else {})}
        moved["boxes"] = _in_format(moved["boxes"], self._target["boxes"].format)
        after = {
            key: moved[key].to(torch.as_tensor(value).dtype) if key in moved else value
            for key, value in self._target.items()
        }
        listed = [key for key in _COCO_LISTS if key in after]
        return after | {key: _kept_entries(key, after[key], recording) for key in listed}


def _kept_entries(key: str, values: Any, recording: Recording) -> Any:
    """Returns the entries of the objects that remain, if there was one for each."""
    has_entries = isinstance(values, list) or getattr(values, "ndim", 0) > 0
    if not has_entries or len(values) != len(recording.sources.labels):
        return values
    if any(isinstance(step, Overlay) for step in recording.steps):
        raise ConfigError(f"Pasted objects have no {key!r}, so add that after the paste.")
    kept = np.flatnonzero(recording.kept).tolist()
    return [values[i] for i in kept] if isinstance(values, list) else values[kept]


def _in_format(boxes: Any, box_format: Any) -> Any:
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    return convert_bounding_box_format(boxes, new_format=box_format)


def _given(plane: np.ndarray, files: object) -> np.ndarray:
    return np.ascontiguousarray(plane)
