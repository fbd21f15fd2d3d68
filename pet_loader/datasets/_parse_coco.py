"""Turns a COCO JSON file into flat arrays.

Annotations are decoded a chunk at a time. Each type has a function that makes a chunk into arrays,
and one that finishes the arrays of all chunks once they are joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.process import collector_paused
from pet_loader._io.cache import Entry
from pet_loader._io.findings import Note, Refusals
from pet_loader._io.json_list import RecordList, as_record_list, read_with_list
from pet_loader.datasets import _parse_dense as dense
from pet_loader.datasets import _parse_keypoints as keypoints
from pet_loader.datasets import _parse_masks as masks
from pet_loader.datasets._ids import IdKey, IdLookup, Ids, id_key
from pet_loader.datasets._objects import Annotation, Arrays, ExportedAnnotation, Objects
from pet_loader.datasets._parse_boxes import parse_boxes, unit_box_notes
from pet_loader.datasets._parse_fields import Fields
from pet_loader.datasets._parse_images import by_id, check_object_counts, identify, parse_images
from pet_loader.errors import AnnotationError

VERSION = 7  # raise it with any change in what a file turns into

OPTIONAL_TYPES: dict[str, Callable[[Objects], Arrays]] = {
    "mask": masks.parse_masks,
    "keypoints": keypoints.parse_keypoints,
    "parsing": dense.parse_parsing,
    "uv": dense.parse_uv,
}
_LARGE_RECORD = 1 << 20  # bytes; it is not decoded before its limits are checked
_OTHER_FORMATS = {
    "shapes": "LabelMe",
    "_via_img_metadata": "VIA project",
    "data_list": "OpenMMLab",
    "items": "Datumaro",
}


@collector_paused()
def parse_coco(
    path: str,
    root: str,
    ann_types: Collection[str],
    *,
    exif_orientation: bool,
    skip_fields: Collection[str],
) -> Entry:
    """Returns the arrays of the index, and its facts. Each faulty record is reported.

    Images are in ascending id, and each one's objects in file order. Polygons and texts are large,
    so they stay in file order, and `slots` gives each object's position there. Of `OPTIONAL_TYPES`,
    only those in `ann_types` are read.
    """
    file, listed = _coco_object(read_with_list(path, "annotations"))
    refusals = Refusals(lambda position: _name(listed, position))
    masks.check_polygon_sizes(listed, refusals)
    images = identify(file["images"], "images")
    categories = by_id(file.get("categories") or [], "categories")
    labels = {id(category): label for label, category in enumerate(categories.values())}
    (arrays, facts), keys = parse_images(images, root, exif_orientation=exif_orientation)
    faulty_images = set(images.keys).difference(keys) if len(keys) < len(images.keys) else set()
    del images, file["images"]  # frees their memory for the annotations

    row_of, label_of = IdLookup(keys), IdLookup([*categories])
    fields = Fields(skip_fields)
    lost: list[int] = []
    chunks: dict[str, list[Arrays]] = defaultdict(list)
    for objects, rows in _sound_chunks(
        listed, refusals, row_of, faulty_images, arrays["sizes_wh"], lost
    ):
        origins = {"rows": rows, "positions": objects.positions}
        chunks["any"].append(origins | parse_boxes(objects, label_of, fields))
        for kind in ann_types:
            chunks[kind].append(OPTIONAL_TYPES[kind](objects))

    notes = fields.notes(refusals.name)
    if lost:
        problem = "annotations of unknown images are dropped"
        notes.append(Note.about("unknown-image", problem, lost, refusals.name))
    facts |= {
        "annotated": file.get("annotations") is not None,
        "category_ids": [category["id"] for category in categories.values()],
        "classes": [_class_name(key, category) for key, category in categories.items()],
        "labels_as_listed": [
            labels[id(c)] for c in file.get("categories") or [] if id(c) in labels
        ],
        "has_skeleton": [bool(category.get("keypoints")) for category in categories.values()],
        "unknown_images": len(lost),
        "honoured_fields": sorted(fields.honoured),
        "notes": notes,
    }
    common = _joined(chunks.pop("any"))
    positions = common["positions"]
    finishers: dict[str, Callable[[Arrays], Arrays]] = {
        "mask": lambda parsed: masks.finish_masks(parsed, positions, refusals, notes),
        "keypoints": lambda parsed: keypoints.finish_keypoints(
            parsed, positions, [*categories.values()], refusals, facts
        ),
        "parsing": lambda parsed: dense.finish_texts(parsed, "parsing"),
        "uv": lambda parsed: dense.finish_texts(parsed, "uv"),
    }
    for kind in ann_types:
        arrays |= finishers[kind](_joined(chunks.pop(kind)))
    arrays |= _by_image(common, refusals.sound(positions), keys, notes)
    notes += unit_box_notes(arrays["boxes_xywh"])
    return arrays, facts


def _coco_object(file: Any) -> tuple[dict[str, Any], RecordList]:
    """Returns a file's object and its annotations, or says what else the file is."""
    if isinstance(file, list):
        is_tasks = bool(file) and isinstance(file[0], dict) and "data" in file[0]
        like = "Label Studio's tasks" if is_tasks else "a results file"
        raise AnnotationError(f"it holds a list, like {like}, not 'images' and 'annotations'")
    if not isinstance(file, dict):
        raise AnnotationError(f"it has no 'images' list, but {file!r:.40}")
    if "images" not in file:
        formats = [name for key, name in _OTHER_FORMATS.items() if key in file]
        hint = f", as {formats[0]} files do; convert it to COCO's format" if formats else ""
        raise AnnotationError(f"it has no 'images' list, but the keys {list(file)!r:.80}{hint}")
    if not isinstance(listed := file.get("annotations"), RecordList):
        listed = as_record_list(listed or [], "annotations")
    first = listed[0] if listed and listed.sizes[0] < _LARGE_RECORD else {}
    for key, kind in ("caption", "captions"), ("segments_info", "panoptic"):
        if key in first and "category_id" not in first:
            raise AnnotationError(f"it is a {kind} file; use an instances or keypoints file")
    return file, listed


