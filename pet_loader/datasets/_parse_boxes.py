"""What every COCO annotation has: a box, an area, a category and the crowd flag."""

import math
from typing import Any

import msgspec
import numpy as np

from pet_loader._io.findings import Note
from pet_loader._io.records import finite, is_blank, rows_of, scalars
from pet_loader.datasets._ids import IdLookup, as_int64
from pet_loader.datasets._objects import Annotation, Arrays, Objects
from pet_loader.datasets._parse_fields import Fields
from pet_loader.datasets._parse_keypoints import has_keypoints
from pet_loader.datasets._parse_masks import boxes_of_masks


def parse_boxes(objects: Objects, label_of: IdLookup, fields: Fields) -> Arrays:
    """Returns a column for each of those keys. "rewritten" marks boxes that are not as written."""
    records = objects.records
    boxes, rewritten = _boxes(objects)
    box_areas = np.multiply(boxes[:, 2], boxes[:, 3], dtype=np.float64)
    ignored, degrees = fields.read(objects)
    if (turned := (degrees != 0) & (boxes[:, 2:] > 0).all(axis=1)).any():
        boxes[turned] = _around_turned(boxes[turned], degrees[turned])

    category_ids = [record.category_id for record in records]
    labels = label_of.of(category_ids).astype(np.int32)
    for bad in np.flatnonzero(labels < 0).tolist():
        problem = f"has category_id {category_ids[bad]!r:.80}, which is not in 'categories'"
        objects.refuser("unknown-category")(bad, problem)

    def column(key: str, values: list[Any], defaults: np.ndarray) -> np.ndarray:
        if type(None) in set(map(type, values)):
            pairs = zip(values, defaults.tolist(), strict=True)
            values = [default if value is None else value for value, default in pairs]
        return scalars(values, objects.refuser("record", f"the {key} of"))

    areas = [record.area for record in records]
    for i in np.flatnonzero(rewritten).tolist():  # without a box, the area may be NaN or infinite
        areas[i] = None if finite([[areas[i]]]) is None else areas[i]
    ids = [record.id for record in records]
    numbered = as_int64(ids)
    return {
        "ann_ids": np.fromiter(ids, object, len(ids)) if numbered is None else numbered,
        "labels": labels,
        "boxes_xywh": boxes,
        "rewritten": rewritten | turned,
        "areas": column("area", areas, box_areas),
        "crowd": column("iscrowd", [record.iscrowd for record in records], np.zeros(len(records)))
        != 0,
        "ignored": ignored,
    }


def unit_box_notes(boxes_xywh: np.ndarray, as_written: np.ndarray | None = None) -> list[Note]:
    """Returns a note if most boxes look like shares of their image's size."""
    x, y, width, height = boxes_xywh.T
    sized = (width > 0) & (height > 0)
    small = np.flatnonzero(sized & (x <= 1) & (y <= 1) & (width <= 1) & (height <= 1))
    if 2 * len(small) <= sized.sum():
        return []
    quoted = boxes_xywh if as_written is None else as_written
    example = ", ".join(f"{value:g}" for value in quoted[small[0]])
    text = f"{len(small):,} boxes, such as [{example}], lie in 0..1, but boxes must be in pixels"
    return [Note(text, "not-pixels", len(small))]


def _boxes(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Returns the boxes, and which were not given. Those are their mask's, or else empty."""
    records = objects.records
    written, lacking = [record.bbox for record in records], np.zeros(len(records), bool)
    values = finite(written)
    if values is not None and set(map(len, written)) <= {4}:
        return values.reshape(-1, 4), lacking

    chosen = [i for i, box in enumerate(written) if _is_no_box(box)]
    lacking[chosen] = True
    derived, masked = boxes_of_masks(objects.take(chosen))
    for i, box, has_mask in zip(chosen, derived.tolist(), masked, strict=True):
        if not has_mask and _needs_a_box(records[i]):
            objects.refuser("box")(i, "has no bbox, and no mask to derive one from")
        written[i] = box
    refuse = objects.refuser("box", "the bbox of")
    for i, box in enumerate(written):
        if type(box) is list and len(box) == 5:
            refuse(i, f"should hold 4 numbers, got {box!r:.80}; boxes with an angle are not read")
    return rows_of(written, 4, refuse), lacking


def _is_no_box(box: Any) -> bool:
    """Tells whether a `bbox` holds no number. Tools write infinity for the box of no points."""
    if type(box) is not list:
        return box is msgspec.UNSET or box == {} or is_blank(box)
    return len(box) in (0, 4) and all(is_blank(v) or v in (math.inf, -math.inf) for v in box)


def _needs_a_box(record: Annotation) -> bool:
    """Tells a record that says "nothing here" from one whose box may be under another key."""
    return record.bbox is msgspec.UNSET or has_keypoints(record)


def _around_turned(boxes_xywh: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Returns the upright box around each box, once that is turned about its centre."""
    angles = np.radians(degrees)[:, None]
    sides = boxes_xywh[:, 2:].astype(np.float64)
    upright = sides * np.abs(np.cos(angles)) + sides[:, ::-1] * np.abs(np.sin(angles))
    return np.hstack([boxes_xywh[:, :2] + (sides - upright) / 2, upright])
