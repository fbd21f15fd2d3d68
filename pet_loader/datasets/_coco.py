"""COCO with one item per image."""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from pet_loader._base import ragged
from pet_loader._base.checks import checked, integer, number, optional
from pet_loader._base.dropped import Tally
from pet_loader._io.findings import Note
from pet_loader._plan.samples import Samples
from pet_loader.datasets import _filters
from pet_loader.datasets._coco_base import IndexedDataset, Path
from pet_loader.datasets._options import block, warn_of_keywords
from pet_loader.errors import ConfigError

_OPTIONAL = "mask", "keypoints", "parsing", "uv", "semseg"


class COCODataset(IndexedDataset):
    """The images of a COCO file in ascending id, with an `ImageContainer` each.

    A target holds `label` and clipped xyxy `bbox`, and as wanted `mask`, `keypoints`, `parsing`,
    `uv` and `semseg`. Labels count the sorted category ids from 0. Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: The JSON file.
        ann_types: Any of "bbox", "mask", "keypoints", "parsing", "uv" and "semseg".
        ann_fields: Options by type; docs/reference/datasets.md lists them.
        transforms: Called last, on the PIL image and the target.
        is_train: Whether the file must have annotations.
        filter_crowd_ann: Whether to discard crowd annotations.
        filter_invalid_ann: Whether to discard objects whose clipped box is empty.
        filter_empty_ann: Whether to discard images without a box over a pixel wide and high.
        min_keypoints: With keypoints, the least number of labelled ones in an image with objects.
            The default is 10 for every 17 of the skeleton, at most 10, and 0 without
            `filter_empty_ann`.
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
        min_keypoints: int | None = None,
        mosaic_prob: float = 0.0,
        to_remove: int = 0,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        mosaic_prob = checked("mosaic_prob", mosaic_prob, number(0, 1))
        to_remove = checked("to_remove", to_remove, integer(0, 1))
        min_keypoints = checked("min_keypoints", min_keypoints, optional(integer(0)))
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
        self._mask_format = block(self.ann_fields, "mask").get("mask_format", "poly")
        if self._mask_format not in ("poly", "mask"):
            raise ConfigError(f"mask_format takes 'poly' or 'mask', got {self._mask_format!r}.")
        self.mosaic_prob = mosaic_prob if is_train else 0.0
        index, has_objects = self._index, bool(self.ann_types - {"semseg"})
        objects = _filters.listed_objects(index, drop_crowds=filter_crowd_ann)
        self._listed = objects.kept.copy()
        self._describe(
            ["label", "bbox"] * has_objects
            + [kind for kind in _OPTIONAL if kind in self.ann_types],
            self._listed,
            mosaic=self.mosaic_prob > 0,
            to_remove=to_remove,
            exif_orientation=exif_orientation,
        )
        images = Tally("images", len(index.sizes_wh))
        if has_objects and index.annotated:
            images = self._filter_images(filter_empty_ann, min_keypoints)
        if has_objects and filter_invalid_ann:
            self._drop_empty_boxes(objects)
        is_left_out = np.repeat(~images.kept, np.diff(index.object_starts))
        objects.drop(is_left_out, "are in the images that are left out", quiet=True)
        self._rows, self._used = np.flatnonzero(images.kept), objects.kept & has_objects
        shows_objects = has_objects or "mask" in index.ann_types  # as targets, or painted
        tallies = [images, objects] if shows_objects else []
        for tally in tallies:
            tally.announce(self.ann_file)
        self._dropped = tuple(drop for tally in tallies for drop in tally.drops)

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
        return Image.fromarray(self._pixels_of(self._rows[idx]))

    def pull_target(self, idx: int) -> list[dict[str, Any]]:
        """Returns a copy of an item's annotation dicts."""
        return copy.deepcopy(self._annotations(idx))

    def _annotations(self, idx: int) -> list[dict[str, Any]]:
        objects = slice(*self._index.object_starts[self._rows[idx] :][:2])
        positions = self._index.positions[objects][self._listed[objects]]
        return [self.coco.dataset["annotations"][position] for position in positions]

    def _filter_images(self, drop_empty: bool, min_keypoints: int | None) -> Tally:
        choose = partial(_filters.filter_images, self._index, self._listed, drop_empty=drop_empty)
        if not (count := self._schema.keypoint_count):
            return choose(min_keypoints=0)
        if min_keypoints is not None or not drop_empty:
            return choose(min_keypoints=min_keypoints or 0)
        default, pets = _filters.default_min_keypoints(count), _filters.PETS_MIN_KEYPOINTS
        images = choose(min_keypoints=default)
        if default != pets and (images.kept != choose(min_keypoints=pets).kept).any():
            self._restore_hints += (
                f"Set DATA.FILTER.MIN_KEYPOINTS to {pets} to leave out images with fewer labelled "
                f"keypoints, as earlier versions did; for this skeleton the default is {default}.",
            )
        return images

    def _drop_empty_boxes(self, objects: Tally) -> None:
        empty = _filters.empty_boxes(self._index, self._schema.to_remove) & objects.kept
        objects.drop(empty, "have a box that is empty inside the image", quiet=True)
        if ids := self._index.ann_ids.at(np.flatnonzero(empty)):
            problem = "annotations whose box is empty inside the image are dropped"
            Note.about("empty-box", problem, ids).warn(self.ann_file)

    def _samples(self, items: np.ndarray) -> Samples:
        index, rows, kinds = self._index, self._rows[items], self._schema.kinds
        starts, objects = ragged.select(index.object_starts, rows)
        used = self._used[objects]
        starts, objects = ragged.starts_of(used)[starts], objects[used]
        fields = self._images(items) | self._annotations_of(objects, rows[ragged.owners(starts)])
        if "bbox" in kinds:
            fields["boxes"] = _filters.as_xyxy(index.boxes_xywh[objects], self._schema.to_remove)
        if "mask" in kinds:
            has_rle = ragged.sums(starts, index.has("rle", objects)) > 0
            fields["dense"] = has_rle | (self._mask_format == "mask")
        if "semseg" in kinds:
            fields["semseg"] = self._files.semseg(rows)
        return Samples(
            object_starts=starts, labels=index.labels[objects].astype(np.int64), **fields
        )

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        starts, objects = ragged.select(self._index.object_starts, self._rows)
        return ragged.owners(starts), self._index.labels[objects]
