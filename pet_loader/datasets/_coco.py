"""COCO with one item per image."""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from pet_loader import _ragged
from pet_loader.datasets._coco_base import IndexedDataset, Path
from pet_loader.datasets._index import warn_about
from pet_loader.datasets._json import summary, unpack_ids
from pet_loader.datasets._samples import Samples, Schema
from pet_loader.structures import BoxList, ImageContainer, Label

_LEAST_KEYPOINTS = 10


class COCODataset(IndexedDataset):
    """The images of a COCO file in ascending id, with an `ImageContainer` each.

    A target holds `label` and clipped xyxy `bbox`, and as wanted `mask` and `keypoints`. Labels
    count the sorted category ids from 0. Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: The JSON file.
        ann_types: Any of "bbox", "mask" and "keypoints".
        ann_fields: Options by type: `mask.mask_format` and `keypoints.flip_map`.
        transforms: Called last, on the PIL image and the target.
        is_train: Whether the file must have annotations.
        filter_crowd_ann: Whether to discard crowd annotations.
        filter_invalid_ann: Whether to discard objects whose clipped box is empty.
        filter_empty_ann: Whether to discard images without a box over a pixel wide and high, or,
            with keypoints, with fewer than 10 labelled ones.
        to_remove: 1 if a box's far corner is its last pixel.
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
        filter_crowd_ann: bool = True,
        filter_invalid_ann: bool = True,
        filter_empty_ann: bool = True,
        *,
        to_remove: int = 0,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        if is_train and kwargs.get("mosaic_prob"):
            raise NotImplementedError("Mosaic is not supported: mosaic_prob must be 0.")
        super().__init__(
            root,
            ann_file,
            ann_types,
            ann_fields,
            transforms,
            is_train,
            supported={"cls", "bbox", "mask", "keypoints"},
            exif_orientation=exif_orientation,
        )
        self._mask_format = (self.ann_fields.get("mask") or {}).get("mask_format", "poly")
        if self._mask_format not in ("poly", "mask"):
            raise ValueError(f"mask_format takes 'poly' or 'mask', got {self._mask_format!r}.")
        self._schema = Schema(
            instances=False,
            objects=bool(self.ann_types),
            masks="mask" in self.ann_types,
            to_remove=to_remove,
            exif_orientation=exif_orientation,
            **self._skeleton("keypoints" in self.ann_types),
        )
        index = self._index
        self._listed = ~index.crowd if filter_crowd_ann else np.ones_like(index.crowd)
        self._rows = np.arange(len(index.sizes_wh))
        if filter_empty_ann and self._schema.objects and index.annotated:
            self._rows = np.flatnonzero(self._has_objects())
        self._used = self._listed & self._schema.objects
        if filter_invalid_ann:
            self._drop_empty_boxes()

    @cached_property
    def img_to_anns(self) -> list[list[dict[str, Any]]]:
        """Each item's annotation dicts."""
        return [self._annotations(idx) for idx in range(len(self))]

    def pull_image(self, idx: int) -> Image.Image:
        """Returns an item's untransformed RGB image."""
        return Image.fromarray(self._pixels(idx))

    def pull_target(self, idx: int) -> list[dict[str, Any]]:
        """Returns a copy of an item's annotation dicts."""
        return copy.deepcopy(self._annotations(idx))

    def _annotations(self, idx: int) -> list[dict[str, Any]]:
        own = slice(*self._index.object_starts[self._rows[idx] :][:2])
        positions = self._index.positions[own][self._listed[own]]
        return [self.coco.dataset["annotations"][position] for position in positions]

    def _has_objects(self) -> np.ndarray:
        index = self._index
        sizeable = self._listed & (index.boxes_xywh[:, 2:] > 1).all(axis=1)
        kept = _ragged.sums(index.object_starts, sizeable) > 0
        if self._schema.keypoint_count:
            labelled = (index.keypoints[:, :, 2] > 0).sum(axis=1) * self._listed
            kept &= _ragged.sums(index.object_starts, labelled) >= _LEAST_KEYPOINTS
        return kept

    def _drop_empty_boxes(self) -> None:
        index = self._index
        limits = np.repeat(index.sizes_wh - self._schema.to_remove, np.diff(index.object_starts), 0)
        corners = np.clip(self._xyxy(index.boxes_xywh).reshape(-1, 2, 2), 0, limits[:, None])
        empty = self._used & (corners[:, 1] <= corners[:, 0]).any(axis=1)
        self._used &= ~empty
        if empty.any():
            problem = "annotations whose box is empty inside the image are dropped"
            warn_about(self.ann_file, summary(problem, unpack_ids(index.ann_ids[empty])))

    def _xyxy(self, xywh: np.ndarray) -> np.ndarray:
        near = xywh[:, :2]
        return np.hstack([near, near + np.maximum(xywh[:, 2:] - self._schema.to_remove, 0)])

    def _samples(self, items: np.ndarray) -> Samples:
        index, fields = self._index, self._images(items)
        starts, objects = _ragged.select(index.object_starts, self._rows[items])
        used = self._used[objects]
        starts, objects = _ragged.starts_of(used)[starts], objects[used]
        if self._schema.masks:
            rles = index.rles(objects)
            dense = (_ragged.sums(starts, rles.astype(bool)) > 0) | (self._mask_format == "mask")
            fields.update(rings=index.rings(objects), rles=rles, dense=dense)
        return Samples(
            object_starts=starts,
            labels=index.labels[objects].astype(np.int64),
            boxes=self._xyxy(index.boxes_xywh[objects]),
            keypoints=index.keypoints[objects] if self._schema.keypoint_count else None,
            **fields,
        )

    def _target(self, sample: Samples) -> ImageContainer:
        target = ImageContainer(sample.size_wh[0])
        if self._schema.objects:
            target["label"] = Label(target.size, sample.labels)
            target["bbox"] = BoxList(sample.boxes, target.size, to_remove=self._schema.to_remove)
        if self._schema.masks:
            target["mask"] = sample.masks(0)
        if sample.keypoints is not None:
            points = torch.from_numpy(sample.keypoints)
            target["keypoints"] = self._schema.keypoints(points, target.size)
        return target.clip_to_image(remove_empty=False)

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        starts, objects = _ragged.select(self._index.object_starts, self._rows)
        return _ragged.owners(starts), self._index.labels[objects]
