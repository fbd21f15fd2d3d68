"""COCO with one item per object."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pet_loader._base import locations, ragged
from pet_loader._base.checks import checked, integer, number, optional
from pet_loader._base.dropped import Dropped
from pet_loader._io.findings import Note
from pet_loader._plan.samples import Samples
from pet_loader._plan.structures import instance_target
from pet_loader.datasets import _filters
from pet_loader.datasets._coco_base import IndexedDataset, Path
from pet_loader.datasets._detections import read_detections
from pet_loader.datasets._options import warn_of_keywords
from pet_loader.errors import ConfigError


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
        ann_fields: Options by type; docs/reference/datasets.md lists them.
        transforms: Called last, on the RGB array and the target.
        is_train: Whether to give training items.
        bbox_file: A COCO results list, whose boxes are the test items.
        image_thresh: The score that those must exceed.
        filter_crowd_ann: Whether to discard crowd annotations.
        min_keypoints: With keypoints, the least number of labelled ones in a training item. By
            default any will do.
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
        filter_crowd_ann: bool = True,
        min_keypoints: int | None = None,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        min_keypoints = checked("min_keypoints", min_keypoints, optional(integer(0)))
        image_thresh = checked("image_thresh", image_thresh, number())
        warn_of_keywords(kwargs)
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
            raise ConfigError("Semantic maps belong to whole images, so they need a coco_dataset.")
        offered: tuple[str, ...] = ()
        if is_train:
            offered = "mask", "keypoints", "parsing", "uv"
        elif not detected:
            offered = ("keypoints",)
        kinds = (kind for kind in offered if kind in self.ann_types)
        self._describe(kinds, ~index.crowd, instances=True, exif_orientation=exif_orientation)
        self._detected = detected
        if detected:
            path, to_crop = locations.named(bbox_file), transforms is not None
            found = read_detections(path, index, image_thresh, to_crop=to_crop)
            self._objects, self._rows, self._labels, self._boxes, self._scores, drops = found
            self._restore_hints = ()
        else:
            self._objects, drops = self._filter_objects(filter_crowd_ann, min_keypoints)
            self._rows = ragged.owners(index.object_starts)[self._objects]
            self._labels, self._boxes = index.labels[self._objects], index.boxes_xywh[self._objects]
            self._scores = np.ones(len(self._objects), np.float32)
        self._dropped = tuple(drops)

    @cached_property
    def ann_ids(self) -> list[Any]:
        """Each item's annotation id; for a detection, its position in `bbox_file`."""
        return self._objects.tolist() if self._detected else self._index.ann_ids.at(self._objects)

    def pull_image(self, idx: int) -> np.ndarray:
        """Returns the whole image of an item, as an (H, W, 3) RGB array."""
        return self._pixels_of(self._rows[idx])

    def _filter_objects(
        self, drop_crowds: bool, min_keypoints: int | None
    ) -> tuple[np.ndarray, list[Dropped]]:
        index = self._index
        objects = _filters.listed_objects(index, drop_crowds=drop_crowds)
        if self.is_train:
            _filters.drop_untrainable(objects, index, self.ann_types, min_keypoints)
        sizeless = (index.boxes_xywh[:, 2:].max(axis=1) <= 0) & objects.kept
        objects.drop(sizeless, "have a box of zero size", quiet=True)
        if ids := index.ann_ids.at(np.flatnonzero(sizeless)):
            problem = "annotations whose box has zero size cannot be cropped, and are dropped"
            Note.about("empty-box", problem, ids).warn(self.ann_file)
        objects.announce(self.ann_file)
        return np.flatnonzero(objects.kept), objects.drops

    def _item(self, idx: int) -> tuple[Any, Any]:
        return self.pull_image(idx), instance_target(self._samples(np.array([idx])), 0)

    def _samples(self, items: np.ndarray) -> Samples:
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
