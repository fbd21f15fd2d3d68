"""The parsing and DensePose keys of COCO annotations, kept as each object's JSON text."""

import json
import math
from typing import Any

import numpy as np

from pet_loader._base import faults, ragged
from pet_loader._io.records import rows_of
from pet_loader.datasets._objects import Arrays, Objects
from pet_loader.datasets._parse_rle import checked_rles
from pet_loader.errors import AnnotationError
from pet_loader.structures._densepose import MAX_POINTS, SIDE
from pet_loader.structures._rings import Rings
from pet_loader.structures._rle import Rle, mask_api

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
    refuse = objects.refuser("record", "the parsing_id of")
    for i, value in values.items():
        if not isinstance(value, str) and value not in range(1, 256):
            refuse(i, f"should be 1..255, got {value!r:.40}")
    return _packed(values, len(objects.records))


def parse_uv(objects: Objects) -> Arrays:
    """Returns each object's DensePose entry."""
    having = [i for i, record in enumerate(objects.records) if record.dp_masks]
    points = {i: _points(objects, i) for i in having}
    masks = {i: _part_masks(objects, i) for i in having}
    drawn = [(i, part) for i in having for part, mask in enumerate(masks[i]) if mask]
    refuse = objects.refuser("rle", "the RLE of", [i for i, _ in drawn])
    sizes = np.full((len(drawn), 2), SIDE)
    texts = checked_rles([masks[i][part] for i, part in drawn], sizes, refuse)
    for (i, part), text in zip(drawn, texts, strict=True):
        masks[i][part] = {"size": [SIDE, SIDE], "counts": text.decode()}
    return _packed({i: [*points[i], masks[i]] for i in having}, len(objects.records))


def finish_texts(parsed: Arrays, kind: str) -> Arrays:
    """Returns the "parsing" or "uv" of all objects."""
    if len(parsed["lengths"]) and not len(parsed["bytes"]):
        faults.report(AnnotationError(_IF_NONE[kind]))
    starts = ragged.starts_of(parsed["lengths"])
    return {f"{kind}_starts": starts, f"{kind}_bytes": parsed["bytes"]}


def _points(objects: Objects, i: int) -> list[Any]:
    lists = [getattr(objects.records[i], key) or [] for key in _POINT_KEYS]
    count = len(lists[0]) if isinstance(lists[0], list) else 0

    def refuse(key: int, problem: str) -> None:
        objects.refuser("record", f"the {_POINT_KEYS[key]} of")(i, problem)

    patches = rows_of(lists, count, refuse)[2]
    if count > MAX_POINTS:
        refuse(0, f"should hold at most {MAX_POINTS} points, got {count}")
    if len(unknown := patches[~np.isin(patches, range(1, 25))]):
        refuse(2, f"should be in 1..24, got {unknown[0]:g}")
    return lists


def _part_masks(objects: Objects, i: int) -> list[Any]:
    """Returns an RLE, or [], for each part. A single mask of the whole person is the first part."""
    given = objects.records[i].dp_masks
    parts = [given] if isinstance(given, dict) or _are_polygons(given) else given
    is_list = isinstance(parts, list) and len(parts) <= _PARTS
    if is_list and all(isinstance(part, dict) or _are_polygons(part) for part in parts if part):
        return [_drawn(part) if _are_polygons(part) else part or [] for part in parts]
    problem = f"should be {_PARTS} RLEs, each perhaps [], one RLE or polygons, got {given!r:.60}"
    objects.refuser("rle", "the dp_masks of")(i, problem)
    return []


def _are_polygons(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_polygon, value))


def _is_polygon(ring: object) -> bool:
    if not isinstance(ring, list) or len(ring) < 6 or len(ring) % 2:
        return False
    return all(type(number) in (int, float) and math.isfinite(number) for number in ring)


def _drawn(polygons: list[list[float]]) -> Rle:
    (pixels,) = Rings.from_lists([polygons]).rasterize(SIDE, SIDE)
    rle = mask_api().encode(np.asfortranarray(pixels))
    return {"size": [SIDE, SIDE], "counts": rle["counts"].decode()}


def _packed(values: dict[int, Any], count: int) -> Arrays:
    texts = [json.dumps(value).encode() if value else b"" for value in values.values()]
    lengths = np.zeros(count, np.int64)
    lengths[list(values)] = list(map(len, texts))
    return {"lengths": lengths, "bytes": np.frombuffer(b"".join(texts), np.uint8)}
