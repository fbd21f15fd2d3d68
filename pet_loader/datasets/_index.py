"""The annotation index: one COCO file as flat, read-only arrays."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from pet_loader._base import locations
from pet_loader._base.strings import Strings
from pet_loader._io import cache, stamps, storage
from pet_loader._io.findings import Note, reading
from pet_loader._io.json_text import read_json
from pet_loader.datasets._ids import Ids
from pet_loader.datasets._parse_coco import OPTIONAL_TYPES, VERSION, parse_coco
from pet_loader.datasets._parse_images import fits_the_disk
from pet_loader.errors import AnnotationError, with_kind
from pet_loader.structures._rings import Rings


class Index:
    """Images in ascending id. Image i owns the objects `object_starts[i]:object_starts[i + 1]`.

    Args:
        path: The COCO JSON file.
        root: The image directory.
        ann_types: The types to read. Boxes always are.
        exif_orientation: How to read a size that the file leaves out.
        skip_fields: Exporters' fields to pass over, such as "ignore".
    """

    def __init__(
        self,
        path: str,
        root: str,
        ann_types: Iterable[str],
        *,
        exif_orientation: bool,
        skip_fields: Iterable[str] = (),
    ):
        self.path, self._root = locations.absolute(path), locations.absolute(root)
        self.ann_types = sorted(OPTIONAL_TYPES.keys() & set(ann_types))
        self._options: dict[str, Any] = {
            "exif_orientation": exif_orientation,
            "skip_fields": sorted(skip_fields),
        }
        self._key = stamps.key_of(path, [locations.real(root), self.ann_types, self._options])
        self._stamp = _stamp(path)
        with reading(path):
            self._arrays, facts = self._entry(self._stamp)
        for note in facts["notes"]:
            Note(*note).warn(path)
        self.annotated: bool = facts["annotated"]
        self.category_ids: list[Any] = facts["category_ids"]
        self.classes: list[str] = facts["classes"]
        self.labels_as_listed: list[int] = facts["labels_as_listed"]  # in the file's order
        self.has_skeleton: list[bool] = facts["has_skeleton"]
        self.partners: list[int] | None = facts.get("partners")
        self.keypoint_names: list[str] = list(facts.get("names", ()))
        self.unpaired_keypoints: list[str] = facts.get("unpaired", [])
        self.unknown_images: int = facts["unknown_images"]  # annotations left out for that
        self.honoured_fields: list[str] = facts["honoured_fields"]

        self.image_ids = Ids.from_arrays(self._arrays, "image_ids")
        self.file_names = Strings.from_arrays(self._arrays, "file_names")
        self.sizes_wh = self._arrays["sizes_wh"]
        self.image_positions = self._arrays["image_positions"]  # in the file's list of images
        self.object_starts = self._arrays["object_starts"]
        self.positions = self._arrays["positions"]  # in the file's list of annotations
        self._slots = self._arrays["slots"]  # among the polygons, keypoints and texts
        self.ann_ids = Ids.from_arrays(self._arrays, "ann_ids")
        self.labels = self._arrays["labels"]
        self.boxes_xywh = self._arrays["boxes_xywh"]
        self.rewritten = self._arrays["rewritten"]  # the box is not the file's `bbox`
        self.areas = self._arrays["areas"]
        self.crowd = self._arrays["crowd"]
        self.ignored = self._arrays["ignored"]

    @property
    def keypoint_count(self) -> int:
        """The size of the skeleton."""
        return self._arrays["keypoints"].shape[1]

    def keypoints(self, objects: np.ndarray) -> np.ndarray:
        """Returns the objects' (K, 3) keypoints."""
        return self._arrays["keypoints"].take(self._keypoint_rows(objects), axis=0)

    def labelled_keypoints(self, objects: np.ndarray | slice) -> np.ndarray:
        """Returns how many keypoints of each object are labelled."""
        return self._arrays["keypoints_labelled"][self._keypoint_rows(objects)]

    def any_keypoint_value(self) -> np.ndarray:
        """Tells which objects have a positive number among their keypoints, labelled or not."""
        return (self._arrays["keypoints"].max(axis=(1, 2)) > 0)[self._keypoint_rows(slice(None))]

    def rings(self, objects: np.ndarray) -> Rings:
        """Returns the objects' polygons."""
        names = "ring_owner_starts", "ring_starts", "vertices"
        return Rings(*(self._arrays[name] for name in names)).take(self._slots[objects])

    def has(self, kind: str, objects: np.ndarray) -> np.ndarray:
        """Tells which objects have an "rle", a "parsing" or a "uv"; "ring_owner" is polygons."""
        starts, slots = self._arrays[f"{kind}_starts"], self._slots[objects]
        return starts[slots + 1] > starts[slots]

    def text(self, kind: str, position: int) -> bytes:
        """Returns an object's RLE counts, or the JSON of its "parsing" or "uv"; b"" for none."""
        slot = self._slots[position]
        start, stop = self._arrays[f"{kind}_starts"][slot : slot + 2]
        return self._arrays[f"{kind}_bytes"][start:stop].tobytes()

    def forget_sizes(self) -> bool:
        """Drops the cached index if it holds sizes that were read from headers, and tells if so."""
        measured = len(self._arrays["measured"]) > 0
        if measured:
            cache.remove(self._key)
        return measured

    def read_file(self) -> Any:
        """Returns the file's value, once sure that it is still what was indexed."""
        _stamp(self.path)  # names a file that is gone
        with reading(self.path):
            file = read_json(self.path)
            stamp = _stamp(self.path)
            if stamp != self._stamp and not self._equals(self._entry(stamp)):
                message = "it has changed since the dataset was built; build the dataset again"
                raise AnnotationError(message, kind="file-changed")
        return file

    def _entry(self, stamp: list[Any]) -> cache.Entry:
        parse = partial(parse_coco, self.path, self._root, self.ann_types, **self._options)
        return cache.shared(self._key, stamp, parse, current=partial(fits_the_disk, self._root))

    def _equals(self, entry: cache.Entry) -> bool:
        """Tells whether an entry is this index, as after a file was touched or copied back."""
        arrays, facts = entry
        return (
            (facts["category_ids"], facts["classes"]) == (self.category_ids, self.classes)
            and arrays.keys() == self._arrays.keys()
            and all(np.array_equal(array, self._arrays[name]) for name, array in arrays.items())
        )

    def _keypoint_rows(self, objects: np.ndarray | slice) -> np.ndarray:
        return self._arrays["keypoint_rows"][self._slots[objects]]


def _stamp(path: str) -> list[Any]:
    if not storage.isfile(path):
        raise with_kind(FileNotFoundError(f"Ann file '{path}' not found."), "not-found", path=path)
    return [VERSION, *stamps.stamp_of(path)]
