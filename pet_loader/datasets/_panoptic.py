"""Semantic maps from COCO's panoptic files."""

import os
from collections.abc import Sequence

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._cache import Entry, cached
from pet_loader.datasets._index import Index, reading
from pet_loader.datasets._json import id_key, pack_ids, read_json, records, unpack_ids
from pet_loader.datasets._parse_images import by_id, image_path
from pet_loader.engine._images import bad_image, read_labels
from pet_loader.errors import AnnotationError

_VERSION = 1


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
    segments = []
    for record in listed:
        try:
            own = [
                (int(s["id"]), position_of[id_key(s["category_id"])])
                for s in record["segments_info"]
            ]
            segments.append((record["image_id"], record["file_name"].encode(), own))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise AnnotationError(
                f"the panoptic record of image {record.get('image_id')!r} has a missing or unknown "
                f"value: {error}"
            ) from None
    flat = np.array([pair for *_, own in segments for pair in own], np.int64).reshape(-1, 2)
    arrays = {
        "image_ids": pack_ids([image_id for image_id, *_ in segments]),
        "file_names": np.array([name for _, name, _ in segments], bytes),
        "segment_starts": _ragged.starts_of([len(own) for *_, own in segments]),
        "segment_ids": flat[:, 0],
        "segment_categories": flat[:, 1],
        "is_thing": np.array(
            [bool(category.get("isthing")) for category in categories.values()], bool
        ),
    }
    return arrays, {}
