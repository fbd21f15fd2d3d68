"""The annotation index: one COCO file as flat, read-only arrays."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets import _cache
from pet_loader.datasets._json import id_key, read_json, unpack_ids
from pet_loader.datasets._parse_coco import VERSION, parse_coco
from pet_loader.datasets._parse_images import fits_the_disk
from pet_loader.errors import AnnotationError, DataWarning
from pet_loader.structures._rings import Rings


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Puts the file's name before the cause of any `AnnotationError`."""
    try:
        yield
    except AnnotationError as error:
        raise AnnotationError(f"Annotation file '{path}': {error}.") from None


def warn_about(path: str, note: str) -> None:
    """Gives a warning that names the file."""
    warnings.warn(f"Annotation file '{path}': {note}.", DataWarning, stacklevel=4)


class Index:
    """Images in ascending id. Image i owns the objects `object_starts[i]:object_starts[i + 1]`.

    Args:
        path: The COCO JSON file.
        root: The image directory.
        ann_types: The types whose faults are reported.
        exif_orientation: How to read a size that the file leaves out.
    """

    def __init__(self, path: str, root: str, ann_types: Iterable[str], *, exif_orientation: bool):
        if not os.path.isfile(path):
            raise FileNotFoundError(f"Ann file '{path}' not found.")
        variant = [os.path.realpath(root), exif_orientation]
        self._key = _cache.key_of(path, variant)
        with reading(path):
            self._arrays, facts = _cache.cached(
                path,
                variant,
                VERSION,
                lambda: parse_coco(path, root, exif_orientation=exif_orientation),
                current=partial(fits_the_disk, root),
            )
            for kind in ("any", *sorted(ann_types)):
                if kind in facts["errors"]:
                    raise AnnotationError(facts["errors"][kind])
                for note in facts["notes"].get(kind, ()):
                    warn_about(path, note)
        self.path = os.path.abspath(path)
        self.annotated: bool = facts["annotated"]
        self.category_ids: list[Any] = facts["category_ids"]
        self.classes: list[str] = facts["classes"]
        self.has_skeleton: list[bool] = facts["has_skeleton"]
        self.partners: list[int] | None = facts.get("partners")

        self.image_ids = self._arrays["image_ids"]
        self.file_names = self._arrays["file_names"]
        self.sizes_wh = self._arrays["sizes_wh"]
        self.object_starts = self._arrays["object_starts"]
        self.positions = self._arrays["positions"]  # in the file's list of annotations
        self._slots = self._arrays["slots"]  # among the polygons and texts
        self.ann_ids = self._arrays["ann_ids"]
        self.labels = self._arrays["labels"]
        self.boxes_xywh = self._arrays["boxes_xywh"]
        self.areas = self._arrays["areas"]
        self.crowd = self._arrays["crowd"]

    @property
    def keypoints(self) -> np.ndarray:
        """(objects, K, 3) values. They are there if "keypoints" was among the types."""
        return self._arrays["keypoints"]

    def rings(self, objects: np.ndarray) -> Rings:
        """Returns the objects' polygons."""
        names = "ring_owner_starts", "ring_starts", "vertices"
        return Rings(*(self._arrays[name] for name in names)).take(self._slots[objects])

    def has(self, kind: str, objects: np.ndarray) -> np.ndarray:
        """Tells which objects have an "rle", a "parsing" or a "uv"."""
        starts, slots = self._arrays[f"{kind}_starts"], self._slots[objects]
        return starts[slots + 1] > starts[slots]

    def text(self, kind: str, position: int) -> bytes:
        """Returns an object's RLE counts, or the JSON of its "parsing" or "uv"; b"" for none."""
        start, stop = self._arrays[f"{kind}_starts"][self._slots[position] :][:2]
        return self._arrays[f"{kind}_bytes"][start:stop].tobytes()

    def forget_sizes(self) -> bool:
        """Drops the cached index if it holds sizes that were read from headers, and tells if so."""
        if measured := len(self._arrays["measured"]) > 0:
            _cache.remove(self._key)
        return measured

    def load_coco(self) -> Any:
        """Returns the file in pycocotools, with what that needs filled in from the index.

        Annotation ids that are not all whole numbers become positions, counted from 1.
        """
        from pycocotools.coco import COCO

        with reading(self.path):
            file = read_json(self.path)
        file["info"] = file.get("info") or {}
        file["categories"] = file.get("categories") or []
        file["annotations"] = file.get("annotations") or []
        sizes = dict(
            zip(map(id_key, unpack_ids(self.image_ids)), self.sizes_wh.tolist(), strict=True)
        )
        for image in file["images"]:
            image["width"], image["height"] = sizes[id_key(image["id"])]
        columns = {"bbox": self.boxes_xywh.tolist(), "area": self.areas.tolist()}
        ann_ids, crowd = unpack_ids(self.ann_ids), self.crowd.astype(int).tolist()
        numbered = all(type(value) is int for value in ann_ids)  # COCOeval keeps ids as floats
        image_ids = unpack_ids(self.image_ids[_ragged.owners(self.object_starts)])
        for i, (position, label) in enumerate(zip(self.positions, self.labels, strict=True)):
            record = file["annotations"][position]
            record.update({k: v[i] for k, v in columns.items() if not _numeric(record.get(k))})
            record.update(image_id=image_ids[i], category_id=self.category_ids[label])
            record.update(id=ann_ids[i] if numbered else int(position) + 1, iscrowd=crowd[i])
            if "keypoints" in self._arrays and self.keypoints.size:
                if not _numeric(record.get("keypoints")):
                    record["keypoints"] = self.keypoints[i].ravel().tolist()
                if not _numeric(record.get("num_keypoints")):
                    record["num_keypoints"] = int((self.keypoints[i, :, 2] > 0).sum())
        for position, record in enumerate(file["annotations"]):  # those of unknown images
            for key, default in ("id", -1 - position), ("image_id", None), ("category_id", None):
                if id_key(record.get(key)) is None:
                    record[key] = default
        coco = COCO()
        coco.dataset = file
        with contextlib.redirect_stdout(io.StringIO()):
            coco.createIndex()
        return coco


def _numeric(value: Any) -> bool:
    """Tells whether a value is a number, or a list of some."""
    values = value if isinstance(value, list) else [value]
    return bool(values) and set(map(type, values)) <= {int, float}
