"""The polygons of many objects as three flat host arrays."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from pet_loader._base import limits as _limits
from pet_loader._base import ragged
from pet_loader.errors import AnnotationError
from pet_loader.structures._base import Values
from pet_loader.structures._rle import Rle, decode_rle, mask_api

NO_EDGES = -np.inf, -np.inf, np.inf, np.inf
_SLACK = 0.01  # a vertex that rounding has put just past an edge is not cut off
_FAR = 10_000  # pixels outside the picture, from which an outline is cut before it is drawn


@dataclass(frozen=True)
class Rings:
    """Each object is a run of rings (closed outlines), and each ring is a run of vertices."""

    object_starts: np.ndarray  # (objects + 1,)
    ring_starts: np.ndarray  # (rings + 1,)
    vertices: np.ndarray  # (vertices, 2) float32

    @staticmethod
    def from_lists(objects: Iterable[Iterable[Values]]) -> "Rings":
        """Copies each object's flat x, y lists, leaving out those under three points."""
        kept = [[ring for ring in map(_points, rings) if len(ring) >= 3] for rings in objects]
        flat = [points for rings in kept for points in rings]
        return Rings(
            ragged.starts_of([len(rings) for rings in kept]),
            ragged.starts_of([len(points) for points in flat]),
            np.concatenate([np.empty((0, 2), np.float32), *flat]),
        )

    @staticmethod
    def join(parts: Sequence["Rings"]) -> "Rings":
        """Returns the objects of all parts, in order."""
        return Rings(
            ragged.starts_of(np.concatenate([np.diff(part.object_starts) for part in parts])),
            ragged.starts_of(np.concatenate([np.diff(part.ring_starts) for part in parts])),
            np.concatenate([part.vertices for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.object_starts) - 1

    def take(self, objects: np.ndarray) -> "Rings":
        """Returns a copy of the chosen objects."""
        object_starts, rings = ragged.select(self.object_starts, objects)
        ring_starts, vertices = ragged.select(self.ring_starts, rings)
        return Rings(object_starts, ring_starts, self.vertices.take(vertices, axis=0))

    def span(self, start: int, stop: int) -> "Rings":
        """Returns a run of objects, whose vertices are a view."""
        rings = self.object_starts[start : stop + 1]
        ends = self.ring_starts[rings[0] : rings[-1] + 1]
        return Rings(rings - rings[0], ends - ends[0], self.vertices[ends[0] : ends[-1]])

    def within(self, boxes: np.ndarray) -> "Rings":
        """Returns the rings cut to an xyxy box, or one for each object. Sides may be infinite."""
        if np.isinf(boxes).all():
            return self
        limits = np.broadcast_to(boxes, (len(self), 4))[ragged.owners(self.object_starts)]
        starts, points = self.ring_starts, self.vertices.astype(np.float64)
        # Sutherland and Hodgman's algorithm, on all rings at once: cut at one side after another.
        for axis, far in itertools.product((0, 1), (False, True)):
            edge = limits[ragged.owners(starts), axis + 2 * far]
            beyond = points[:, axis] - edge if far else edge - points[:, axis]
            inside = beyond <= _SLACK
            if inside.all():
                continue
            # The index of each vertex's successor. A ring's last vertex leads back to its first.
            following, filled = np.arange(1, len(points) + 1), np.diff(starts) > 0
            following[starts[1:][filled] - 1] = starts[:-1][filled]
            crosses = inside != inside[following]
            begin, step = points[crosses], points[following[crosses]] - points[crosses]
            # A vertex yields itself if it is inside, then the crossing on the way to its successor.
            pairs = np.stack([points, points], axis=1)
            share = np.clip((edge[crosses] - begin[:, axis]) / step[:, axis], 0, 1)
            pairs[crosses, 1] = begin + share[:, None] * step
            pairs[crosses, 1, axis] = edge[crosses]
            kept = np.column_stack([inside, crosses])
            starts, points = ragged.starts_of(kept.sum(axis=1))[starts], pairs[kept]
        has_vertices = np.diff(starts) > 0
        object_starts = ragged.starts_of(has_vertices)[self.object_starts]
        return Rings(object_starts, np.unique(starts), points.astype(np.float32))

    def as_written(self) -> "Rings":
        """Returns rings in float64, which are drawn as the numbers of their file are.

        pycocotools rounds to fifths of a pixel. So float32's error counts only at whole tenths.
        """
        vertices = self.vertices.astype(np.float64)
        tenths = vertices.round(1)
        is_tenth = tenths.astype(np.float32) == self.vertices
        return Rings(self.object_starts, self.ring_starts, np.where(is_tenth, tenths, vertices))

    def drawable(self, width: int, height: int) -> "Rings":
        """Returns rings with the same masks in a picture, or raises if they cannot be drawn.

        pycocotools walks all of an outline, even outside the picture, and keeps each step. Its
        counts overflow for a long one, which ends the process.
        """
        reach = float(np.abs(self.vertices).max(initial=0))
        if not math.isfinite(reach):
            raise AnnotationError(f"A polygon has the coordinate {reach}.", kind="polygon")
        rings = self
        if reach > _FAR + max(width, height):
            rings = self.within(np.array([-1, -1, width + 1, height + 1]))
        limit = _limits.POLYGON_LENGTH
        longest_possible = 2 * reach * len(rings.vertices)
        if longest_possible > limit.value:
            for start, stop in pairwise(rings.ring_starts.tolist()):
                ring = rings.vertices[start:stop].astype(np.float64)
                length = int(np.abs(ring - np.roll(ring, 1, axis=0)).max(axis=1).sum())
                if length > limit.value:
                    message = f"A polygon, at {width} x {height} pixels, {limit.refusal(length)}"
                    raise AnnotationError(message, kind="limit")
        return rings

    def of(self, row: int) -> list[np.ndarray]:
        """Returns one object's rings as flat x, y views."""
        first, last = self.object_starts[row : row + 2]
        ends = self.ring_starts[first : last + 1].tolist()
        return [self.vertices[start:stop].reshape(-1) for start, stop in pairwise(ends)]

    def rasterize(self, width: int, height: int) -> np.ndarray:
        """Returns (objects, height, width) uint8 masks, as pycocotools draws them."""
        masks = np.empty((len(self), height, width), np.uint8)
        for row, mask in enumerate(masks):
            self.draw(row, mask)
        return masks

    def draw(self, row: int, out: np.ndarray) -> None:
        """Fills an (H, W) plane with one object's mask."""
        height, width = out.shape
        if not out.size:
            return
        out[...] = decode_rle(self.span(row, row + 1).encoded(width, height)[0])

    def encoded(self, width: int, height: int) -> list[Rle]:
        """Returns each object's mask in a picture, as pycocotools encodes it."""
        rings, api = self.drawable(width, height), mask_api()
        nothing = {"size": [height, width], "counts": [width * height]}
        outlines = (rings.of(row) for row in range(len(rings)))
        return [api.merge(api.frPyObjects(o, height, width)) if o else nothing for o in outlines]


def _points(ring: Values) -> np.ndarray:
    values = np.asarray(ring.cpu() if isinstance(ring, torch.Tensor) else ring, np.float32).ravel()
    if len(values) < 6:
        return values[:0]
    if len(values) % 2:
        raise ValueError(f"A polygon needs x, y pairs, but has {len(values)} numbers.")
    return values.reshape(-1, 2)
