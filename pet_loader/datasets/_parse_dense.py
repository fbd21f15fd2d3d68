"""The parsing and DensePose keys of COCO annotations, kept as each object's JSON text."""

import json
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._json import rows_of
from pet_loader.datasets._objects import Annotation, Arrays, Objects
from pet_loader.datasets._parse_masks import checked_rle
from pet_loader.errors import AnnotationError
from pet_loader.structures._densepose import MAX_POINTS, SIDE

_POINT_KEYS = "dp_x", "dp_y", "dp_I", "dp_U", "dp_V"
_PARTS = 14
_IF_NONE = {
    "parsing": "parsing is wanted, but no annotation has a parsing_id",
    "uv": "DensePose is wanted, but no annotation has dp_masks",
}


def parse_parsing(objects: Objects) -> Arrays:
    """Returns each object's `parsing_id`, or else the name of its own file."""
    values = {
        i: record.parsing if record.parsing_id is None else record.parsing_id
        for i, record in enumerate(objects.records)
        if record.parsing_id is not None or record.parsing is not None
    }
    for i, value in values.items():
        if not isinstance(value, str) and value not in range(1, 256):
            raise AnnotationError(
                f"the parsing_id of {objects.name(i)} should be 1..255, got {value!r:.40}"
            )
    return _packed(values, len(objects.records))


def parse_uv(objects: Objects) -> Arrays:
    """Returns each object's DensePose entry."""
    values = {
        i: _entry(record, objects.name(i))
        for i, record in enumerate(objects.records)
        if record.dp_masks
    }
    return _packed(values, len(objects.records))


def finish_texts(parsed: Arrays, kind: str) -> Arrays:
    """Returns the "parsing" or "uv" of all objects."""
    if len(parsed["lengths"]) and not len(parsed["bytes"]):
        raise AnnotationError(_IF_NONE[kind])
    starts = _ragged.starts_of(parsed["lengths"])
    return {f"{kind}_starts": starts, f"{kind}_bytes": parsed["bytes"]}


def _entry(record: Annotation, name: str) -> list[Any]:
    lists, masks = [getattr(record, key) or [] for key in _POINT_KEYS], record.dp_masks
    count = len(lists[0]) if isinstance(lists[0], list) else 0
    points = rows_of(lists, count, lambda i: f"the {_POINT_KEYS[i]} of {name}")
    if count > MAX_POINTS or not np.isin(points[2], range(1, 25)).all():
        raise AnnotationError(f"{name} needs at most {MAX_POINTS} points, with dp_I in 1..24")
    if (
        not isinstance(masks, list)
        or len(masks) > _PARTS
        or any(m and not isinstance(m, dict) for m in masks)
    ):
        raise AnnotationError(f"the dp_masks of {name} should be {_PARTS} RLEs, each perhaps []")
    counts = [mask and checked_rle(mask, [SIDE, SIDE], name).decode() for mask in masks]
    return [*lists, [{"size": [SIDE, SIDE], "counts": text} if text else [] for text in counts]]


def _packed(values: dict[int, Any], count: int) -> Arrays:
    texts = [json.dumps(value).encode() if value else b"" for value in values.values()]
    lengths = np.zeros(count, np.int64)
    lengths[list(values)] = list(map(len, texts))
    return {"lengths": lengths, "bytes": np.frombuffer(b"".join(texts), np.uint8)}
