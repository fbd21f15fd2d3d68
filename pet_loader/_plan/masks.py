"""Masks on the host, for the steps that must know where an object is, or how large."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from dali_pipes.layers import Sampled
from pet_loader._base import ragged
from pet_loader._cpu.layers import drawn
from pet_loader._plan import pasting
from pet_loader._plan.layers import Geometry, Warped
from pet_loader._plan.scene import Scene
from pet_loader.structures._rings import Rings

_JUST_INSIDE = 1e-2  # pixels


@dataclass(frozen=True)
class Cutout:
    """The pixels of a mask within its tight box."""

    pixels: np.ndarray  # (h, w) uint8
    left: int
    top: int

    @staticmethod
    def of(pixels: np.ndarray, left: int = 0, top: int = 0) -> "Cutout":
        """Trims pixels whose corner lies at (left, top)."""
        x, y, width, height = cv2.boundingRect(pixels) if pixels.size else (0, 0, 0, 0)
        return Cutout(pixels[y : y + height, x : x + width].copy(), left + x, top + y)

    @staticmethod
    def of_layer(layer: Sampled) -> "Cutout":
        """Draws the part of a layer that can show its pixels."""
        if layer.shear is not None:
            return Cutout.of(drawn(layer))
        axes = zip((layer.xs, layer.ys), layer.pixels.shape[::-1], strict=True)
        xs, ys = (np.flatnonzero((axis > -1) & (axis < side)).tolist() for axis, side in axes)
        if not (xs and ys):
            return Cutout.of(layer.pixels[:0, :0])
        part = layer.window(slice(xs[0], xs[-1] + 1), slice(ys[0], ys[-1] + 1))
        return Cutout.of(drawn(part), xs[0], ys[0])

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Its xyxy edges."""
        height, width = self.pixels.shape
        return self.left, self.top, self.left + width, self.top + height

    def window(self, plane: np.ndarray) -> np.ndarray:
        """Returns the part of a whole plane that its box covers."""
        left, top, right, bottom = self.box
        return plane[top:bottom, left:right]

    def plane(self, size_wh: tuple[int, ...], files: object = None) -> Warped:
        """Returns the whole plane, undrawn. With a size bound, this is a `Load`."""
        return Warped.placed(self.pixels, self.left, self.top, size_wh)


def measure_masks(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tight xyxy box and the area of the mask of each of `scene.boxes`.

    The masks are all polygons, or all planes that take the nearest pixel. An empty one has zeros.
    """
    recording, objects = scene._recording, scene._objects()
    before, ops, owners = recording.targets, recording.ops, recording.owners()[objects]
    pasting.settle(recording, scene._among(np.zeros(len(recording), bool), True), recording.size_wh)
    recording.shared.holds_pixels = True
    if (rings := recording.targets.rings) is not None and not np.asarray(before.dense).any():
        return _measure_polygons(rings.take(objects), recording.size_wh[owners])

    boxes, areas = np.zeros((len(objects), 4), np.float32), np.zeros(len(objects))
    sources, loads = np.asarray(before.bitmaps), np.array(recording.targets.bitmaps)
    moves = {row: Geometry(ops[row], before.size(row)) for row in set(owners.tolist())}
    for i, (position, row) in enumerate(zip(objects.tolist(), owners.tolist(), strict=True)):
        cutout = Cutout.of_layer(moves[row].labels(sources[position]({})))
        loads[position] = partial(cutout.plane, recording.targets.size(row))
        if cutout.pixels.size:
            boxes[i], areas[i] = cutout.box, np.count_nonzero(cutout.pixels)
    recording.targets = replace(recording.targets, bitmaps=loads)
    return boxes, areas


def fit_boxes_to_masks(scene: Scene) -> None:
    """Makes each box the tight one of its mask."""
    tight, recording = measure_masks(scene)[0], scene._recording
    boxes = np.array(recording.targets.boxes)
    boxes[scene._objects()] = tight
    recording.targets = replace(recording.targets, boxes=boxes)


def _measure_polygons(rings: Rings, size_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, starts = rings.vertices.astype(np.float64), rings.ring_starts
    ring_of, object_of_ring = ragged.owners(starts), ragged.owners(rings.object_starts)
    following = np.arange(1, len(points) + 1)
    following[starts[1:] - 1] = starts[:-1]
    crosses = points[:, 0] * points[following, 1] - points[:, 1] * points[following, 0]
    ring_areas = np.abs(np.bincount(ring_of, crosses, len(starts) - 1)) / 2

    # Cutting leads an outline along the picture's edges, also to a corner that it does not cover.
    owners, counts = object_of_ring[ring_of], ring_areas[ring_of] > _JUST_INSIDE
    inside = np.clip(points, _JUST_INSIDE, size_wh[owners] - _JUST_INSIDE)
    for vertex in np.flatnonzero((inside != points).all(axis=1) & counts).tolist():
        ring = rings.vertices[starts[ring_of[vertex]] : starts[ring_of[vertex] + 1]]
        counts[vertex] = cv2.pointPolygonTest(ring, inside[vertex].tolist(), False) >= 0
    near, far = np.full((len(rings), 2), np.inf), np.zeros((len(rings), 2))
    np.minimum.at(near, owners[counts], points[counts])
    np.maximum.at(far, owners[counts], points[counts])
    boxes = np.hstack([np.minimum(near, far), far]).astype(np.float32)
    return boxes, np.bincount(object_of_ring, ring_areas, len(rings))
