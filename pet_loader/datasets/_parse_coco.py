"""Turns a COCO JSON file into flat arrays."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._cache import Entry
from pet_loader.datasets._json import id_key, pack_ids, read_json, records, rows_of, summary
from pet_loader.datasets._parse_dense import parse_parsing, parse_uv
from pet_loader.datasets._parse_images import by_id, parse_images
from pet_loader.datasets._parse_keypoints import parse_keypoints
from pet_loader.datasets._parse_masks import box_of_mask, parse_masks
from pet_loader.errors import AnnotationError

VERSION = 2  # raise it with any change in what a file turns into


def parse_coco(path: str, root: str, *, exif_orientation: bool) -> Entry:
    """Returns the arrays of the index, and its facts.

    Images are in ascending id, and each one's objects in file order. A fault in the keys of
    one type is kept under `errors`, since it only matters to those who want that type.
    """
    file = _coco_object(read_json(path))
    images = by_id(file["images"], "images")
    categories = by_id(file.get("categories") or [], "categories")
    arrays = parse_images(list(images.values()), root, exif_orientation=exif_orientation)
    notes: dict[str, list[str]] = {"any": [], "mask": []}
    listed = records(file.get("annotations") or [], "annotations")
    positions, image_rows = _by_image(listed, images, notes["any"])
    objects = [listed[position] for position in positions.tolist()]
    sizes_wh = arrays["sizes_wh"][image_rows]

    def name(i: int) -> str:
        return _name(objects[i], positions[i])

    def column(key: str) -> list[Any]:
        return [record.get(key) for record in objects]

    def scalars(key: str, defaults: Any) -> np.ndarray:
        values = [[d if v is None else v] for v, d in zip(column(key), defaults, strict=True)]
        return rows_of(values, 1, lambda i: f"the {key} of {name(i)}")[:, 0]

    masks = column("segmentation")
    box_lists = [
        box_of_mask(masks[i], sizes_wh[i], name(i))
        if record.get("bbox", []) == []
        else record["bbox"]
        for i, record in enumerate(objects)
    ]
    boxes = rows_of(box_lists, 4, lambda i: f"the bbox of {name(i)}")
    arrays |= {
        "object_starts": _ragged.starts_of(np.bincount(image_rows, minlength=len(images))),
        "positions": positions,
        "ann_ids": _annotation_ids(column("id"), positions, notes["any"]),
        "labels": _labels(column("category_id"), categories, name),
        "boxes_xywh": boxes,
        "areas": scalars("area", (boxes[:, 2] * boxes[:, 3]).tolist()),
        "crowd": scalars("iscrowd", [0] * len(objects)) != 0,
    }
    facts: dict[str, Any] = {
        "annotated": file.get("annotations") is not None,
        "category_ids": [category["id"] for category in categories.values()],
        "classes": [str(category.get("name", key)) for key, category in categories.items()],
        "has_skeleton": [bool(category.get("keypoints")) for category in categories.values()],
        "notes": notes,
        "errors": {},
    }

    def keypoints() -> dict[str, np.ndarray]:
        points, facts["partners"] = parse_keypoints(
            column("keypoints"), [*categories.values()], name
        )
        return {"keypoints": points}

    parsers: dict[str, Callable[[], dict[str, np.ndarray]]] = {
        "mask": lambda: parse_masks(masks, sizes_wh, name, notes["mask"]),
        "keypoints": keypoints,
        "parsing": lambda: parse_parsing(objects, name),
        "uv": lambda: parse_uv(objects, name),
    }
    for kind, parse in parsers.items():
        try:
            arrays |= parse()
        except AnnotationError as error:
            facts["errors"][kind] = str(error)
    return arrays, facts


def _coco_object(file: Any) -> dict[str, Any]:
    if isinstance(file, list):
        raise AnnotationError(
            "it holds a list, like a results file, not 'images' and 'annotations'"
        )
    if not isinstance(file, dict) or "images" not in file:
        found = f"the keys {list(file)!r:.80}" if isinstance(file, dict) else f"{file!r:.40}"
        raise AnnotationError(f"it has no 'images' list, but {found}")
    annotations = file.get("annotations")
    first = annotations[0] if annotations and isinstance(annotations, list) else None
    for key, kind in ("caption", "captions"), ("segments_info", "panoptic"):
        if isinstance(first, dict) and key in first and "category_id" not in first:
            raise AnnotationError(f"it is a {kind} file; use an instances or keypoints file")
    return file


def _name(record: dict[str, Any], position: int) -> str:
    if record.get("id") is None:
        return f"entry {position} of 'annotations'"
    return f"annotation {record['id']!r}"


def _by_image(
    listed: list[dict[str, Any]], images: dict[Any, Any], notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the annotations' places in the file, ordered by image, and their images' rows."""
    row_of = {key: row for row, key in enumerate(images)}
    rows = np.array([row_of.get(id_key(record.get("image_id")), -1) for record in listed], np.int64)
    if len(lost := np.flatnonzero(rows < 0)):
        names = [_name(listed[position], position) for position in lost.tolist()]
        notes.append(summary("annotations of unknown images are dropped", names))
    positions = np.argsort(rows, kind="stable")[len(lost) :]
    return positions, rows[positions]


def _annotation_ids(ids: list[Any], positions: np.ndarray, notes: list[str]) -> np.ndarray:
    counts = Counter(map(id_key, ids))
    if odd := [key for key, count in counts.items() if key == 0 or (count > 1 and key is not None)]:
        problem = "annotation ids are repeated or 0, which pycocotools' evaluation mishandles"
        notes.append(summary(problem, odd))
    if None in counts:
        last = max((key for key in counts if isinstance(key, int)), default=0)
        spare = (last + 1 + position for position in positions.tolist())
        ids = [new if id_key(old) is None else old for old, new in zip(ids, spare, strict=True)]
    return pack_ids(ids)


def _labels(ids: list[Any], categories: dict[Any, Any], name: Any) -> np.ndarray:
    label_of = {key: label for label, key in enumerate(categories)}
    labels = np.array([label_of.get(id_key(value), -1) for value in ids], np.int32)
    for bad in np.flatnonzero(labels < 0):
        raise AnnotationError(
            f"{name(bad)} has category_id {ids[bad]!r}, which is not in 'categories'"
        )
    return labels
