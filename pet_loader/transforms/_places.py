"""The entries of a target that have to follow the pixels, each on its own."""

from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import torch

from pet_loader import structures as s
from pet_loader.structures._container import _is_structure
from pet_loader.transforms._motion import Motion, moved

_INSTANCE_MAPS = "keypoints", "mask", "parsing"  # as `ExtractTargetTensor` gives them
_TOLERANCE = 1.5  # in pixels of the small pictures
_LEAST_CHANGED_PIXELS = 8
_MOST_POINTS = 64


class Place(NamedTuple):
    """A copy of what says where an entry lies.

    "boxes" are (n, 4), "points" (n, 2) and "maps" (n, H, W). A "window" is an instance's box,
    centre, scale and rotation. A "side" tells whether DensePose entries are mirrored.
    """

    form: Literal["boxes", "points", "maps", "window", "side"]
    values: np.ndarray


def places_of(target: Any) -> dict[str, Place]:
    """Returns the place of each entry that has one, by name."""
    if isinstance(target, s.KeypointsInstance):
        found = _instance_places(target)
    else:
        found = {name: _place(name, entry) for name, entry in _entries(target).items()}
    return {name: place for name, place in found.items() if place and place.values.size}


def object_counts(target: Any) -> dict[str, int]:
    """Returns the length of each entry that has a row per object, by name."""
    in_box_list = isinstance(target, s.BoxList)
    return {
        name: len(entry)
        for name, entry in _entries(target).items()
        if (_is_structure(entry) and not isinstance(entry, s.SemanticSegmentation))
        or (in_box_list and name == "labels" and np.ndim(entry) > 0)
    }


def would_move(place: Place, motion: Motion) -> bool:
    """Tells whether a motion changes an entry. A mirror does not change a central box."""
    if place.form == "boxes":
        return _boxes_would_move(place.values, motion)
    if place.form == "points":
        return _points_would_move(place.values, motion)
    if place.form == "maps":
        return _maps_would_move(place.values, motion)
    return place.form == "window" or bool(np.linalg.det(motion.matrix[:, :2]) < 0)


def _entries(target: Any) -> dict[str, Any]:
    if isinstance(target, s.ImageContainer):
        return {name: entry for name, entry in target.items() if name not in target._extra}
    if isinstance(target, s.BoxList):
        return {"bbox": target, **target.extra_fields}
    return {"target": target}


def _place(name: str, entry: Any) -> Place | None:
    if isinstance(entry, s.SegmentationMask):
        entry = entry.instances
    if isinstance(entry, s.BoxList):
        return Place("boxes", _copy(entry.convert("xyxy").bbox))
    if isinstance(entry, s.Keypoints):
        points = _copy(entry.keypoints).reshape(-1, 3)
        return Place("points", points[points[:, 2] > 0, :2])
    if isinstance(entry, s.PolygonList):
        return Place("points", entry._rings.vertices.copy())
    if isinstance(entry, s.BinaryMaskList):
        return Place("maps", _copy(entry[:1].masks))  # all of them could fill the memory
    if isinstance(entry, s.Parsing | s.SemanticSegmentation):
        return Place("maps", _copy(entry._maps[:1]))
    if isinstance(entry, s.DenseposeUVs) and any(entry.dp_uvs):
        return Place("side", np.array([entry.flip]))
    return _maps(entry) if name in _INSTANCE_MAPS and isinstance(entry, torch.Tensor) else None


def _instance_places(target: s.KeypointsInstance) -> dict[str, Place | None]:
    places = {"mask": _maps(target.mask), "parsing": _maps(target.parsing)}
    if target.heatmaps is not None:
        places["heatmaps"] = _maps(target.heatmaps)
    elif (points := target.keypoints) is not None:
        places["keypoints"] = Place("points", points.joints[points.joints_vis[:, 0] > 0, :2])
    if target.trans is None:  # after the warp, the window describes the source image
        parts = target.bbox, target.center, target.scale, target.rotation
        places["bbox"] = Place("window", np.hstack([part for part in parts if part is not None]))
    return places


def _maps(planes: Any) -> Place | None:
    if np.ndim(planes) not in (2, 3) or planes.shape[-1] <= 3:  # those are rows of x, y and v
        return None
    planes = _copy(planes)
    return Place("maps", planes[None] if planes.ndim == 2 else planes)


def _copy(values: Any) -> np.ndarray:
    return np.array(values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values)


def _boxes_would_move(boxes: np.ndarray, motion: Motion) -> bool:
    limits = motion.after_hw[::-1] * 2
    if boxes.max() <= 1:  # boxes in 0..1 follow a resize by themselves
        boxes, kept = boxes * (motion.before_hw[::-1] * 2), boxes * limits
    else:
        boxes = kept = boxes * motion.scale
    corners = motion.forward(boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]])
    due = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return bool(np.abs(np.clip(due, 0, limits) - np.clip(kept, 0, limits)).max() > _TOLERANCE)


def _points_would_move(points: np.ndarray, motion: Motion) -> bool:
    kept = points * motion.scale
    due = motion.forward(kept[:_MOST_POINTS])
    to_nearest = np.abs(due[:, None] - kept).max(axis=2).min(axis=1)  # symmetric ones swap
    return bool(to_nearest.max() > _TOLERANCE)


def _maps_would_move(maps: np.ndarray, motion: Motion) -> bool:
    whole = maps.max(axis=0).astype(np.float32)
    small = cv2.resize(whole, motion.before_hw[::-1])
    if whole.shape == motion.image_hw:
        kept = moved(small, np.eye(2, 3), motion.after_hw)
    else:  # maps with a size of their own, such as heatmaps, follow a resize by themselves
        kept = cv2.resize(small, motion.after_hw[::-1])
    changed = np.abs(moved(small, motion.matrix, motion.after_hw) - kept) > 0.5
    return bool(changed.sum() >= _LEAST_CHANGED_PIXELS)
