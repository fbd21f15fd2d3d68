"""Reads an index's masks and label maps on demand."""

import contextlib
import math
import os
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from pet_loader._base import locations
from pet_loader._base.checks import literal
from pet_loader._io import storage
from pet_loader._io.images import read_labels
from pet_loader._io.json_text import decode
from pet_loader._io.on_threads import read_once
from pet_loader._plan.samples import objects_array
from pet_loader.datasets._index import Index
from pet_loader.datasets._options import block
from pet_loader.datasets._panoptic import Panoptic
from pet_loader.errors import ConfigError, DataWarning, ImageError, with_kind
from pet_loader.structures._label_maps import mirror_table
from pet_loader.structures._rle import decode_rle

_FORMATS = "mask", "poly"
_LABEL_FORMATS = "thing_only", "stuff_only", "stuff_thing"
_PROBED_MAPS = 16


def semseg_needs_objects(ann_fields: Mapping[str, Any]) -> bool:
    """Tells whether semantic maps are painted from the annotations' masks."""
    options = block(ann_fields, "semseg")
    painted = options.get("semseg_format", "mask") == "poly"
    return painted and options.get("label_format", "thing_only") == "thing_only"


class LabelFiles:
    """Gives the `Load`s of a COCO dataset. Nothing is read until they are called.

    Args:
        index: The annotations.
        root: The image directory. Parsing files lie in folders beside it.
        ann_types: The types in use.
        ann_fields: Their options.
        listed: Which objects are painted into semantic maps.
    """

    def __init__(
        self,
        index: Index,
        root: str,
        ann_types: set[str],
        ann_fields: Mapping[str, Any],
        listed: np.ndarray,
    ):
        self._index, self._beside, self._listed = index, os.path.dirname(root), listed
        self._options = options = block(ann_fields, "semseg")
        self._painted = semseg_needs_objects(ann_fields)
        self._panoptic: Panoptic | None = None
        self.has_label_images = options.get("semseg_format", "mask") == "mask"
        parsing_pairs = _pairs(block(ann_fields, "parsing").get("flip_map"))
        uv_root = block(ann_fields, "uv").get("uv_root")
        self.schema: dict[str, Any] = {}
        if "parsing" in ann_types:
            self.schema["parsing_flip_map"] = parsing_pairs
        if "uv" in ann_types and uv_root:
            self.schema["uv_root"] = locations.absolute(locations.named(uv_root))
        if "semseg" in ann_types:
            self.schema["semseg_flip_map"] = _pairs(options.get("flip_map"))
            self.schema["ignore_label"] = options.get("ignore_label", 255)
            self._prepare_semseg()
            if self.has_label_images:
                present = read_once(self._some_labels, title="Reading label maps")
                if warning := self.ignored_foreground(present):
                    warnings.warn(warning, stacklevel=4)

    def bitmaps(self, objects: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns the `Load` of each object's RLE, or None. `rows` are the objects' images."""
        loads = np.full(len(objects), None)
        for i in np.flatnonzero(self._index.has("rle", objects)):
            loads[i] = partial(self._bitmap, objects[i], rows[i])
        return loads

    def parsing(self, objects: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns the `Load` of each object's part labels."""
        return objects_array(
            [partial(self._parsing, *pair) for pair in zip(objects, rows, strict=True)]
        )

    def uv(self, objects: np.ndarray) -> np.ndarray:
        """Returns the `Load` of each object's DensePose entry."""
        return objects_array([partial(self._uv, position) for position in objects])

    def semseg(self, rows: np.ndarray) -> np.ndarray:
        """Returns the `Load` of each image's semantic map."""
        return objects_array([partial(self._semseg, row) for row in rows])

    def ignored_foreground(self, present: set[int]) -> DataWarning | None:
        """Returns a warning if label images hold the ignore label and at most one other."""
        ignored = self.schema["ignore_label"]
        if not self.has_label_images or ignored not in present or len(present) > 2:
            return None
        others = " and ".join(map(str, present - {ignored})) or "nothing else"
        message = (
            f"The label maps read from '{self._seg_root}' hold the ignore_label {ignored} and "
            f"{others}, so their foreground may be ignored. Save masks of 0 and 255 as 0 and 1, or "
            "change ignore_label or label_shift in annotation_fields.semseg."
        )
        return DataWarning(message, kind="label-ignored", path=self._seg_root)

    def _some_labels(self) -> set[int]:
        """Returns the labels of a few maps. It stops at two classes, usually in the first."""
        count, present = len(self._index.sizes_wh), set[int]()
        for row in range(0, count, math.ceil(count / _PROBED_MAPS) or 1):
            with contextlib.suppress(ImageError):  # the loader names it, if the image is used
                present.update(np.flatnonzero(np.bincount(self._semseg(row, {}).ravel())).tolist())
            if len(present - {self.schema["ignore_label"]}) > 1:
                break
        return present

    def _prepare_semseg(self) -> None:
        options, ignored = self._options, self.schema["ignore_label"]
        form = options.get("semseg_format", "mask")
        labels = options.get("label_format", "thing_only")
        if form not in _FORMATS or labels not in _LABEL_FORMATS or ignored not in range(256):
            raise ConfigError(
                f"semseg takes a semseg_format in {_FORMATS}, a label_format in {_LABEL_FORMATS} "
                f"and an ignore_label in 0..255, got {form!r}, {labels!r} and {ignored!r}."
            )
        self._shift = int(options.get("label_shift", 1 if self._painted else 0))
        if self._painted:
            if not 0 <= self._shift <= 256 - len(self._index.classes):
                raise ConfigError(
                    f"{len(self._index.classes)} classes from label_shift {self._shift} do not fit "
                    "a painted semantic map, whose labels are 0..255."
                )
            if (label := ignored - self._shift) in self._index.labels:
                message = (
                    f"The class {self._index.classes[label]!r} is painted as {ignored}, which is "
                    "the ignore_label. Change that, or label_shift, in annotation_fields.semseg."
                )
                warning = DataWarning(message, kind="label-ignored", path=self._index.path)
                warnings.warn(warning, stacklevel=5)
            return
        for key in ("seg_root", "seg_json") if form == "poly" else ("seg_root",):
            if not options.get(key):
                raise ConfigError(
                    f"Semantic maps in this format need annotation_fields.semseg.{key}."
                )
        self._seg_root = locations.absolute(locations.named(options["seg_root"]))
        if not storage.isdir(self._seg_root):
            error = NotADirectoryError(f"Semseg dir '{options['seg_root']}' not found.")
            raise with_kind(error, "not-found", path=self._seg_root)
        if form == "poly":
            self._panoptic = Panoptic(options["seg_json"], self._index, labels, ignored)

    def _size(self, row: int) -> list[int]:
        return self._index.sizes_wh[row].tolist()

    def _png(self, folder: str, row: int) -> np.ndarray:
        name = os.fsdecode(self._index.file_names[row])
        stem = os.path.splitext(os.path.basename(name) if os.path.isabs(name) else name)[0]
        return read_labels(os.path.join(folder, f"{stem}.png"), self._size(row))

    def _bitmap(self, position: int, row: int, files: Any) -> np.ndarray:
        rle = {"size": self._size(row)[::-1], "counts": self._index.text("rle", position)}
        return decode_rle(rle)

    def _parsing(self, position: int, row: int, files: dict[Any, Any]) -> np.ndarray:
        person = decode(self._index.text("parsing", position) or b"null")
        if person is None:
            return np.zeros(self._size(row)[::-1], np.uint8)
        if isinstance(person, str):
            return read_labels(os.path.join(self._beside, "parsing", person), self._size(row))
        if (self, row) not in files:
            folders = (os.path.join(self._beside, name) for name in ("Category_ids", "Human_ids"))
            files[self, row] = [self._png(folder, row) for folder in folders]
        parts, people = files[self, row]
        return parts * (people == person)

    def _uv(self, position: int, files: Any) -> list[Any]:
        return decode(self._index.text("uv", position) or b"[]")

    def _semseg(self, row: int, files: Any) -> np.ndarray:
        if self._panoptic is not None:
            return self._panoptic.read(self._seg_root, row, self._size(row))
        if not self._painted:
            return self._png(self._seg_root, row) + np.uint8(self._shift % 256)
        index, labels = self._index, np.zeros(self._size(row)[::-1], np.uint8)
        objects = np.arange(*index.object_starts[row : row + 2])
        objects = objects[self._listed[objects]]
        rings, mask = index.rings(objects), np.empty_like(labels)
        for i, load in enumerate(self.bitmaps(objects, np.full(len(objects), row))):
            rings.draw(i, mask)
            shown = mask if load is None else load(files)
            np.putmask(labels, shown > 0, int(index.labels[objects[i]]) + self._shift)
        return labels


def _pairs(flip_map: Any) -> tuple[tuple[int, ...], ...]:
    flip_map = literal(flip_map) or ()
    try:
        mirror_table(flip_map)
    except ValueError as error:
        raise ConfigError(f"annotation_fields: {error}") from None
    return tuple(map(tuple, flip_map))
