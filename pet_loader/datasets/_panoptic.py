"""Semantic maps from COCO's panoptic files."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._cache import Entry, cached
from pet_loader.datasets._index import Index, reading
from pet_loader.datasets._json import id_key, pack_ids, read_json, records, scalars, unpack_ids
from pet_loader.datasets._parse_images import by_id, check_object_counts, image_path, pack_name
from pet_loader.engine._images import bad_image, read_labels
from pet_loader.errors import AnnotationError

_VERSION = 2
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
        path = os.path.expanduser(path)
        if not os.path.isfile(path):
            raise FileNotFoundError(f"Panoptic file '{path}' not found.")
        with reading(path):
            self._arrays, _ = cached(path, ["panoptic"], _VERSION, lambda: _parse(path))
            places = {id_key(key): i for i, key in enumerate(unpack_ids(self._arrays["image_ids"]))}
            image_ids = unpack_ids(index.image_ids)
            self._places = np.array([places.get(id_key(key), -1) for key in image_ids])
            for row in np.flatnonzero(self._places < 0).tolist():
                raise AnnotationError(f"it has no segments for image {image_ids[row]!r}")
            stuff = ~self._arrays["is_thing"]
            if label_format == "stuff_only":
                self._labels = np.cumsum(stuff) * stuff
            else:
                self._labels = (
                    np.where(stuff, np.cumsum(stuff), stuff.sum() + np.cumsum(~stuff)) - 1
                )
            if self._labels.max(initial=0) > 255:
                raise AnnotationError("it has more categories than the 256 that labels can hold")
        self._ignore_label = ignore_label

    def read(self, folder: str, row: int, size_wh: Sequence[int]) -> np.ndarray:
        """Returns the (H, W) labels of an image of the index."""
        place, arrays = self._places[row], self._arrays
        path = image_path(folder, arrays["file_names"][place])
        red, green, blue = np.moveaxis(read_labels(path, size_wh, rgb=True), 2, 0).astype(np.int32)
        segments = red + (green << 8) + (blue << 16)
        own = slice(*arrays["segment_starts"][place : place + 2])
        ids = np.append(arrays["segment_ids"][own], 0)
        labels = np.append(self._labels[arrays["segment_categories"][own]], self._ignore_label)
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
        raise AnnotationError("it should hold a panoptic file's 'annotations' and 'categories'")
    categories = by_id(file.get("categories"), "categories")
    listed = records(file.get("annotations"), "annotations")
    position_of = {key: position for position, key in enumerate(categories)}
    image_ids, names, segments = [], [], []
    for record in listed:
        image_ids.append(image_id := record.get("image_id"))
        try:
            if id_key(image_id) is None:
                raise KeyError("image_id")
            segments.append([_segment(own, position_of) for own in record["segments_info"]])
        except (KeyError, TypeError) as error:
            raise AnnotationError(
                f"the panoptic record of image {image_id!r:.80} has a missing or unknown "
                f"value: {error}"
            ) from None
        names.append(pack_name(record.get("file_name"), image_id))
    for key, count in Counter(map(id_key, image_ids)).items():
        if count > 1:
            raise AnnotationError(f"the image_id {key!r} is repeated in 'annotations'")
    flat = np.array([pair for own in segments for pair in own], np.int64).reshape(-1, 2)
    things = [category.get("isthing", 0) for category in categories.values()]
    arrays = {
        "image_ids": pack_ids(image_ids),
        "file_names": np.array(names, bytes),
        "segment_starts": _ragged.starts_of([len(own) for own in segments]),
        "segment_ids": flat[:, 0],
        "segment_categories": flat[:, 1],
        "is_thing": scalars(things, lambda i: f"isthing of category {[*categories][i]!r}") != 0,
    }
    check_object_counts(np.diff(arrays["segment_starts"]), arrays["image_ids"])
    return arrays, {}


def _segment(segment: Any, position_of: dict[Any, int]) -> tuple[Any, int]:
    if (key := id_key(segment["id"])) is None or isinstance(key, str) or key not in _SEGMENT_IDS:
        raise KeyError(segment["id"])
    return key, position_of[id_key(segment["category_id"])]
