"""Turns a COCO JSON file into flat arrays.

Annotations are decoded a run at a time. Each type has a function
that makes a run into arrays, and one that finishes all runs' arrays once they are joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets import _parse_dense as dense
from pet_loader.datasets import _parse_keypoints as keypoints
from pet_loader.datasets import _parse_masks as masks
from pet_loader.datasets._cache import Entry
from pet_loader.datasets._json import (
    Places,
    as_int64,
    id_key,
    pack_ids,
    records,
    rows_of,
    scalars,
    summary,
)
from pet_loader.datasets._json_list import RecordList, as_record_list, read_with_list
from pet_loader.datasets._json_text import collector_paused
from pet_loader.datasets._objects import Annotation, Arrays, Name, Objects
from pet_loader.datasets._parse_images import by_id, check_object_counts, id_order, parse_images
from pet_loader.errors import AnnotationError

VERSION = 4  # raise it with any change in what a file turns into

_TYPES: dict[str, Callable[[Objects], Arrays]] = {
    "mask": masks.parse_masks,
    "keypoints": keypoints.parse_keypoints,
    "parsing": dense.parse_parsing,
    "uv": dense.parse_uv,
}


@collector_paused()
def parse_coco(path: str, root: str, *, exif_orientation: bool) -> Entry:
    """Returns the arrays of the index, and its facts.

    Images are in ascending id, and each one's objects in file order. Polygons and texts are large,
    so they stay in file order, and `slots` gives each object's place there. A fault in the keys
    of one type is kept under `errors`, since it only matters to those who want that type.
    """
    file = _coco_object(read_with_list(path, "annotations"))
    keys, order = id_order(file["images"], "images")
    categories = by_id(file.get("categories") or [], "categories")
    arrays, facts = parse_images(file.pop("images"), order, root, exif_orientation=exif_orientation)
    row_of = Places(keys)
    notes: dict[str, list[str]] = {"any": [], "mask": []}
    errors: dict[str, str] = {}
    facts |= {
        "annotated": file.get("annotations") is not None,
        "category_ids": [category["id"] for category in categories.values()],
        "classes": [str(category.get("name", key)) for key, category in categories.items()],
        "has_skeleton": [bool(category.get("keypoints")) for category in categories.values()],
        "notes": notes,
        "errors": errors,
    }

    listed = _annotations(file)
    label_of = Places([*categories])
    runs: dict[str, list[Arrays]] = defaultdict(list)
    for objects, places in _runs(listed, row_of, arrays["sizes_wh"], notes["any"]):
        runs["any"].append(places | _parse_boxes(objects, label_of))
        for kind in (kind for kind in _TYPES if kind not in errors):
            try:
                runs[kind].append(_TYPES[kind](objects))
            except AnnotationError as error:
                errors[kind] = str(error)
    common = _joined(runs["any"])
    image_rows, positions = common.pop("rows"), common["positions"]
    counts = np.bincount(image_rows, minlength=len(arrays["sizes_wh"]))
    check_object_counts(counts, arrays["image_ids"])
    common["ann_ids"] = _annotation_ids(common["ann_ids"], positions, notes["any"])
    slots = _stable_order(image_rows)
    arrays |= {key: common.pop(key).take(slots, axis=0) for key in list(common)}
    arrays |= {"object_starts": _ragged.starts_of(counts), "slots": slots}

    def name(slot: int) -> str:
        return _name(listed[positions[slot]].get("id"), positions[slot])

    finishers: dict[str, Callable[[Arrays], Arrays]] = {
        "mask": lambda own: masks.finish_masks(own, name, notes["mask"]),
        "keypoints": lambda own: keypoints.finish_keypoints(own, categories, name, facts),
        "parsing": lambda own: dense.finish_texts(own, "parsing"),
        "uv": lambda own: dense.finish_texts(own, "uv"),
    }
    for kind in (kind for kind in _TYPES if kind not in errors):
        try:
            arrays |= finishers[kind](_joined(runs.pop(kind)))
        except AnnotationError as error:
            errors[kind] = str(error)
    if "keypoints" in arrays:  # whole-dataset filters read these beside the boxes
        arrays["keypoints"] = arrays["keypoints"].take(slots, axis=0)
    return arrays, facts


def _coco_object(file: Any) -> dict[str, Any]:
    if isinstance(file, list):
        raise AnnotationError(
            "it holds a list, like a results file, not 'images' and 'annotations'"
        )
    if not isinstance(file, dict) or "images" not in file:
        found = f"the keys {list(file)!r:.80}" if isinstance(file, dict) else f"{file!r:.40}"
        raise AnnotationError(f"it has no 'images' list, but {found}")
    listed = _annotations(file)
    masks.check_polygon_sizes(listed)
    first = listed[0] if listed else {}
    for key, kind in ("caption", "captions"), ("segments_info", "panoptic"):
        if key in first and "category_id" not in first:
            raise AnnotationError(f"it is a {kind} file; use an instances or keypoints file")
    return file


def _annotations(file: dict[str, Any]) -> RecordList:
    if isinstance(listed := file.get("annotations"), RecordList):
        return listed
    return as_record_list(records(listed or [], "annotations"), "annotations")


def _name(own_id: Any, position: int) -> str:
    return f"entry {position} of 'annotations'" if own_id is None else f"annotation {own_id!r:.80}"


def _runs(
    listed: RecordList, row_of: Places, sizes_wh: np.ndarray, notes: list[str]
) -> Iterator[tuple[Objects, Arrays]]:
    """Yields the annotations of known images, with their images' rows and places in the file."""
    first, lost = 0, list[int]()
    for run in listed.chunks(Annotation):
        rows = row_of.of([record.image_id for record in run])
        lost += (first + np.flatnonzero(rows < 0)).tolist()
        known = np.flatnonzero(rows >= 0)
        kept = run if len(known) == len(run) else [run[i] for i in known.tolist()]
        positions, first = first + known, first + len(run)
        objects = Objects(kept, sizes_wh.take(rows[known], axis=0), _namer(kept, positions))
        yield objects, {"rows": rows[known], "positions": positions}
    if lost:
        problem = "annotations of unknown images are dropped"
        notes.append(summary(problem, lost, lambda at: _name(listed[at].get("id"), at)))


