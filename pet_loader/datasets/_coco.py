"""COCO with one item per image."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from pet_loader import _ragged
from pet_loader.datasets._coco_base import IndexedDataset, Path
from pet_loader.datasets._index import warn_about
from pet_loader.datasets._json import summary, unpack_ids
from pet_loader.datasets._mosaic import combine, draw_tiles, mosaic_plan
from pet_loader.datasets._samples import Samples
from pet_loader.datasets._targets import image_target
from pet_loader.engine._draws import Draws, current_draws
from pet_loader.engine._images import to_rgb
from pet_loader.engine._render import compose

_LEAST_KEYPOINTS = 10
_BLOCK_IMAGES = 2048
_OPTIONAL = "mask", "keypoints", "parsing", "uv", "semseg"


class COCODataset(IndexedDataset):
    """The images of a COCO file in ascending id, with an `ImageContainer` each.

    A target holds `label` and clipped xyxy `bbox`, and as wanted `mask`, `keypoints`, `parsing`,
    `uv` and `semseg`. Labels count the sorted category ids from 0. Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: The JSON file.
        ann_types: Any of "bbox", "mask", "keypoints", "parsing", "uv" and "semseg".
        ann_fields: Options by type; docs/datasets.md lists them.
        transforms: Called last, on the PIL image and the target.
        is_train: Whether the file must have annotations.
        filter_crowd_ann: Whether to discard crowd annotations.
        filter_invalid_ann: Whether to discard objects whose clipped box is empty.
        filter_empty_ann: Whether to discard images without a box over a pixel wide and high, or,
            with keypoints, with fewer than 10 labelled ones.
        mosaic_prob: In training, the share of items that are joined with three others.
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
        mosaic_prob: float = 0.0,
        to_remove: int = 0,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        if not 0 <= mosaic_prob <= 1:
            raise ValueError(f"mosaic_prob takes a number from 0 to 1, got {mosaic_prob!r}.")
        super().__init__(
            root,
            ann_file,
            ann_types,
            ann_fields,
            transforms,
            is_train,
            exif_orientation=exif_orientation,
        )
        self._mask_format = (self.ann_fields.get("mask") or {}).get("mask_format", "poly")
        if self._mask_format not in ("poly", "mask"):
            raise ValueError(f"mask_format takes 'poly' or 'mask', got {self._mask_format!r}.")
        self.mosaic_prob = mosaic_prob if is_train else 0.0
        index, has_objects = self._index, bool(self.ann_types - {"semseg"})
        self._listed = ~index.crowd if filter_crowd_ann else np.ones_like(index.crowd)
        self._describe(
            ["label", "bbox"] * has_objects
            + [kind for kind in _OPTIONAL if kind in self.ann_types],
            self._listed,
            mosaic=self.mosaic_prob > 0,
            to_remove=to_remove,
            exif_orientation=exif_orientation,
        )
        self._rows = np.arange(len(index.sizes_wh))
        if filter_empty_ann and has_objects and index.annotated:
            self._rows = np.flatnonzero(self._has_objects())
        self._used = self._listed & has_objects
        if filter_invalid_ann:
            self._drop_empty_boxes()

    @cached_property
    def img_to_anns(self) -> list[list[dict[str, Any]]]:
        """Each item's annotation dicts."""
        return [self._annotations(idx) for idx in range(len(self))]

    @cached_property
    def id_to_img_map(self) -> dict[int, Any]:
        """Each index's image id. This and the next three serve maskrcnn-benchmark's evaluation."""
        return dict(enumerate(self.ids))

    @cached_property
    def categories(self) -> dict[Any, str]:
        """Each category id's name."""
        return dict(zip(self._index.category_ids, self.classes, strict=True))

    @cached_property
    def contiguous_category_id_to_json_id(self) -> dict[int, Any]:
        """The category id of each label, counted from 1."""
        return dict(enumerate(self._index.category_ids, 1))

    @cached_property
    def json_category_id_to_contiguous_id(self) -> dict[Any, int]:
        """The label of each category id, counted from 1."""
        return {key: label for label, key in self.contiguous_category_id_to_json_id.items()}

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

    def _blocks(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yields runs of images, their objects, and the offsets of each image's among those.

        Temporary arrays for a whole file would stay in every rank's heap.
        """
        for first in range(0, len(self._index.sizes_wh), _BLOCK_IMAGES):
            starts = self._index.object_starts[first : first + _BLOCK_IMAGES + 1]
            yield slice(first, first + _BLOCK_IMAGES), slice(*starts[[0, -1]]), starts - starts[0]

    def _has_objects(self) -> np.ndarray:
        index = self._index
        kept = np.empty(len(index.sizes_wh), bool)
        for rows, own, starts in self._blocks():
            listed, (_, _, width, height) = self._listed[own], index.boxes_xywh[own].T
            kept[rows] = _ragged.sums(starts, listed & (width > 1) & (height > 1)) > 0
            if self._schema.keypoint_count:
                labelled = (index.keypoints[own, :, 2] > 0).sum(axis=1) * listed
                kept[rows] &= _ragged.sums(starts, labelled) >= _LEAST_KEYPOINTS
        return kept

    def _drop_empty_boxes(self) -> None:
        index, to_remove = self._index, self._schema.to_remove
        empty = np.zeros_like(self._used)
        for rows, own, starts in self._blocks():
            corners = self._xyxy(index.boxes_xywh[own])
            for axis in range(2):
                limits = np.repeat(index.sizes_wh[rows, axis] - to_remove, np.diff(starts))
                near, far = (np.clip(corners[:, side], 0, limits) for side in (axis, axis + 2))
                empty[own] |= far <= near
        empty &= self._used
        self._used &= ~empty
        if empty.any():
            problem = "annotations whose box is empty inside the image are dropped"
            warn_about(self.ann_file, summary(problem, unpack_ids(index.ann_ids[empty])))

    def _xyxy(self, xywh: np.ndarray) -> np.ndarray:
        near = xywh[:, :2]
        return np.hstack([near, near + np.maximum(xywh[:, 2:] - self._schema.to_remove, 0)])

    def _item(self, idx: int) -> tuple[Any, Any]:
        if not self._schema.mosaic:
            return super()._item(idx)
        sample = self._samples(np.array([idx]), current_draws().next_slot())
        tiles = np.asarray(sample.tiles)
        pixels = compose(
            mosaic_plan(tiles)[0], 0, lambda i: to_rgb(self.pull_image(tiles["item"][0, i]))
        )
        return Image.fromarray(pixels), image_target(sample, 0, self._schema.kinds)

    def _samples(self, items: np.ndarray, draws: Draws | None) -> Samples:
        if draws is None:
            return self._plain_samples(items)
        tiles = draw_tiles(
            items,
            len(self),
            lambda some: self._index.sizes_wh[self._rows[some]].astype(np.int64),
            self.mosaic_prob,
            draws,
        )
        return combine(self._plain_samples(tiles["item"][tiles["item"] >= 0]), tiles)

    def _plain_samples(self, items: np.ndarray) -> Samples:
        index, rows, kinds = self._index, self._rows[items], self._schema.kinds
        starts, objects = _ragged.select(index.object_starts, rows)
        used = self._used[objects]
        starts, objects = _ragged.starts_of(used)[starts], objects[used]
        fields = self._images(items) | self._annotations_of(objects, rows[_ragged.owners(starts)])
        if "bbox" in kinds:
            fields["boxes"] = self._xyxy(index.boxes_xywh[objects])
        if "mask" in kinds:
            has_rle = _ragged.sums(starts, index.has("rle", objects)) > 0
            fields["dense"] = has_rle | (self._mask_format == "mask")
        if "semseg" in kinds:
            fields["semseg"] = self._files.semseg(rows)
        return Samples(
            object_starts=starts, labels=index.labels[objects].astype(np.int64), **fields
        )

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        starts, objects = _ragged.select(self._index.object_starts, self._rows)
        return _ragged.owners(starts), self._index.labels[objects]
