"""Finds annotations that load without an error, but are unlikely to be what was meant."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.cli._advice import Kind
from pet_loader.cli._report import Report
from pet_loader.datasets._index import Index
from pet_loader.datasets._json import read_json, summary, unpack_ids
from pet_loader.tracking._boxes import xyxy2xywh
from pet_loader.tracking._filter import rejects
from pet_loader.tracking._table import Table

_IN_PIXELS = "Check that boxes are x, y, w, h in pixels"
_OUTSIDE = Kind("box-outside", "", f"{_IN_PIXELS}, not two corners, and are of these images.")
_REJECTED = Kind("sequence-rejected", "", f"{_IN_PIXELS}, not 0 to 1, or widen the filter.")
_UNPAIRED = Kind("unpaired-keypoints", "", "Make the side a word of its own, as in left_wrist.")

_FAR = 0.1  # of an image's width or height
_MANY = 0.1  # of a file's boxes
_SIDE = re.compile(r"left|right|^[lr]|[lr]$")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def doubt_boxes(report: Report, where: str, index: Index) -> None:
    """Warns if many of a COCO file's boxes reach far outside their images."""
    sizes, boxes = index.sizes_wh[_ragged.owners(index.object_starts)], index.boxes_xywh
    beyond = np.maximum(-boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - sizes)
    far = (beyond > _FAR * sizes).any(axis=1) & sizes.all(axis=1)
    if far.sum() > _MANY * len(far):
        problem = f"In {far.mean():.0%} of the annotations, the box reaches far outside its image"
        message = summary(problem, unpack_ids(index.ann_ids[far]))
        report.add(where, "warning", f"{message}.", _OUTSIDE)


def doubt_keypoint_names(report: Report, where: str, index: Index) -> None:
    """Warns of names that differ only in their side, but which a flip does not exchange."""
    if index.partners is None:  # then flipping is an error
        return
    unpaired: list[str] = []
    for category in read_json(index.path).get("categories") or ():
        if isinstance(names := category.get("keypoints"), list):
            alone = [str(name) for i, name in enumerate(names) if index.partners[i] == i]
            unpaired += _sided(alone)
    if unpaired:
        problem = "Keypoints look sided but have no partner, so a flip leaves their sides wrong"
        message = summary(problem, list(dict.fromkeys(unpaired)))
        report.add(where, "warning", f"{message}.", _UNPAIRED)


def _sided(names: Sequence[str]) -> list[str]:
    """Returns the names that become another of them when their side is changed."""
    known = set(map(str.lower, names))

    def mirrored(name: str) -> set[str]:
        sides = _SIDE.finditer(name)
        return {name[: own.start()] + _OTHER_SIDE[own[0]] + name[own.end() :] for own in sides}

    return [name for name in names if mirrored(name.lower()) & known]


def doubt_sequences(
    report: Report, where: str, table: Table, limits: Mapping[str, Any] | None
) -> None:
    """Warns of videos whose boxes miss their frames, or none of which is within the `limits`."""
    outside, rejected = [], []
    for item, folder in enumerate(table.folders):
        sizes = table.sizes_wh[slice(*table.frame_starts[item : item + 2])]
        boxes = xyxy2xywh(table.boxes[slice(*table.box_starts[item : item + 2])])
        if len(sizes) < 2 or len(sizes) != len(boxes) or not sizes.all():
            continue  # a still image, or a fault that is an error
        corner, sides = boxes[:, :2], boxes[:, 2:]
        inside = np.maximum(np.minimum(corner + sides, sizes) - np.maximum(corner, 0), 0)
        present = (sides > 0).all(axis=1)
        missing = present & (2 * inside.prod(axis=1) < sides.prod(axis=1))
        if 2 * missing.sum() > present.sum():
            outside.append(folder)
        if limits is not None and rejects(sizes, boxes, limits).all():
            rejected.append(folder)
    for kind, problem, folders in (
        (_OUTSIDE, "Most boxes of these sequences lie mostly outside their frames", outside),
        (_REJECTED, "The filter rejects every box of these sequences", rejected),
    ):
        if folders:
            report.add(where, "warning", f"{summary(problem, folders)}.", kind)
