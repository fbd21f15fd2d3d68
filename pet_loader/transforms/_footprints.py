"""Where each entry of a target lies in its image, and whether a motion would change that."""

from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import torch

from pet_loader import structures
from pet_loader.structures._container import _is_structure
from pet_loader.transforms._motion import Motion, moved

_INSTANCE_MAPS = "keypoints", "mask", "parsing"  # as `ExtractTargetTensor` gives them
_TOLERANCE = 1.5  # in pixels of the small pictures
_LEAST_CHANGED_PIXELS = 8
_MOST_POINTS = 64


class Footprint(NamedTuple):
    """A copy of the values that say where an entry lies.

    "boxes" are (n, 4), "points" (n, 2) and "maps" (n, H, W). A "window" is an instance's box,
    centre, scale and rotation. A "side" tells whether DensePose entries are mirrored.
    """

    form: Literal["boxes", "points", "maps", "window", "side"]
    values: np.ndarray


def footprints_of(target: object) -> dict[str, Footprint]:
    """Returns the footprint of each entry that has one, by name."""
    if isinstance(target, structures.KeypointsInstance):
        found = _instance_footprints(target)
    else:
        found = {name: _footprint(name, entry) for name, entry in _entries(target).items()}
    return {
        name: footprint for name, footprint in found.items() if footprint and footprint.values.size
    }


def object_counts(target: object) -> dict[str, int]:
    """Returns the length of each entry that has a row per object, by name."""
    in_box_list = isinstance(target, structures.BoxList)
    return {
        name: len(entry)
        for name, entry in _entries(target).items()
        if (_is_structure(entry) and not isinstance(entry, structures.SemanticSegmentation))
        or (in_box_list and name == "labels" and np.ndim(entry) > 0)
    }


def would_move(footprint: Footprint, motion: Motion) -> bool:
    """Tells whether a motion changes an entry. A mirror does not change a central box."""
    if footprint.form == "boxes":
        return _boxes_would_move(footprint.values, motion)
    if footprint.form == "points":
        return _points_would_move(footprint.values, motion)
    if footprint.form == "maps":
        return _maps_would_move(footprint.values, motion)
    is_mirror = bool(np.linalg.det(motion.matrix[:, :2]) < 0)
    return footprint.form == "window" or is_mirror


def _entries(target: object) -> dict[str, Any]:
    if isinstance(target, structures.ImageContainer):
        return {name: entry for name, entry in target.items() if name not in target._extra}
    if isinstance(target, structures.BoxList):
        return {"bbox": target, **target.extra_fields}
    return {"target": target}


def _footprint(name: str, entry: object) -> Footprint | None:
    if isinstance(entry, structures.SegmentationMask):
        entry = entry.instances
    if isinstance(entry, structures.BoxList):
        return Footprint("boxes", _copy(entry.convert("xyxy").bbox))
    if isinstance(entry, structures.Keypoints):
        points = _copy(entry.keypoints).reshape(-1, 3)
        return Footprint("points", points[points[:, 2] > 0, :2])
    if isinstance(entry, structures.PolygonList):
        return Footprint("points", entry._rings.vertices.copy())
    if isinstance(entry, structures.BinaryMaskList):
        return Footprint("maps", _copy(entry[:1].masks))  # all of them could fill the memory
    if isinstance(entry, structures.Parsing | structures.SemanticSegmentation):
        return Footprint("maps", _copy(entry._maps[:1]))
    if isinstance(entry, structures.DenseposeUVs) and any(entry.dp_uvs):
        return Footprint("side", np.array([entry.flip]))
    return _maps(entry) if name in _INSTANCE_MAPS and isinstance(entry, torch.Tensor) else None


def _instance_footprints(target: structures.KeypointsInstance) -> dict[str, Footprint | None]:
    footprints = {"mask": _maps(target.mask), "parsing": _maps(target.parsing)}
    if target.heatmaps is not None:
        footprints["heatmaps"] = _maps(target.heatmaps)
    elif (points := target.keypoints) is not None:
        footprints["keypoints"] = Footprint(
            "points", points.joints[points.joints_vis[:, 0] > 0, :2]
        )
    if target.trans is None:  # after the warp, the window describes the source image
        parts = target.bbox, target.center, target.scale, target.rotation
        footprints["bbox"] = Footprint(
            "window", np.hstack([part for part in parts if part is not None])
        )
    return footprints


def _maps(planes: Any) -> Footprint | None:
    if np.ndim(planes) not in (2, 3) or planes.shape[-1] <= 3:  # those are rows of x, y and v
        return None
    planes = _copy(planes)
    return Footprint("maps", planes[None] if planes.ndim == 2 else planes)


def _copy(values: np.ndarray | torch.Tensor) -> np.ndarray:
    return np.array(values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values)


def _boxes_would_move(boxes: np.ndarray, motion: Motion) -> bool:
    limits = motion.after_hw[::-1] * 2
    if boxes.max() <= 1:  # boxes in 0..1 follow a resize by themselves
        boxes, unmoved = boxes * (motion.before_hw[::-1] * 2), boxes * limits
    else:
        boxes = unmoved = boxes * motion.scale
    corners = motion.forward(boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]])
    after_motion = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    distances = np.abs(np.clip(after_motion, 0, limits) - np.clip(unmoved, 0, limits))
    return bool(distances.max() > _TOLERANCE)


def _points_would_move(points: np.ndarray, motion: Motion) -> bool:
    unmoved = points * motion.scale
    after_motion = motion.forward(unmoved[:_MOST_POINTS])
    # Compare with the nearest point, not the same one: a mirror swaps a symmetric pair.
    to_nearest = np.abs(after_motion[:, None] - unmoved).max(axis=2).min(axis=1)
    return bool(to_nearest.max() > _TOLERANCE)


def _maps_would_move(maps: np.ndarray, motion: Motion) -> bool:
    whole = maps.max(axis=0).astype(np.float32)
    small = cv2.resize(whole, motion.before_hw[::-1])
    if whole.shape == motion.image_hw:
        unmoved = moved(small, np.eye(2, 3), motion.after_hw)
    else:  # maps with a size of their own, such as heatmaps, follow a resize by themselves
        unmoved = cv2.resize(small, motion.after_hw[::-1])
    changed = np.abs(moved(small, motion.matrix, motion.after_hw) - unmoved) > 0.5
    return bool(changed.sum() >= _LEAST_CHANGED_PIXELS)
