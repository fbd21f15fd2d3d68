"""What a dataset tells a loader about many samples at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dali_pipes.program import Turning
from pet_loader._base import ragged
from pet_loader.structures._rings import Rings

# Reads one annotation from disk when called. Those of one image share a dict of decoded files.
Load = Callable[[dict[Any, Any]], Any]

_PER_ROW = "paths", "arrays", "size_wh", "image_ids", "cameras", "dense", "semseg", "whole"
_PER_OBJECT = "labels", "boxes", "scores", "keypoints", "bitmaps", "parsing", "uv", "records"


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What all samples of a dataset have in common. Datasets can be planned together if equal."""

    kinds: tuple[str, ...]  # the entries of a target, in order
    instances: bool = False  # one object per sample, with an xywh box
    partners: tuple[int, ...] | None = None  # of the keypoints in a mirror
    keypoint_count: int = 0
    parsing_flip_map: tuple[tuple[int, ...], ...] = ()
    semseg_flip_map: tuple[tuple[int, ...], ...] = ()
    ignore_label: int = 255
    uv_root: str | None = None
    mosaic: bool = False  # the dataset makes mosaics before its transforms
    in_memory: bool = False  # pixels are arrays, not files
    to_remove: int = 0
    exif_orientation: Turning = False
    # Targets follow torchvision's rules. Masks are planes that take the nearest pixel, and
    # keypoints stay labelled outside the picture.
    tv_tensors: bool = False
    # Entries of a target in a direct call that `Samples` cannot hold.
    plain_fields: tuple[str, ...] = ()  # a value for each object, without geometry
    users_structures: tuple[str, ...] = ()


_NO_TARGETS = Schema(kinds=())


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Untransformed samples, one per row. All arrays are copies that the holder may change."""

    schema: Schema
    paths: np.ndarray  # (n,) str objects
    arrays: np.ndarray | None = None  # (n, H, W, 3) RGB
    size_wh: np.ndarray  # (n, 2)
    image_ids: np.ndarray  # (n,) objects
    cameras: np.ndarray | None = None  # (n,) int64
    dense: np.ndarray | None = None  # (n,) bool: the row's masks are pixels, not polygons
    semseg: np.ndarray | None = None  # (n,) `Load` of a `Plane` of labels
    whole: np.ndarray | None = None  # (n,) bool: the row's boxes are whole numbers, and stay so

    object_starts: np.ndarray  # (n + 1,)
    labels: np.ndarray  # (objects,) int64
    boxes: np.ndarray | None = None  # (objects, 4) float32, unclipped; xyxy, or xywh for instances
    scores: np.ndarray | None = None  # (objects,) float32
    keypoints: np.ndarray | None = None  # (objects, K, 3) float32
    rings: Rings | None = None
    bitmaps: np.ndarray | None = None  # (objects,) `Load` of a mask, or None if it is polygons
    parsing: np.ndarray | None = None  # (objects,) `Load` of a `Plane` of labels
    uv: np.ndarray | None = None  # (objects,) `Load` of a DensePose entry
    records: np.ndarray | None = None  # (objects,) dicts: the annotations that torchvision holds

    @staticmethod
    def pictures(size_wh: np.ndarray, paths: Sequence[str] | None = None) -> "Samples":
        """Returns samples without targets, and perhaps without files."""
        nothing = np.full(len(size_wh), None)
        return Samples(
            schema=_NO_TARGETS,
            paths=nothing if paths is None else objects_array(paths),
            size_wh=size_wh,
            image_ids=nothing,
            object_starts=np.zeros(len(size_wh) + 1, np.int64),
            labels=np.empty(0, np.int64),
        )

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        """Returns the rows of all parts, which have one schema."""
        if any(part.whole is not None for part in parts):
            parts = [
                replace(part, whole=np.zeros(len(part.paths), bool)) if part.whole is None else part
                for part in parts
            ]
        if any(part.records is not None for part in parts):
            parts = [
                replace(p, records=np.full(len(p.labels), None)) if p.records is None else p
                for p in parts
            ]
        names = parts[0]._present(*_PER_ROW, *_PER_OBJECT)
        fields: dict[str, Any] = {n: np.concatenate([vars(p)[n] for p in parts]) for n in names}
        rings = [part.rings for part in parts if part.rings is not None]
        counts = np.concatenate([np.diff(part.object_starts) for part in parts])
        return replace(
            parts[0],
            object_starts=ragged.starts_of(counts),
            rings=Rings.join(rings) if rings else None,
            **fields,
        )

    def take(self, rows: np.ndarray) -> "Samples":
        """Returns the chosen rows."""
        fields = {name: vars(self)[name][rows] for name in self._present(*_PER_ROW)}
        return replace(self.with_objects(*ragged.select(self.object_starts, rows)), **fields)

    def keep(self, kept: np.ndarray) -> "Samples":
        """Returns the same rows with only the objects for which `kept` is true."""
        if kept.all():
            return self
        return self.with_objects(ragged.starts_of(kept)[self.object_starts], np.flatnonzero(kept))

    def with_objects(
        self, starts: np.ndarray, objects: np.ndarray, of: "Samples | None" = None
    ) -> "Samples":
        """Returns the rows with the chosen objects, which are their own or those `of` others."""
        of = of or self
        fields = {name: vars(of)[name][objects] for name in of._present(*_PER_OBJECT)}
        rings = None if of.rings is None else of.rings.take(objects)
        return replace(self, object_starts=starts, rings=rings, **fields)

    def like(self, model: "Samples") -> "Samples":
        """Returns these samples without the fields that `model` lacks."""
        absent: dict[str, Any] = {
            name: None for name, value in vars(model).items() if value is None
        }
        return replace(self, **absent)

    def objects(self, row: int) -> slice:
        """Returns one row's objects."""
        return slice(*self.object_starts[row : row + 2].tolist())

    def size(self, row: int) -> tuple[int, ...]:
        """Returns one row's (width, height)."""
        return tuple(self.size_wh[row].tolist())

    def _present(self, *names: str) -> list[str]:
        return [name for name in names if vars(self)[name] is not None]


class Dataset(Protocol):
    """Says what exists, and draws nothing."""

    def _samples(self, items: np.ndarray) -> Samples:
        """Returns the items, without reading their files."""

    def _member_ranges(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the first item and the length of the joined dataset that holds each item."""


def objects_array(values: Sequence[Any]) -> np.ndarray:
    """Returns the values as a one-dimensional array of objects."""
    return np.fromiter(values, object, len(values))
