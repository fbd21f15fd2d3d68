"""COCO with one item per object."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._coco_base import IndexedDataset, Path
from pet_loader.datasets._detections import read_detections
from pet_loader.datasets._index import reading
from pet_loader.datasets._json import id_key, summary, unpack_ids
from pet_loader.datasets._samples import Samples
from pet_loader.datasets._targets import instance_target
from pet_loader.engine._draws import Draws
from pet_loader.errors import AnnotationError


class COCOInstanceDataset(IndexedDataset):
    """The objects of a COCO file, by image id and then file order, as `KeypointsInstance`s.

    Training items are the objects that are no crowd, have an area and reach into the image. With
    keypoints or DensePose they need some. With those or parsing, they must be of category 1 or of
    one that names keypoints. Test items are all objects that are no crowd, or a detector's boxes.
    Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: The JSON file.
        ann_types: Any of "bbox", "mask", "keypoints", "parsing" and "uv". Test items load only
            the keypoints.
        ann_fields: Options by type; docs/datasets.md lists them.
        transforms: Called last, on the RGB array and the target.
        is_train: Whether to give training items.
        bbox_file: A COCO results list, whose boxes are the test items.
        image_thresh: The score that those must exceed.
        exif_orientation: Whether to turn images as their EXIF tags say.
    """

    def __init__(
        self,
        root: Path,
        ann_file: Path,
        ann_types: Iterable[str],
        ann_fields: Mapping[str, Any] | None = None,
        transforms: Callable[..., Any] | None = None,
        is_train: bool = False,
        bbox_file: Path = "",
        image_thresh: float = 0.0,
        *,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        super().__init__(
            root,
            ann_file,
            ann_types,
            ann_fields,
            transforms,
            is_train,
            exif_orientation=exif_orientation,
        )
        index, detected = self._index, bool(bbox_file) and not is_train
        if "semseg" in self.ann_types:
            raise ValueError("Semantic maps belong to whole images, so they need a coco_dataset.")
        offered = (
            ()
            if detected
            else ("mask", "keypoints", "parsing", "uv")
            if is_train
            else ("keypoints",)
        )
        kinds = (kind for kind in offered if kind in self.ann_types)
        self._describe(kinds, ~index.crowd, instances=True, exif_orientation=exif_orientation)
        if detected:
            found = read_detections(os.path.expanduser(bbox_file), index, image_thresh)
            self._ann_ids, self._rows, self._labels, self._boxes, self._scores = found
        else:
            rows = _ragged.owners(index.object_starts)
            self._objects = np.flatnonzero(self._trainable(rows) if is_train else ~index.crowd)
            self._ann_ids, self._rows = index.ann_ids[self._objects], rows[self._objects]
            self._labels, self._boxes = index.labels[self._objects], index.boxes_xywh[self._objects]
            self._scores = np.ones(len(self._objects), np.float32)
        if transforms is not None and len(
            empty := np.flatnonzero(self._boxes[:, 2:].max(axis=1) <= 0)
        ):
            with reading(os.fspath(bbox_file) if detected else self.ann_file):
                which = "entries" if detected else "annotations"
                problem = f"the boxes of some {which} have zero size, and cannot be cropped"
                raise AnnotationError(summary(problem, unpack_ids(self._ann_ids[empty])))

    @cached_property
    def ann_ids(self) -> list[Any]:
        """Each item's annotation id; for a detection, its position in `bbox_file`."""
        return unpack_ids(self._ann_ids)

    def pull_image(self, idx: int) -> np.ndarray:
        """Returns the whole image of an item, as an (H, W, 3) RGB array."""
        return self._pixels(idx)

    def _trainable(self, rows: np.ndarray) -> np.ndarray:
        index = self._index
        reaches = (index.boxes_xywh[:, :2] <= index.sizes_wh[rows]).all(axis=1)
        kept = ~index.crowd & (index.areas > 0) & reaches
        if {"keypoints", "parsing", "uv"} & self.ann_types:
            is_first = np.array([id_key(key) == 1 for key in index.category_ids], bool)
            kept &= (is_first | np.array(index.has_skeleton, bool))[index.labels]
        if "keypoints" in self.ann_types:
            kept &= index.keypoints.max(axis=(1, 2)) > 0
        if "uv" in self.ann_types:
            kept &= index.has("uv", np.arange(len(kept)))
        return kept

    def _item(self, idx: int) -> tuple[Any, Any]:
        return self.pull_image(idx), instance_target(self._samples(np.array([idx]), None), 0)

    def _samples(self, items: np.ndarray, draws: Draws | None) -> Samples:
        fields = self._images(items)
        if self._schema.kinds:
            fields |= self._annotations_of(self._objects[items], self._rows[items])
        return Samples(
            object_starts=np.arange(len(items) + 1),
            labels=self._labels[items].astype(np.int64),
            boxes=self._boxes[items],
            scores=self._scores[items],
            **fields,
        )

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self)), self._labels
