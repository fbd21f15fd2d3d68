"""Reads a detector's boxes from a COCO results list."""

from typing import NamedTuple

import numpy as np

from pet_loader._base.dropped import Dropped, Tally
from pet_loader._base.faults import report
from pet_loader._io import storage
from pet_loader._io.findings import Note, Refusals, reading
from pet_loader._io.json_text import read_json
from pet_loader._io.records import records, rows_of, scalars, summary
from pet_loader.datasets._ids import IdLookup, id_key
from pet_loader.datasets._index import Index
from pet_loader.datasets._parse_boxes import unit_box_notes
from pet_loader.datasets._parse_images import check_object_counts
from pet_loader.errors import AnnotationError, with_kind


class Detections(NamedTuple):
    """Boxes by ascending image id, and then in file order."""

    positions: np.ndarray  # in the file
    rows: np.ndarray  # of the index's images
    labels: np.ndarray
    boxes_xywh: np.ndarray
    scores: np.ndarray
    dropped: list[Dropped]


def read_detections(path: str, index: Index, threshold: float, *, to_crop: bool) -> Detections:
    """Returns the detections that score above the threshold. Those `to_crop` need a size."""
    if not storage.isfile(path):
        raise with_kind(FileNotFoundError(f"Bbox file '{path}' not found."), "not-found", path=path)
    with reading(path):
        if not isinstance(file := read_json(path), list):
            needed = "a results list, of image_id, bbox and score each"
            raise AnnotationError(f"it should be {needed}, got {file!r:.60}")
        listed, entries = records(file, "results")
        refusals = Refusals(lambda i: f"entry {entries[i]}")
        boxes = rows_of([d.get("bbox") for d in listed], 4, refusals.of("box", "the bbox of"))
        scores = scalars([d.get("score") for d in listed], refusals.of("record", "the score of"))

        image_ids = index.image_ids.tolist()
        rows = IdLookup([*map(id_key, image_ids)]).of([d.get("image_id") for d in listed])
        only = index.category_ids[0] if len(index.category_ids) == 1 else None
        named = [only if d.get("category_id") is None else d["category_id"] for d in listed]
        labels = IdLookup([*map(id_key, index.category_ids)]).of(named)
        if listed and rows.max() < 0:
            example = f"{listed[0].get('image_id')!r:.40}"
            raise AnnotationError(f"none of its image ids, such as {example}, is in '{index.path}'")
        check_object_counts(np.bincount(rows[rows >= 0]), image_ids)

        numbers = np.arange(len(listed))
        tally, notes = Tally("detections", len(listed)), unit_box_notes(boxes)
        sound = refusals.sound(numbers)
        tally.drop(~sound, "are faulty", quiet=True)
        for key, found in ("image_id", rows), ("category_id", labels):
            if unknown := [listed[i].get(key) for i in np.flatnonzero((found < 0) & sound)]:
                problem = f"detections whose {key} the dataset lacks are dropped"
                kind = "unknown-image" if key == "image_id" else "unknown-category"
                notes.append(Note.about(kind, problem, unknown))
            tally.drop(found < 0, f"have an unknown {key}", quiet=True)
        low_score = np.zeros(len(listed), bool)
        low_score[sound] = [float(listed[i]["score"]) <= threshold for i in np.flatnonzero(sound)]
        tally.drop(
            low_score, f"score {threshold:g} or less", "Lower TEST.IMAGE_THRESH to keep them."
        )
        sizeless = tally.kept & (boxes[:, 2:].max(axis=1) <= 0) & to_crop
        if chosen := [entries[i] for i in np.flatnonzero(sizeless).tolist()]:
            message = summary("the boxes of some entries have zero size, so have no crop", chosen)
            first = f"entry {chosen[0]}"
            report(AnnotationError(message, kind="empty-box", record=first, count=len(chosen)))
        tally.drop(sizeless, "have zero size", quiet=True)
    for note in notes:
        note.warn(path)
    tally.announce(path)
    kept = numbers[tally.kept]
    kept = kept[np.argsort(rows[kept], kind="stable")]
    positions = np.array(entries, np.int64)[kept]
    return Detections(positions, rows[kept], labels[kept], boxes[kept], scores[kept], tally.drops)
