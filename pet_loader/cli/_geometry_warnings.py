"""Finds annotations that load without an error, but are unlikely to be what was meant."""

import math
from collections.abc import Iterator

import numpy as np

from pet_loader._base import ragged
from pet_loader._io.findings import Note
from pet_loader.datasets._index import Index

_FAR = 0.1  # of an image's width or height
_MANY = 0.1  # of a file's boxes
_SAMPLED = 4096  # objects whose box is compared with their polygons and keypoints
_PERCENT = 100.5
_LEAST_FOR_PERCENT = 10  # boxes in images of over three times that size


def geometry_warnings(index: Index) -> Iterator[Note]:
    """Yields a note on each sign that a COCO file's boxes are in the wrong form."""
    sizes, boxes = index.sizes_wh[ragged.owners(index.object_starts)], index.boxes_xywh
    far_corners = boxes[:, :2] + boxes[:, 2:]
    far = (np.maximum(-boxes[:, :2], far_corners - sizes) > _FAR * sizes).any(axis=1)
    if far.sum() > _MANY * len(far):
        problem = f"in {far.mean():.0%} of the annotations, the box reaches far outside its image"
        yield Note.about("box-outside", problem, index.ann_ids.at(np.flatnonzero(far)))

    in_large_images = (sizes > 3 * _PERCENT).all(axis=1).sum()
    if in_large_images >= _LEAST_FOR_PERCENT and 2 < far_corners.max() <= _PERCENT:
        problem = "all boxes lie within 100 x 100 of far larger images, as percentages would"
        yield Note(f"{problem}, but boxes must be in pixels", "not-pixels", len(boxes))

    stride = max(math.ceil(len(boxes) / _SAMPLED), 1)
    objects = np.arange(0, len(boxes), stride)
    objects = objects[(boxes[objects, 2:] > 1).all(axis=1)]
    for kind, what, differ in (
        ("mask", "is not the one around the polygons", _polygons_differ),
        ("keypoints", "misses most of the keypoints", _keypoints_differ),
    ):
        if kind in index.ann_types:
            compared, differing = differ(index, objects)
            if 2 * differing.sum() > len(compared):
                problem = f"in {differing.mean():.0%} of the annotations compared, the box {what}"
                yield Note.about("box-mismatch", problem, index.ann_ids.at(compared[differing]))


def _polygons_differ(index: Index, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the objects with polygons, and whose extent has an IoU under 0.5 with the box."""
    rings = index.rings(objects)
    drawn = np.diff(rings.object_starts) > 0
    firsts = rings.ring_starts[rings.object_starts[:-1][drawn]]
    low = np.minimum.reduceat(rings.vertices, firsts).astype(np.float64)
    high = np.maximum.reduceat(rings.vertices, firsts).astype(np.float64)
    corner, sides = np.hsplit(index.boxes_xywh[objects[drawn]].astype(np.float64), 2)
    shared = np.maximum(np.minimum(high, corner + sides) - np.maximum(low, corner), 0).prod(axis=1)
    united = (high - low).prod(axis=1) + sides.prod(axis=1) - shared
    return objects[drawn], 2 * shared < united


def _keypoints_differ(index: Index, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the objects with labelled keypoints, and whose box holds under half of them."""
    objects = objects[index.labelled_keypoints(objects) > 0]
    points, boxes = index.keypoints(objects), index.boxes_xywh[objects, None]
    offsets = (points[..., :2] - boxes[..., :2]) / boxes[..., 2:]
    inside = ((offsets >= -_FAR) & (offsets <= 1 + _FAR)).all(axis=2) & (points[..., 2] > 0)
    return objects, 2 * inside.sum(axis=1) < index.labelled_keypoints(objects)
