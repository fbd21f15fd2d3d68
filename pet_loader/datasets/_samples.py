"""What a dataset tells a loader about many samples at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pet_loader import _ragged
from pet_loader.structures import Keypoints, PersonKeypoints, PolygonList, SegmentationMask
from pet_loader.structures._base import Size
from pet_loader.structures._binary_masks import BinaryMaskList, decode_rle
from pet_loader.structures._keypoints import PERSON_PARTNERS
from pet_loader.structures._rings import Rings

_PER_ROW = "paths", "size_wh", "image_ids", "dense"
_PER_OBJECT = "labels", "boxes", "scores", "keypoints", "rles"


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What all samples of a dataset have in common. Datasets can be planned together if equal."""

    instances: bool  # one object per sample, with an xywh box
    objects: bool  # whether targets hold labels and boxes
    masks: bool
    keypoint_count: int  # 0: no keypoints
    partners: tuple[int, ...] | None
    to_remove: int
    exif_orientation: bool

    def keypoints(self, points: torch.Tensor, size: Size) -> Keypoints:
        """Returns the structure for one image's keypoints."""
        if self.partners == PERSON_PARTNERS:
            return PersonKeypoints(points, size, to_remove=self.to_remove)
        return Keypoints(points, size, to_remove=self.to_remove, flip_inds=self.partners)


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Untransformed samples, one per row. All arrays are copies that the holder may change."""

    schema: Schema
    paths: np.ndarray  # (n,) str objects
    size_wh: np.ndarray  # (n, 2)
    image_ids: np.ndarray  # (n,) objects
    dense: np.ndarray | None = None  # (n,) bool: the row's masks are pixels, not polygons
    object_starts: np.ndarray  # (n + 1,)
    labels: np.ndarray  # (objects,) int64
    boxes: np.ndarray  # (objects, 4) float32, unclipped; xyxy, or xywh for instances
    scores: np.ndarray | None = None  # (objects,) float32
    keypoints: np.ndarray | None = None  # (objects, K, 3) float32
    rings: Rings | None = None
    rles: np.ndarray | None = None  # (objects,) bytes or None

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        """Returns the rows of all parts, which have one schema."""
        names = parts[0]._present(*_PER_ROW, *_PER_OBJECT)
        fields: dict[str, Any] = {n: np.concatenate([vars(p)[n] for p in parts]) for n in names}
        rings = [part.rings for part in parts if part.rings is not None]
        counts = np.concatenate([np.diff(part.object_starts) for part in parts])
        return replace(
            parts[0],
            object_starts=_ragged.starts_of(counts),
            rings=Rings.join(rings) if rings else None,
            **fields,
        )

    def take(self, rows: np.ndarray) -> "Samples":
        """Returns the chosen rows."""
        fields = {name: vars(self)[name][rows] for name in self._present(*_PER_ROW)}
        return replace(self._with_objects(*_ragged.select(self.object_starts, rows)), **fields)

    def keep(self, kept: np.ndarray) -> "Samples":
        """Returns the same rows with only the objects for which `kept` is true."""
        if kept.all():
            return self
        return self._with_objects(_ragged.starts_of(kept)[self.object_starts], np.flatnonzero(kept))

    def masks(self, row: int) -> SegmentationMask:
        """Returns one row's masks, in the form that the dataset gives them."""
        if self.rings is None or self.rles is None or self.dense is None:
            raise ValueError("These samples have no masks.")
        first, last = self.object_starts[row : row + 2].tolist()
        width, height = size = tuple(self.size_wh[row].tolist())
        rings, to_remove = self.rings.span(first, last), self.schema.to_remove
        if not self.dense[row]:
            return SegmentationMask._of(PolygonList._of(rings, size, to_remove))
        masks = rings.rasterize(width, height)
        for mask, counts in zip(masks, self.rles[first:last], strict=True):
            if counts is not None:
                mask[...] = decode_rle({"size": [height, width], "counts": counts})
        return SegmentationMask._of(BinaryMaskList._of(torch.from_numpy(masks), size, to_remove))

    def _present(self, *names: str) -> list[str]:
        return [name for name in names if vars(self)[name] is not None]

    def _with_objects(self, starts: np.ndarray, objects: np.ndarray) -> "Samples":
        fields = {name: vars(self)[name][objects] for name in self._present(*_PER_OBJECT)}
        rings = None if self.rings is None else self.rings.take(objects)
        return replace(self, object_starts=starts, rings=rings, **fields)
