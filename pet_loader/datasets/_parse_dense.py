"""The parsing and DensePose keys of COCO annotations, kept as each object's JSON text."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._json import rows_of
from pet_loader.datasets._parse_masks import checked_rle
from pet_loader.errors import AnnotationError
from pet_loader.structures._densepose import MAX_POINTS, SIDE

_POINT_KEYS = "dp_x", "dp_y", "dp_I", "dp_U", "dp_V"
_PARTS = 14


def parse_parsing(
    objects: list[dict[str, Any]], name: Callable[[int], str]
) -> dict[str, np.ndarray]:
    """Returns each object's `parsing_id`, or else the name of its own file."""
    values = [record.get("parsing_id", record.get("parsing")) for record in objects]
    for i, value in enumerate(values):
        if value is not None and not isinstance(value, str) and value not in range(1, 256):
            raise AnnotationError(
                f"the parsing_id of {name(i)} should be 1..255, got {value!r:.40}"
            )
    return _packed("parsing", values, "parsing is wanted, but no annotation has a parsing_id")


def parse_uv(objects: list[dict[str, Any]], name: Callable[[int], str]) -> dict[str, np.ndarray]:
    """Returns each object's DensePose entry."""
    values = [
        _entry(record, name(i)) if record.get("dp_masks") else None
        for i, record in enumerate(objects)
    ]
    return _packed("uv", values, "DensePose is wanted, but no annotation has dp_masks")


def _entry(record: dict[str, Any], name: str) -> list[Any]:
    lists, masks = [record.get(key) or [] for key in _POINT_KEYS], record["dp_masks"]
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


def _packed(kind: str, values: list[Any], if_none: str) -> dict[str, np.ndarray]:
    if values and not any(values):
        raise AnnotationError(if_none)
    texts = [json.dumps(value).encode() if value else b"" for value in values]
    starts = _ragged.starts_of([len(text) for text in texts])
    return {f"{kind}_starts": starts, f"{kind}_bytes": np.frombuffer(b"".join(texts), np.uint8)}