def _class_name(key: Any, category: dict[str, Any]) -> str:
    return str(key if category.get("name") is None else category["name"])


def _name(listed: RecordList, position: int) -> str:
    if (ann_id := listed[position].get("id")) is None:
        return f"entry {listed.entries[position]} of 'annotations'"
    return f"annotation {ann_id!r:.80}"


def _sound_chunks(
    listed: RecordList,
    refusals: Refusals,
    row_of: IdLookup,
    faulty_images: Collection[IdKey],
    sizes_wh: np.ndarray,
    lost: list[int],
) -> Iterator[tuple[Objects, np.ndarray]]:
    """Yields the annotations of sound images with those images' rows.

    `lost` gets the positions of the annotations of unknown images.
    """
    first = 0
    for chunk in listed.chunks(Annotation, ExportedAnnotation):
        positions = first + np.arange(len(chunk))
        first += len(chunk)
        rows = row_of.of([record.image_id for record in chunk])
        for i in np.flatnonzero(rows < 0).tolist():
            if id_key(chunk[i].image_id) not in faulty_images:
                lost.append(int(positions[i]))
        known = np.flatnonzero((rows >= 0) & refusals.sound(positions))
        kept = chunk if len(known) == len(chunk) else [chunk[i] for i in known.tolist()]
        rows = rows[known]
        yield Objects(kept, sizes_wh.take(rows, axis=0), positions[known], refusals), rows


def _by_image(common: Arrays, sound: np.ndarray, image_ids: list[Any], notes: list[Note]) -> Arrays:
    """Returns the columns of the sound objects, sorted by image."""
    rows, ann_ids = common.pop("rows"), common.pop("ann_ids")
    counts = np.bincount(rows[sound], minlength=len(image_ids))
    check_object_counts(counts, image_ids)
    slots = _stable_order(rows)
    slots = slots[sound[slots]]
    arrays = {key: common.pop(key).take(slots, axis=0) for key in list(common)}
    arrays |= _annotation_ids(ann_ids[slots], arrays["positions"], notes)
    return arrays | {"object_starts": ragged.starts_of(counts), "slots": slots}


def _stable_order(rows: np.ndarray) -> np.ndarray:
    """Returns a stable argsort, by way of NumPy's much faster plain sort."""
    count = max(len(rows), 1)
    return np.sort(rows * count + np.arange(len(rows))) % count


def _joined(chunks: list[Arrays]) -> Arrays:
    return {key: np.concatenate([chunk.pop(key) for chunk in chunks]) for key in list(chunks[0])}


def _annotation_ids(written: np.ndarray, positions: np.ndarray, notes: list[Note]) -> Arrays:
    """Returns the ids for the index. An annotation that has none gets an unused number."""
    if written.dtype == np.int64 and written.all() and np.diff(np.sort(written)).all():
        return {"ann_ids": written}
    ids = written.tolist()
    counts = Counter(map(id_key, ids))
    odd = [key for key, count in counts.items() if key == 0 or (count > 1 and key is not None)]
    if odd:
        problem = "annotation ids are repeated or 0, which pycocotools' evaluation mishandles"
        notes.append(Note.about("annotation-ids", problem, odd))
    if None in counts:
        last = max((key for key in counts if isinstance(key, int)), default=0)
        spare = (last + 1 + position for position in positions.tolist())
        ids = [new if id_key(old) is None else old for old, new in zip(ids, spare, strict=True)]
    return Ids.of(ids).to_arrays("ann_ids")
