"""Carries a `KeypointsInstance` into a one-row recording, and the results back."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pet_loader._cpu.joint_labels import label_joints
from pet_loader._cpu.targets import move_keypoints
from pet_loader._plan.recording import Instances, Recording, Shared
from pet_loader._plan.samples import Samples, Schema
from pet_loader.structures import ImageContainer, KeypointsInstance, _densepose
from pet_loader.transforms._instance_planes import PLANE_TYPES, move_planes_now

# The key in a target of each of the joint labels' results.
LABEL_KEYS = {
    "heatmaps": "keypoints",
    "shares": "keypoints",
    "bins_x": "keypoints_x",
    "bins_y": "keypoints_y",
    "weights": "keypoints_weight",
}


def instance_recording(size_wh: np.ndarray, target: KeypointsInstance, shared: Shared) -> Recording:
    """Returns a recording that starts from the instance's present state."""

    def row(value: Any) -> Any:
        return None if value is None else np.array(value, np.float64)[None]

    points = target.keypoints
    is_paired = points is not None and len(points.flip_inds) == len(points)
    schema = Schema(
        kinds=() if points is None else ("keypoints",), partners=() if is_paired else None
    )
    shared.instances = Instances(
        boxes_xywh=row(target.bbox),
        image_ids=[target.image_id],
        keypoints=None if points is None else points._points()[None],
        center=row(target.center),
        scale=row(target.scale),
        rotation=row(target.rotation),
        pixel_std=target.pixel_std,
    )
    return Recording(replace(Samples.pictures(size_wh), schema=schema), shared)


def updated_instance(target: KeypointsInstance, recording: Recording, planned: Instances) -> Any:
    """Updates the instance in place, and returns it, or its tensors if those are planned."""
    target.size = tuple(recording.size_wh[0].tolist())
    target.rotation = float(planned.rotation[0])
    target.pixel_std = planned.pixel_std
    if planned.center is not None and planned.scale is not None:
        target.center = planned.center[0].astype(np.float32)
        target.scale = planned.scale[0].astype(np.float32)
    if planned.matrix is not None:
        target.trans = planned.matrix[0]
    move_planes_now(target, recording.ops[0], target.size)
    if (points := target.keypoints) is not None:
        partners = np.asarray(points.flip_inds)
        points._store(
            move_keypoints(points._points()[None], np.arange(2), recording.ops, partners)[0]
        )
        if planned.joint_labels is not None:
            labels = label_joints(points._points(), planned.joint_labels)
            target.heatmaps, target.weights = labels.pop("heatmaps", None), labels.pop("weights")
            target._other_labels = labels
    return _extracted(target) if planned.extracted else target


def _extracted(target: KeypointsInstance) -> ImageContainer:
    planes = {name: getattr(target, name) for name in PLANE_TYPES}
    values = {
        "keypoints": target.heatmaps,
        **{LABEL_KEYS[name]: values for name, values in target._other_labels.items()},
        "keypoints_weight": target.weights,
        **{k: v.astype(PLANE_TYPES[k]) for k, v in planes.items() if v is not None},
        "uv": None if target.uv is None else _densepose.padded(target.uv),
        "label": np.asarray(target.labels, np.int64),
        "image_id": target.image_id,
        "center": target.center,
        "scale": target.scale,
        "score": np.float32(target.score),
        "bbox": target.bbox,
        "joints": None if target.keypoints is None else target.keypoints._points(),
    }
    container = ImageContainer(target.size)
    for key, value in values.items():
        if value is not None:
            container[key] = value if isinstance(value, str) else torch.as_tensor(value)
    return container
