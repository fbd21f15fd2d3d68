"""The fields that exporters add to a COCO annotation, and that change what the object means."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

import numpy as np

from pet_loader._io.findings import Note
from pet_loader.datasets._objects import Annotation, ExportedAnnotation, Objects
from pet_loader.datasets._parse_keypoints import has_keypoints
from pet_loader.datasets._parse_masks import has_segmentation

IGNORE, ROTATION = "ignore", "attributes.rotation"

_TURNED = "the box is turned"
_NOT_TO_LEARN = "the object is not to be learnt"
_GROUP = "the object is a group"
_PICTURED = "the object is only a picture or a model of its class"
# What each field suggests when it is set.
MEANINGS = {
    IGNORE: _NOT_TO_LEARN,
    ROTATION: _TURNED,
    "rotation": _TURNED,
    "angle": _TURNED,
    "bbox_mode": "the box is not x, y, w, h in pixels",
    "isfake": _PICTURED,
    "isreflected": "the object is a reflection",
    "uncertain": _NOT_TO_LEARN,
    "is_crowd": _GROUP,
    "IsGroupOf": _GROUP,
    "IsDepiction": _PICTURED,
    "attributes.ignore": _NOT_TO_LEARN,
    "attributes.outside": "the object has left the picture",
    "attributes.iscrowd": _GROUP,
    "attributes.is_crowd": _GROUP,
}
_KEYS = tuple(dict.fromkeys(field.partition(".")[0] for field in MEANINGS))
_ALL_ABSENT = (None,) * len(_KEYS)
_NO = "", "0", "0.0", "false", "no", "none"
_XYWH = "1", "xywh", "xywh_abs", "boxmode.xywh_abs"  # detectron2's names


class Fields:
    """Honours the fields whose meaning is certain, and notes the others.

    Args:
        skipped: The fields to pass over.
    """

    def __init__(self, skipped: Collection[str]):
        self.honoured: set[str] = set()
        self._read = [field for field in MEANINGS if field not in skipped]
        self._unused: dict[str, list[int]] = defaultdict(list)

    def read(self, objects: Objects) -> tuple[np.ndarray, np.ndarray]:
        """Returns which objects are to be ignored, and by how many degrees each box is turned."""
        records = objects.records
        ignored, degrees = np.zeros(len(records), bool), np.zeros(len(records))
        if not records or not isinstance(records[0], ExportedAnnotation):
            return ignored, degrees
        rows = list(map(attrgetter(*_KEYS), records))
        if rows.count(_ALL_ABSENT) == len(records):
            return ignored, degrees
        columns = dict(zip(_KEYS, zip(*rows, strict=True), strict=True))
        for field in self._read:
            for i, value in _set_values(field, columns):
                if field == IGNORE:
                    ignored[i] = True
                elif field == ROTATION and _is_angle(value) and _is_only_a_box(records[i]):
                    degrees[i] = float(value)
                else:
                    self._unused[field].append(int(objects.positions[i]))
                    continue
                self.honoured.add(field)
        return ignored, degrees

    def notes(self, name: Callable[[int], str]) -> list[Note]:
        """Returns a note for each field that is set but not used."""
        return [
            Note.about(
                "unused-field",
                f"'{field}' suggests that {MEANINGS[field]}, but it is not used",
                positions,
                name,
            )
            for field, positions in self._unused.items()
        ]


def _set_values(field: str, columns: dict[str, Any]) -> list[tuple[int, Any]]:
    """Returns the position and the value of each record in which a field is not at its default."""
    key, _, inner = field.partition(".")
    values = columns[key]
    if inner:
        values = [value.get(inner) if type(value) is dict else None for value in values]
    if field == "bbox_mode":
        given = [(i, value) for i, value in enumerate(values) if value is not None]
        return [(i, value) for i, value in given if str(value).lower() not in _XYWH]
    return [(i, value) for i, value in enumerate(values) if value and str(value).lower() not in _NO]


def _is_only_a_box(record: Annotation) -> bool:
    """Tells whether there is no mask or keypoint, which may be from before or after the turn."""
    return not (has_segmentation(record) or has_keypoints(record))


def _is_angle(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False