def _namer(run: list[Annotation], positions: np.ndarray) -> Name:
    return lambda i: _name(run[i].id, positions[i])


def _stable_order(rows: np.ndarray) -> np.ndarray:
    """Returns a stable argsort, by way of NumPy's much faster plain sort."""
    count = max(len(rows), 1)
    return np.sort(rows * count + np.arange(len(rows))) % count


def _joined(runs: list[Arrays]) -> Arrays:
    return {key: np.concatenate([run.pop(key) for run in runs]) for key in list(runs[0])}


def _parse_boxes(objects: Objects, label_of: Places) -> Arrays:
    """Returns what every annotation has."""
    name, run = objects.name, objects.records
    box_lists = [record.bbox for record in run]
    if not all(box_lists) and (lacking := [i for i, box in enumerate(box_lists) if box == []]):
        for i, box in zip(lacking, masks.boxes_of_masks(objects.take(lacking)), strict=True):
            box_lists[i] = box
    boxes = rows_of(box_lists, 4, lambda i: f"the bbox of {name(i)}")
    category_ids = [record.category_id for record in run]
    labels = label_of.of(category_ids).astype(np.int32)
    for bad in np.flatnonzero(labels < 0).tolist():
        raise AnnotationError(
            f"{name(bad)} has category_id {category_ids[bad]!r:.80}, which is not in 'categories'"
        )

    def column(key: str, values: list[Any], defaults: np.ndarray) -> np.ndarray:
        if type(None) in set(map(type, values)):
            values = [d if v is None else v for v, d in zip(values, defaults.tolist(), strict=True)]
        return scalars(values, lambda i: f"the {key} of {name(i)}")

    box_areas = np.multiply(boxes[:, 2], boxes[:, 3], dtype=np.float64)
    numbered = as_int64(ids := [record.id for record in run])
    return {
        "ann_ids": np.fromiter(ids, object, len(ids)) if numbered is None else numbered,
        "labels": labels,
        "boxes_xywh": boxes,
        "areas": column("area", [record.area for record in run], box_areas),
        "crowd": column("iscrowd", [record.iscrowd for record in run], np.zeros(len(run))) != 0,
    }


def _annotation_ids(written: np.ndarray, positions: np.ndarray, notes: list[str]) -> np.ndarray:
    if written.dtype == np.int64 and written.all() and np.diff(np.sort(written)).all():
        return written
    ids = written.tolist()
    counts = Counter(map(id_key, ids))
    if odd := [key for key, count in counts.items() if key == 0 or (count > 1 and key is not None)]:
        problem = "annotation ids are repeated or 0, which pycocotools' evaluation mishandles"
        notes.append(summary(problem, odd))
    if None in counts:
        last = max((key for key in counts if isinstance(key, int)), default=0)
        spare = (last + 1 + position for position in positions.tolist())
        ids = [new if id_key(old) is None else old for old, new in zip(ids, spare, strict=True)]
    return pack_ids(ids)
