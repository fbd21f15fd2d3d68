"""The polygons of many objects as three flat host arrays."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pet_loader import _ragged
from pet_loader.structures._rle import decode_rle, mask_api


@dataclass(frozen=True)
class Rings:
    """Objects own runs of rings, and rings own runs of vertices."""

    object_starts: np.ndarray  # (objects + 1,)
    ring_starts: np.ndarray  # (rings + 1,)
    vertices: np.ndarray  # (vertices, 2) float32

    @staticmethod
    def from_lists(objects: Iterable[Iterable[Any]]) -> "Rings":
        """Copies each object's flat x, y lists, leaving out those under three points."""
        kept = [[p for p in map(_points, rings) if len(p) >= 3] for rings in objects]
        flat = [points for rings in kept for points in rings]
        return Rings(
            _ragged.starts_of([len(rings) for rings in kept]),
            _ragged.starts_of([len(points) for points in flat]),
            np.concatenate([np.empty((0, 2), np.float32), *flat]),
        )

    @staticmethod
    def join(parts: Sequence["Rings"]) -> "Rings":
        """Returns the objects of all parts, in order."""
        return Rings(
            _ragged.starts_of(np.concatenate([np.diff(part.object_starts) for part in parts])),
            _ragged.starts_of(np.concatenate([np.diff(part.ring_starts) for part in parts])),
            np.concatenate([part.vertices for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.object_starts) - 1

    def take(self, objects: np.ndarray) -> "Rings":
        """Returns a copy of the chosen objects."""
        object_starts, rings = _ragged.select(self.object_starts, objects)
        ring_starts, vertices = _ragged.select(self.ring_starts, rings)
        return Rings(object_starts, ring_starts, self.vertices.take(vertices, axis=0))

    def span(self, start: int, stop: int) -> "Rings":
        """Returns a run of objects, whose vertices are a view."""
        rings = self.object_starts[start : stop + 1]
        ends = self.ring_starts[rings[0] : rings[-1] + 1]
        return Rings(rings - rings[0], ends - ends[0], self.vertices[ends[0] : ends[-1]])

    def clipped(self, size_wh: np.ndarray) -> "Rings":
        """Returns the rings cut to each object's picture. An infinite size leaves them whole."""
        limits = size_wh[_ragged.owners(self.object_starts)].astype(np.float32)
        starts, points = self.ring_starts, self.vertices
        for axis, far in itertools.product((0, 1), (False, True)):  # Sutherland and Hodgman
            limit = limits[_ragged.owners(starts), axis]
            edge = limit if far else np.where(np.isinf(limit), -limit, 0)
            inside = points[:, axis] <= edge if far else points[:, axis] >= edge
            if inside.all():
                continue
            following, filled = np.arange(1, len(points) + 1), np.diff(starts) > 0
            following[starts[1:][filled] - 1] = starts[:-1][filled]
            crosses = inside != inside[following]
            begin, step = points[crosses], points[following[crosses]] - points[crosses]
            pairs = np.stack([points, points], axis=1)
            share = (edge[crosses] - begin[:, axis]) / step[:, axis]
            pairs[crosses, 1] = begin + share[:, None] * step
            pairs[crosses, 1, axis] = edge[crosses]
            kept = np.column_stack([inside, crosses])
            starts, points = _ragged.starts_of(kept.sum(axis=1))[starts], pairs[kept]
        left = np.diff(starts) > 0
        return Rings(_ragged.starts_of(left)[self.object_starts], np.unique(starts), points)

    def of(self, position: int) -> list[np.ndarray]:
        """Returns one object's rings as flat x, y views."""
        first, last = self.object_starts[position : position + 2]
        ends = self.ring_starts[first : last + 1].tolist()
        return [self.vertices[start:stop].reshape(-1) for start, stop in pairwise(ends)]

    def rasterize(self, width: int, height: int) -> np.ndarray:
        """Returns (objects, height, width) uint8 masks, as pycocotools draws them."""
        masks = np.empty((len(self), height, width), np.uint8)
        for position, mask in enumerate(masks):
            self.draw(position, mask)
        return masks

    def draw(self, position: int, out: np.ndarray) -> None:
        """Fills an (H, W) plane with one object's mask."""
        if out.size and (rings := self.of(position)):
            out[...] = decode_rle(mask_api().merge(mask_api().frPyObjects(rings, *out.shape)))
        else:
            out[...] = 0


def _points(ring: Any) -> np.ndarray:
    values = np.asarray(ring.cpu() if isinstance(ring, torch.Tensor) else ring, np.float32).ravel()
    if len(values) < 6:
        return values[:0]
    if len(values) % 2:
        raise ValueError(f"A polygon needs x, y pairs, but has {len(values)} numbers.")
    return values.reshape(-1, 2)
