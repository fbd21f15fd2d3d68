"""Semantic maps from COCO's panoptic files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader._base import faults, locations, ragged
from pet_loader._base.strings import Strings
from pet_loader._io import storage
from pet_loader._io.cache import Entry
from pet_loader._io.findings import Refusals, reading
from pet_loader._io.image_names import image_path
from pet_loader._io.images import bad_image, read_labels
from pet_loader._io.json_text import read_json
from pet_loader._io.records import records, scalars
from pet_loader._io.stamps import cached
from pet_loader.datasets._ids import Ids, id_key
from pet_loader.datasets._index import Index
from pet_loader.datasets._parse_images import by_id, check_object_counts, packed_names
from pet_loader.errors import AnnotationError, with_kind

_VERSION = 3
_SEGMENT_IDS = range(2**24)  # what a colour can spell


class Panoptic:
    """Turns the segment ids of panoptic PNGs into labels.

    Args:
        path: The panoptic JSON file.
        index: The dataset's images, all of which it must cover.
        label_format: "stuff_only" gives things 0, and stuff 1 and up. "stuff_thing" numbers the
            stuff from 0, and then the things.
        ignore_label: The label of unlabelled pixels.
    """

    def __init__(self, path: str, index: Index, label_format: str, ignore_label: int):
        path = locations.named(path)
        if not storage.isfile(path):
            error = FileNotFoundError(f"Panoptic file '{path}' not found.")
            raise with_kind(error, "not-found", path=path)
        with reading(path):
            self._arrays, facts = cached(path, ["panoptic"], _VERSION, lambda: _parse(path))
            self._names = Strings.from_arrays(self._arrays, "file_names")
            keys = map(id_key, Ids.from_arrays(self._arrays, "image_ids").tolist())
            entry_of = {key: entry for entry, key in enumerate(keys)}
            image_ids = index.image_ids.tolist()
            self._entries = np.array([entry_of.get(id_key(key), -1) for key in image_ids])
            faulty = set(facts["faulty"])
            for row in np.flatnonzero(self._entries < 0).tolist():
                if id_key(image_ids[row]) not in faulty:
                    image = f"image {image_ids[row]!r}"
                    faults.report(AnnotationError(f"it has no segments for {image}", record=image))
            stuff = ~self._arrays["is_thing"]
            if label_format == "stuff_only":
                self._labels = np.cumsum(stuff) * stuff
            else:
                stuff_labels = np.cumsum(stuff) - 1
                thing_labels = stuff.sum() + np.cumsum(~stuff) - 1
                self._labels = np.where(stuff, stuff_labels, thing_labels)
            if self._labels.max(initial=0) > 255:
                raise AnnotationError("it has more categories than the 256 that labels can hold")
        self._ignore_label = ignore_label

    def read(self, folder: str, row: int, size_wh: Sequence[int]) -> np.ndarray:
        """Returns the (H, W) labels of an image of the index."""
        entry, arrays = self._entries[row], self._arrays
        if entry < 0:  # its fault was collected
            return np.full(size_wh[::-1], self._ignore_label, np.uint8)
        path = image_path(folder, self._names[entry])
        red, green, blue = np.moveaxis(read_labels(path, size_wh, rgb=True), 2, 0).astype(np.int32)
        segments = red + (green << 8) + (blue << 16)
        listed = slice(*arrays["segment_starts"][entry : entry + 2])
        # Segment 0 is what is unlabelled.
        ids = np.append(arrays["segment_ids"][listed], 0)
        labels = np.append(self._labels[arrays["segment_categories"][listed]], self._ignore_label)
        order = np.argsort(ids, kind="stable")
        found = order.take(np.searchsorted(ids[order], segments), mode="clip")
        if (unknown := ids[found] != segments).any():
            raise bad_image(
                path, f"has the segment {segments[unknown][0]}, which is unlisted.", "Label image"
            )
        return labels.astype(np.uint8)[found]


def _parse(path: str) -> Entry:
    file = read_json(path)
    if not isinstance(file, dict):
        needed = "a panoptic file's 'annotations' and 'categories'"
        raise AnnotationError(f"it should hold {needed}, got {file!r:.60}")
    categories = by_id(file.get("categories"), "categories")
    listed, entries = records(file.get("annotations"), "annotations")
    image_ids = [record.get("image_id") for record in listed]
    refusals = Refusals(lambda i: f"entry {entries[i]} (image {image_ids[i]!r:.80})")
    position_of = {key: position for position, key in enumerate(categories)}
    seen: set[Any] = set()
    for i, key in enumerate(map(id_key, image_ids)):
        if key is None:
            refusals.add(i, "record", "", "has no usable image_id")
        elif key in seen:
            refusals.add(i, "repeated-id", "the image_id of", "is repeated in 'annotations'")
        seen.add(key)
    segments = [_segments(record, i, position_of, refusals) for i, record in enumerate(listed)]
    names = packed_names([record.get("file_name") for record in listed], refusals)
    check_object_counts(np.array(list(map(len, segments))), image_ids)

    is_sound = refusals.sound(np.arange(len(listed)))
    sound = np.flatnonzero(is_sound).tolist()
    flat = np.array([pair for i in sound for pair in segments[i]], np.int64).reshape(-1, 2)
    things = [category.get("isthing", 0) for category in categories.values()]
    refuse = Refusals(lambda i: f"category {[*categories][i]!r}").of("record", "isthing of")
    arrays = {
        **Ids.of([image_ids[i] for i in sound]).to_arrays("image_ids"),
        **Strings.of([names[i] for i in sound]).to_arrays("file_names"),
        "segment_starts": ragged.starts_of([len(segments[i]) for i in sound]),
        "segment_ids": flat[:, 0],
        "segment_categories": flat[:, 1],
        "is_thing": scalars(things, refuse) != 0,
    }
    return arrays, {"faulty": [id_key(image_ids[i]) for i in np.flatnonzero(~is_sound)]}


def _segments(
    record: dict[str, Any], position: int, position_of: dict[Any, int], refusals: Refusals
) -> list[tuple[int, int]]:
    """Returns the id of each segment of a record, and the position of its category."""
    listed, found = record.get("segments_info"), []
    if not isinstance(listed, list):
        refusals.add(position, "record", "", f"has no list 'segments_info', got {listed!r:.60}")
        return []
    for segment in listed:
        key = id_key(segment.get("id")) if isinstance(segment, dict) else None
        if not isinstance(key, int) or key not in _SEGMENT_IDS:
            refusals.add(position, "record", "a segment of", f"has no usable id: {segment!r:.80}")
        elif (category := position_of.get(id_key(segment.get("category_id")))) is None:
            shown = f"{segment.get('category_id')!r:.80}"
            problem = f"has category_id {shown}, which is not in 'categories'"
            refusals.add(position, "unknown-category", "a segment of", problem)
        else:
            found.append((key, category))
    return found
