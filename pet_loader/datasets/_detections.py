"""Reads a detector's boxes from a COCO results list."""

import os
from typing import NamedTuple

import numpy as np

from pet_loader.datasets._index import Index, reading, warn_about
from pet_loader.datasets._json import Places, id_key, read_json, rows_of, summary, unpack_ids
from pet_loader.datasets._parse_images import check_object_counts
from pet_loader.errors import AnnotationError


class Detections(NamedTuple):
    """Boxes by ascending image id, and then in file order."""

    positions: np.ndarray  # in the file
    rows: np.ndarray  # of the index's images
    labels: np.ndarray
    boxes_xywh: np.ndarray
    scores: np.ndarray


def read_detections(path: str, index: Index, threshold: float) -> Detections:
    """Returns the detections that score above the threshold."""
    if not os.path.isfile(path):
        raise FileNotFoundError(f"Bbox file '{path}' not found.")
    with reading(path):
        listed = read_json(path)
        if not isinstance(listed, list) or not set(map(type, listed)) <= {dict}:
            raise AnnotationError("it should be a results list, of image_id, bbox and score each")
        boxes = rows_of([d.get("bbox") for d in listed], 4, lambda i: f"the bbox of entry {i}")
        scores = rows_of([[d.get("score")] for d in listed], 1, lambda i: f"the score of entry {i}")

    images = Places([*map(id_key, unpack_ids(index.image_ids))])
    rows = images.of([d.get("image_id") for d in listed])
    only = index.category_ids[0] if len(index.category_ids) == 1 else None
    named = [only if d.get("category_id") is None else d["category_id"] for d in listed]
    labels = Places([*map(id_key, index.category_ids)]).of(named)
    with reading(path):
        if listed and rows.max() < 0:
            raise AnnotationError(f"none of its image ids is in '{index.path}'")
        check_object_counts(np.bincount(rows[rows >= 0]), index.image_ids)
    for key, found in ("image_id", rows), ("category_id", labels):
        if unknown := [listed[i].get(key) for i in np.flatnonzero(found < 0)]:
            warn_about(
                path, summary(f"detections whose {key} the dataset lacks are dropped", unknown)
            )
    confident = np.array([float(d["score"]) > threshold for d in listed], bool)
    kept = np.flatnonzero((rows >= 0) & (labels >= 0) & confident)
    kept = kept[np.argsort(rows[kept], kind="stable")]
    return Detections(kept, rows[kept], labels[kept], boxes[kept], scores[kept, 0])
