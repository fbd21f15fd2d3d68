"""Chooses the images and objects of an index that a dataset gives, and counts the others."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.dropped import Tally
from pet_loader.datasets._ids import id_key
from pet_loader.datasets._index import Index

PETS_MIN_KEYPOINTS = 10  # of a person's 17

_BLOCK_IMAGES = 2048
_KEEP_CROWDS = "Set DATA.FILTER.CROWD to false to keep them."
_KEEP_EMPTY = "Set DATA.FILTER.EMPTY to false to keep them."
_KEEP_IGNORED = "List ignore in annotation_fields.bbox.skip_fields to keep them."
_KEEP_KEYPOINTS = "Lower DATA.FILTER.MIN_KEYPOINTS to keep them."


def default_min_keypoints(count: int) -> int:
    """Returns Pet's 10 of 17 for a skeleton of `count` keypoints, but never over 10."""
    return min(PETS_MIN_KEYPOINTS, math.ceil(count * PETS_MIN_KEYPOINTS / 17))


def listed_objects(index: Index, *, drop_crowds: bool) -> Tally:
    """Returns the objects that are left after the filters that all datasets share."""
    objects = Tally("objects", len(index.labels), lost=index.unknown_images)
    objects.note(index.unknown_images, "are of unknown images", quiet=True)
    if drop_crowds:
        objects.drop(index.crowd, "are crowds (iscrowd)", _KEEP_CROWDS)
    objects.drop(index.ignored, "have 'ignore' set", _KEEP_IGNORED)
    return objects


def filter_images(
    index: Index, listed: np.ndarray, *, drop_empty: bool, min_keypoints: int
) -> Tally:
    """Returns the images that have enough of the `listed` objects to train on."""
    count = len(index.sizes_wh)
    objects, ignored, boxes, keypoints = np.zeros((4, count), np.int32)
    for rows, span, starts in _blocks(index):
        is_large = (index.boxes_xywh[span, 2] > 1) & (index.boxes_xywh[span, 3] > 1)
        objects[rows] = ragged.sums(starts, listed[span])
        ignored[rows] = ragged.sums(starts, index.ignored[span] & ~index.crowd[span])
        boxes[rows] = ragged.sums(starts, listed[span] & is_large)
        if min_keypoints:
            keypoints[rows] = ragged.sums(starts, index.labelled_keypoints(span) * listed[span])
    images = Tally("images", count)
    if drop_empty:
        images.drop(np.diff(index.object_starts) == 0, "have no objects", _KEEP_EMPTY)
        images.drop((objects == 0) & (ignored > 0), "have only objects to ignore", _KEEP_EMPTY)
        images.drop(objects == 0, "have only crowds", _KEEP_CROWDS)
        reason = "have no box over one pixel wide and high (boxes must be in pixels, not 0..1)"
        images.drop(boxes == 0, reason, _KEEP_EMPTY)
    too_few = (objects > 0) & (keypoints < min_keypoints)
    images.drop(too_few, f"have fewer than {min_keypoints} labelled keypoints", _KEEP_KEYPOINTS)
    return images


def empty_boxes(index: Index, to_remove: int) -> np.ndarray:
    """Tells which objects' boxes are empty once they are clipped to their image."""
    empty = np.zeros(len(index.labels), bool)
    for rows, span, starts in _blocks(index):
        corners = as_xyxy(index.boxes_xywh[span], to_remove)
        for axis in range(2):
            limits = np.repeat(index.sizes_wh[rows, axis] - to_remove, np.diff(starts))
            near, far = (np.clip(corners[:, side], 0, limits) for side in (axis, axis + 2))
            empty[span] |= far <= near
    return empty


def as_xyxy(xywh: np.ndarray, to_remove: int) -> np.ndarray:
    """Returns the corners of boxes. A negative side counts as 0."""
    near = xywh[:, :2]
    return np.hstack([near, near + np.maximum(xywh[:, 2:] - to_remove, 0)])


def drop_untrainable(
    objects: Tally, index: Index, ann_types: Collection[str], min_keypoints: int | None
) -> None:
    """Drops the objects that a top-down model cannot train on."""
    sizes = index.sizes_wh[ragged.owners(index.object_starts)]
    objects.drop(index.areas <= 0, "have an area of 0", "Correct or remove 'area' to keep them.")
    objects.drop((index.boxes_xywh[:, :2] > sizes).any(axis=1), "begin outside their image")
    if {"keypoints", "parsing", "uv"}.intersection(ann_types):
        is_first = np.array([id_key(key) == 1 for key in index.category_ids], bool)
        is_person = (is_first | np.array(index.has_skeleton, bool))[index.labels]
        reason = "are neither of category 1 nor of one that names keypoints"
        objects.drop(~is_person, reason, "Give their category a 'keypoints' list to keep them.")
    if "keypoints" in ann_types and min_keypoints is None:
        keep = "Set DATA.FILTER.MIN_KEYPOINTS to 0 to keep them."
        objects.drop(~index.any_keypoint_value(), "have no keypoints", keep)
    elif "keypoints" in ann_types:
        too_few = index.labelled_keypoints(slice(None)) < min_keypoints
        objects.drop(
            too_few, f"have fewer than {min_keypoints} labelled keypoints", _KEEP_KEYPOINTS
        )
    if "uv" in ann_types:
        objects.drop(~index.has("uv", np.arange(len(sizes))), "have no DensePose entry")


def _blocks(index: Index) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yields a slice of images, the slice of their objects, and each image's start within that.

    Temporary arrays for a whole file would stay in every rank's heap.
    """
    for first in range(0, len(index.sizes_wh), _BLOCK_IMAGES):
        starts = index.object_starts[first : first + _BLOCK_IMAGES + 1]
        yield slice(first, first + _BLOCK_IMAGES), slice(*starts[[0, -1]]), starts - starts[0]
