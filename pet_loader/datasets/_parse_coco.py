"""Turns a COCO JSON file into flat arrays.

Annotations are decoded a run at a time, in the order of their images. Each type has a function
that makes a run into arrays, and one that finishes all runs' arrays once they are joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets import _parse_dense as dense
from pet_loader.datasets import _parse_keypoints as keypoints
from pet_loader.datasets import _parse_masks as masks
from pet_loader.datasets._cache import Entry
from pet_loader.datasets._json import (
    id_keys,
    pack_ids,
    places_of,
    records,
    rows_of,
    scalars,
    summary,
)
from pet_loader.datasets._json_list import RecordList, read_with_list
from pet_loader.datasets._json_text import collector_paused
from pet_loader.datasets._objects import Arrays, Name, Objects
from pet_loader.datasets._parse_images import by_id, check_object_counts, parse_images
from pet_loader.errors import AnnotationError

VERSION = 3  # raise it with any change in what a file turns into

_TYPES: dict[str, Callable[[Objects], Arrays]] = {
    "mask": masks.parse_masks,
    "keypoints": keypoints.parse_keypoints,
    "parsing": dense.parse_parsing,
    "uv": dense.parse_uv,
}


@collector_paused()
def parse_coco(path: str, root: str, *, exif_orientation: bool) -> Entry:
    """Returns the arrays of the index, and its facts.

    Images are in ascending id, and each one's objects in file order. A fault in the keys of
    one type is kept under `errors`, since it only matters to those who want that type.
    """
    file = _coco_object(read_with_list(path, "annotations"))
    images = by_id(file.pop("images"), "images")
    categories = by_id(file.get("categories") or [], "categories")
    arrays, facts = parse_images(list(images.values()), root, exif_orientation=exif_orientation)
    row_of = {key: row for row, key in enumerate(images)}
    del images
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
    masks.check_polygon_sizes(listed)
    positions, image_rows = _by_image(listed, row_of, notes["any"])
    counts = np.bincount(image_rows, minlength=len(row_of))
    check_object_counts(counts, arrays["image_ids"])
    ids, runs = _parse_runs(listed, positions, arrays["sizes_wh"][image_rows], categories, errors)
    arrays |= _joined(runs["any"]) | {
        "object_starts": _ragged.starts_of(counts),
        "positions": positions,
        "ann_ids": _annotation_ids(ids, positions, notes["any"]),
    }

    def name(i: int) -> str:
        return _name(listed[positions[i]], positions[i])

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
    first = listed[0] if listed else {}
    for key, kind in ("caption", "captions"), ("segments_info", "panoptic"):
        if key in first and "category_id" not in first:
            raise AnnotationError(f"it is a {kind} file; use an instances or keypoints file")
    return file


def _annotations(file: dict[str, Any]) -> RecordList:
    if isinstance(listed := file.get("annotations"), RecordList):
        return listed
    records(listed or [], "annotations")  # refuses all that does not mean none
    return RecordList([], "annotations")


def _name(record: dict[str, Any], position: int) -> str:
    if record.get("id") is None:
        return f"entry {position} of 'annotations'"
    return f"annotation {record['id']!r:.80}"


def _by_image(
    listed: RecordList, row_of: dict[Any, int], notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the annotations' places in the file, ordered by image, and their images' rows."""
    rows = np.concatenate([places_of(ids, row_of) for ids in listed.column("image_id")])
    if lost := np.flatnonzero(rows < 0).tolist():
        problem = "annotations of unknown images are dropped"
        notes.append(summary(problem, lost, lambda position: _name(listed[position], position)))
    positions = np.argsort(rows, kind="stable")[len(lost) :]
    return positions, rows[positions]


def _parse_runs(
    listed: RecordList,
    positions: np.ndarray,
    sizes_wh: np.ndarray,
    categories: dict[Any, Any],
    errors: dict[str, str],
) -> tuple[list[Any], dict[str, list[Arrays]]]:
    """Returns the annotations' ids, and each type's arrays for each run. Adds to `errors`."""
    label_of = {key: label for label, key in enumerate(categories)}
    ids: list[Any] = []
    runs: dict[str, list[Arrays]] = defaultdict(list)
    for run, own in listed.chunks(positions):
        objects = Objects(own, sizes_wh[run], _namer(own, positions[run]))
        ids += objects.column("id")
        runs["any"].append(_parse_boxes(objects, label_of))
        for kind in (kind for kind in _TYPES if kind not in errors):
            try:
                runs[kind].append(_TYPES[kind](objects))
            except AnnotationError as error:
                errors[kind] = str(error)
    return ids, runs


def _namer(own: list[dict[str, Any]], positions: np.ndarray) -> Name:
    return lambda i: _name(own[i], positions[i])


def _joined(runs: list[Arrays]) -> Arrays:
    return {key: np.concatenate([run.pop(key) for run in runs]) for key in list(runs[0])}


def _parse_boxes(objects: Objects, label_of: dict[Any, int]) -> Arrays:
    """Returns what every annotation has."""
    name, absent = objects.name, list[float]()
    box_lists = [record.get("bbox", absent) for record in objects.records]
    if lacking := [i for i, box in enumerate(box_lists) if box == absent]:
        for i, box in zip(lacking, masks.boxes_of_masks(objects.take(lacking)), strict=True):
            box_lists[i] = box
    boxes = rows_of(box_lists, 4, lambda i: f"the bbox of {name(i)}")
    category_ids = objects.column("category_id")
    labels = places_of(category_ids, label_of).astype(np.int32)
    for bad in np.flatnonzero(labels < 0).tolist():
        raise AnnotationError(
            f"{name(bad)} has category_id {category_ids[bad]!r:.80}, which is not in 'categories'"
        )

    def column(key: str, defaults: np.ndarray) -> np.ndarray:
        if None in (values := objects.column(key)):
            values = [d if v is None else v for v, d in zip(values, defaults.tolist(), strict=True)]
        return scalars(values, lambda i: f"the {key} of {name(i)}")

    return {
        "labels": labels,
        "boxes_xywh": boxes,
        "areas": column("area", np.multiply(boxes[:, 2], boxes[:, 3], dtype=np.float64)),
        "crowd": column("iscrowd", np.zeros(len(boxes))) != 0,
    }


def _annotation_ids(ids: list[Any], positions: np.ndarray, notes: list[str]) -> np.ndarray:
    keys = id_keys(ids)
    distinct = set(keys)
    if 0 in distinct or len(distinct - {None}) + keys.count(None) < len(keys):
        counts = Counter(keys).items()
        odd = [key for key, count in counts if key == 0 or (count > 1 and key is not None)]
        problem = "annotation ids are repeated or 0, which pycocotools' evaluation mishandles"
        notes.append(summary(problem, odd))
    if None in distinct:
        last = max((key for key in distinct if isinstance(key, int)), default=0)
        spare = (last + 1 + position for position in positions.tolist())
        ids = [new if key is None else old for old, key, new in zip(ids, keys, spare, strict=True)]
    return pack_ids(ids)
