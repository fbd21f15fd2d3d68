"""Carries the target of a direct call into `Samples`, and the results back."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pet_loader import structures as s
from pet_loader._plan.pasting import settle
from pet_loader._plan.recording import Recording
from pet_loader._plan.samples import Samples, Schema, objects_array
from pet_loader._plan.structures import image_target
from pet_loader.structures import _densepose
from pet_loader.structures._rings import Rings
from pet_loader.transforms._replay import boxes_of, replay

_STRUCTURES: dict[str, type] = {
    "label": s.Label,
    "bbox": s.BoxList,
    "mask": s.SegmentationMask,
    "keypoints": s.Keypoints,
    "parsing": s.Parsing,
    "semseg": s.SemanticSegmentation,
    "uv": s.DenseposeUVs,
}
_KINDS_OF_FIELDS = {"masks": "mask", "semsegs": "semseg"}  # of a BoxList


class HeldTarget:
    """A target of any form that the caller holds, and `samples`: what a scene can know of it."""

    def __init__(self, target: Any, size_wh: np.ndarray):
        self._target, entries = target, _entries_of(target)
        self._known = {
            kind: entry
            for kind, entry in entries.items()
            if isinstance(entry, _STRUCTURES.get(kind, ())) and (kind != "uv" or "bbox" in entries)
        }
        unknown = {name: entry for name, entry in entries.items() if name not in self._known}
        plain = tuple(
            name for name, entry in unknown.items() if _has_no_geometry(entry, entry is target)
        )
        options: dict[str, Any] = {"partners": ()}
        fields = _object_fields(target, self._known, options)
        for kind, entry in self._known.items():
            fields |= _fields_of(kind, entry, options)
        schema = Schema(
            kinds=tuple(entries),
            plain_fields=plain,
            users_structures=tuple(name for name in unknown if name not in plain),
            **options,
        )
        self.samples = replace(Samples.pictures(size_wh), schema=schema, **fields)

    def after(self, recording: Recording) -> Any:
        """Returns the target, in the form that it had, after what is recorded."""
        if recording.has_moved_targets:
            settle(recording, np.array([True]), recording.size_wh)
            target = self._with_entries(image_target(recording.targets, 0, tuple(self._known)))
        else:
            target = replay(self._target, recording.ops[0])
        if recording.targets.labels is not self.samples.labels:
            _set_labels(target, recording.targets.labels)
        return target if recording.kept.all() else target[torch.from_numpy(recording.kept)]

    def _with_entries(self, moved: s.ImageContainer) -> Any:
        target = self._target
        if isinstance(target, s.ImageContainer):
            target = target._with(size=moved.size)
            for kind, entry in moved.items():
                target[kind] = entry
            return target
        if not isinstance(target, s.BoxList):
            return next((entry for _, entry in moved.items()), target)
        boxes = moved["bbox"].convert(target.mode)
        for name in target.fields():
            kind = _KINDS_OF_FIELDS.get(name, name)
            boxes.add_field(name, moved.get(kind, target.get_field(name)))
        return boxes


def _entries_of(target: Any) -> dict[str, Any]:
    """Returns all that goes with the picture, by the name of its kind where it has one."""
    if target is None:
        return {}
    if isinstance(target, s.ImageContainer):
        return {name: entry for name, entry in target.items() if name not in target._extra}
    if boxes_of(target) is not None:
        fields = {_KINDS_OF_FIELDS.get(n, n): target.get_field(n) for n in target.fields()}
        return {"bbox": target, **fields}
    if np.isscalar(target) or getattr(target, "ndim", None) == 0:
        return {"label": target}
    kinds = (kind for kind, structure in _STRUCTURES.items() if isinstance(target, structure))
    return {next(kinds, type(target).__name__): target}


def _has_no_geometry(entry: Any, is_whole_target: bool) -> bool:
    """Tells whether an entry is one plain value, or one per object. More may be coordinates."""
    if isinstance(entry, torch.Tensor | np.ndarray):
        return entry.ndim <= (0 if is_whole_target else 1)
    values = entry if isinstance(entry, list | tuple) and not is_whole_target else [entry]
    return all(value is None or np.isscalar(value) for value in values)


def _object_fields(target: Any, known: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Returns the objects' number, labels and boxes, which may be a model's own `BoxList`."""
    boxes, labels, fields = boxes_of(target), _labels_of(target), {}
    count = max((len(entry) for kind, entry in known.items() if kind != "semseg"), default=0)
    if boxes is not None:
        count, options["to_remove"] = len(boxes), getattr(boxes, "to_remove", 0)
        fields["boxes"] = boxes.convert("xyxy").bbox.detach().cpu().numpy()
    fields["labels"] = np.full(count, -1) if labels is None else labels.cpu().numpy()
    return fields | {"object_starts": np.array([0, count])}


def _fields_of(kind: str, entry: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Returns an entry as fields of `Samples`, and adds its options to those of the schema."""
    objects = range(len(entry))
    if kind == "keypoints":
        is_paired = entry.flip_inds is not None and len(entry.flip_inds) == entry.keypoints.shape[1]
        unpaired = None if len(entry) else ()
        options["partners"] = tuple(map(int, entry.flip_inds)) if is_paired else unpaired
        options.setdefault("to_remove", entry.to_remove)
        return {"keypoints": entry.keypoints.detach().cpu().numpy()}
    if kind == "mask":
        masks, is_dense = entry.instances, entry.mode == "mask"
        loads = [partial(_plane, masks, "masks", i) if is_dense else None for i in objects]
        rings = Rings.from_lists([] for _ in objects) if is_dense else masks._rings
        return {"rings": rings, "bitmaps": objects_array(loads), "dense": np.array([is_dense])}
    if kind in ("parsing", "semseg"):
        options[f"{kind}_flip_map"] = entry.flip_map
        if kind == "semseg":
            options["ignore_label"] = entry.ignore_label
        return {kind: objects_array([partial(_plane, entry, kind, i) for i in objects])}
    if kind == "uv":
        options["uv_root"] = entry.uv_root
        return {"uv": objects_array([partial(_densepose_entry, entry, i) for i in objects])}
    return {}


def _plane(structure: Any, attribute: str, position: int, files: object) -> np.ndarray:
    return np.ascontiguousarray(getattr(structure[position], attribute)[0].cpu().numpy())


def _densepose_entry(uvs: s.DenseposeUVs, position: int, files: object) -> _densepose.Entry:
    entry = uvs.dp_uvs[position]
    return _densepose.mirrored_entry(entry, uvs.uv_root) if uvs.flip else entry


def _labels_of(target: Any) -> torch.Tensor | None:
    labels = None
    if isinstance(target, s.ImageContainer):
        labels = getattr(target.get("label"), "tensor", None)
    elif boxes_of(target) is not None and target.has_field("labels"):
        labels = target.get_field("labels")
    return labels if isinstance(labels, torch.Tensor) else None


def _set_labels(target: Any, values: np.ndarray) -> None:
    if (labels := _labels_of(target)) is None:
        return
    if isinstance(target, s.ImageContainer):
        target["label"] = target["label"]._with(tensor=labels.new_tensor(values))
    else:
        target.add_field("labels", labels.new_tensor(values))
