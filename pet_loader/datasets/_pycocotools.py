"""An annotation file as pycocotools' `COCO`, in agreement with its index."""

import contextlib
import io
import math
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader.datasets._ids import id_key
from pet_loader.datasets._index import Index
from pet_loader.datasets._parse_masks import as_polygons


def load_coco(index: Index) -> Any:
    """Returns the file with what pycocotools needs filled in, and boxes as the targets have them.

    Annotation ids that are not all whole numbers become positions, counted from 1.
    """
    from pycocotools.coco import COCO

    file = index.read_file()
    file["info"] = file.get("info") or {}
    file["categories"] = file.get("categories") or []
    file["annotations"] = file.get("annotations") or []
    keys = map(id_key, index.image_ids.tolist())
    sizes = dict(zip(keys, index.sizes_wh.tolist(), strict=True))
    for image in file["images"]:
        image["width"], image["height"] = sizes[id_key(image["id"])]
    _complete([file["annotations"][position] for position in index.positions.tolist()], index)
    for position, record in enumerate(file["annotations"]):  # those of unknown images
        for key, default in ("id", -1 - position), ("image_id", None), ("category_id", None):
            if id_key(record.get(key)) is None:
                record[key] = default
    coco = COCO()
    coco.dataset = file
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def _complete(records: list[dict[str, Any]], index: Index) -> None:
    """Fills in the records of the index's objects."""
    ann_ids = index.ann_ids.tolist()
    if not all(type(value) is int for value in ann_ids):  # COCOeval keeps ids as floats
        ann_ids = (index.positions + 1).tolist()
    image_ids = index.image_ids.at(ragged.owners(index.object_starts))
    for i, record in enumerate(records):
        record.update(id=ann_ids[i], image_id=image_ids[i], iscrowd=int(index.crowd[i]))
        record["category_id"] = index.category_ids[index.labels[i]]
        if index.rewritten[i] or not _are_numbers(record["bbox"]):
            record["bbox"] = index.boxes_xywh[i].tolist()
        if not _are_numbers([record.get("area")]):
            record["area"] = float(index.areas[i])
        if isinstance(polygons := record.get("segmentation"), list) and any(polygons):
            record["segmentation"] = as_polygons(polygons)
        if "keypoints" in index.ann_types:
            points = index.keypoints(np.array(i))
            if not _are_numbers(record.get("keypoints")):
                record["keypoints"] = points.ravel().tolist()
            if not _are_numbers([record.get("num_keypoints")]):
                record["num_keypoints"] = int((points[:, 2] > 0).sum())


def _are_numbers(values: object) -> bool:
    """Tells whether a value is a list of some finite numbers."""
    if not (values and isinstance(values, list)):
        return False
    return all(type(value) in (int, float) and abs(value) < math.inf for value in values)
