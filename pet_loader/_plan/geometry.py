"""The table of how each kind of target follows each move of the picture.

Resizes, mirrors and crops are recorded as ops, which the executors apply. Before a warp or a paste,
the host *settles* those ops: it applies them to the coordinates, and wraps the loads of the planes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial

import numpy as np

from pet_loader._base import ragged
from pet_loader._cpu.targets import move_boxes, move_keypoints, move_tv_keypoints, move_vertices
from pet_loader._plan import densepose, planes
from pet_loader._plan.layers import pixel_ops
from pet_loader._plan.samples import Load, Samples, Schema
from pet_loader.errors import ConfigError, with_kind
from pet_loader.structures import _densepose, _keypoints
from pet_loader.structures._rings import NO_EDGES, Rings

Fields = dict[str, np.ndarray | Rings]  # changes to `Samples`


class Move(Enum):
    """What can happen to a picture, as an error message says it."""

    RESIZE = "resize"
    MIRROR_X = "mirror"
    MIRROR_Y = "mirror vertically"
    CROP = "crop"
    WARP = "warp"
    PASTE = "paste"
    BLEND = "blend"


_ALL = frozenset(Move)
_RECORDED = frozenset({Move.RESIZE, Move.MIRROR_X, Move.MIRROR_Y, Move.CROP})


@dataclass(frozen=True)
class _Change:
    """Something that happens to the `rows` (a mask) of `samples`."""

    samples: Samples
    rows: np.ndarray

    @cached_property
    def owners(self) -> np.ndarray:
        return ragged.owners(self.samples.object_starts)

    @cached_property
    def objects(self) -> np.ndarray:
        return np.flatnonzero(self.rows[self.owners])

    def objects_and_rows(self) -> Iterator[tuple[int, int]]:
        return zip(self.objects.tolist(), self.owners[self.objects].tolist(), strict=True)


@dataclass(frozen=True)
class Settling(_Change):
    ops: np.ndarray  # (n, slots, OP_WIDTH), with none in the other rows
    size_wh: np.ndarray  # after them

    @cached_property
    def shown(self) -> np.ndarray:
        """Each row's xyxy box that its picture, and no padding, fills after the ops."""
        size_wh = self.samples.size_wh
        whole = np.hstack([np.zeros_like(size_wh), size_wh]).astype(np.float32)
        return move_boxes(whole, np.arange(len(whole) + 1), pixel_ops(self.ops))


@dataclass(frozen=True)
class Warping(_Change):
    matrix: np.ndarray  # (n, 2, 3); the top-left pixel spans 0 to 1
    size_wh: np.ndarray  # after it
    turns_lines: bool = False  # an empty box gets a hull like any other, as in torchvision

    def moved(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns (m, k, 2) points, of which each k lie in one of `rows`."""
        matrix = self.matrix[rows]
        return points @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]

    @cached_property
    def boxes(self) -> np.ndarray:
        """All boxes afterwards: each is the hull of its corners, clipped to the picture."""
        boxes, to_remove = np.array(self.samples.boxes), self.samples.schema.to_remove
        rows, edges = self.owners[self.objects], boxes[self.objects]
        edges[:, 2:] += to_remove
        corners = self.moved(edges[:, [[0, 1], [2, 1], [0, 3], [2, 3]]], rows)
        hull = np.hstack([corners.min(axis=1), corners.max(axis=1) - to_remove])
        if not self.turns_lines:
            hull[(edges[:, 2:] <= edges[:, :2]).any(axis=1)] = 0  # a turned line is no object
        if self.samples.whole is not None:
            hull = np.where(self.samples.whole[rows, None], np.trunc(hull.round(4)), hull)
        boxes[self.objects] = np.clip(hull, 0, np.tile(self.size_wh[rows] - to_remove, 2))
        return boxes


@dataclass(frozen=True)
class Covering:
    """An opaque xyxy rectangle over each of some objects."""

    samples: Samples
    objects: np.ndarray
    rectangles: np.ndarray

    @cached_property
    def boxes(self) -> np.ndarray:
        """All boxes afterwards. One shrinks only if it loses a whole side."""
        boxes = np.array(self.samples.boxes)
        near, far = np.hsplit(boxes[self.objects], 2)
        start, end = np.hsplit(self.rectangles, 2)
        spans_the_other_axis = ((start <= near) & (end >= far))[:, ::-1]
        new_near = np.where(spans_the_other_axis & (start <= near), np.clip(end, near, far), near)
        new_far = np.where(spans_the_other_axis & (end >= far), np.clip(start, near, far), far)
        boxes[self.objects] = np.hstack([new_near, np.maximum(new_far, new_near)])
        return boxes

    def touched(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each object whose box meets its rectangle, with that rectangle."""
        meets = np.ones(len(self.objects), bool)
        if self.samples.boxes is not None:
            meets = overlap(self.samples.boxes[self.objects], self.rectangles)
        return zip(self.objects[meets].tolist(), self.rectangles[meets], strict=True)


class _Kind:
    """A kind of target without geometry, and the base of the others."""

    follows = _ALL

    def settle(self, change: Settling) -> Fields:
        return {}

    def warp(self, change: Warping) -> Fields:
        return {}

    def cover(self, change: Covering) -> Fields:
        return {}


class _Boxes(_Kind):
    def settle(self, change: Settling) -> Fields:
        boxes = np.asarray(change.samples.boxes)
        return {"boxes": move_boxes(boxes, change.samples.object_starts, change.ops)}

    def warp(self, change: Warping) -> Fields:
        return {"boxes": change.boxes}

    def cover(self, change: Covering) -> Fields:
        return {"boxes": change.boxes}


class _Keypoints(_Kind):
    """A keypoint that leaves the picture, or is covered, becomes unlabelled."""

    follows = _ALL - {Move.MIRROR_Y}

    def settle(self, change: Settling) -> Fields:
        samples, partners = change.samples, change.samples.schema.partners
        points, order = np.asarray(samples.keypoints), np.array(partners) if partners else None
        move = move_tv_keypoints if samples.schema.tv_tensors else move_keypoints
        return {"keypoints": move(points, samples.object_starts, change.ops, order)}

    def warp(self, change: Warping) -> Fields:
        keypoints, rows = np.array(change.samples.keypoints), change.owners[change.objects]
        points, centre = keypoints[change.objects], change.samples.schema.to_remove / 2
        moved = change.moved(points[..., :2] + centre, rows)
        if change.samples.schema.tv_tensors:
            points[..., :2] = moved
        else:
            is_inside = ((moved >= 0) & (moved <= change.size_wh[rows, None])).all(axis=2)
            points[..., :2] = np.maximum(moved - centre, 0)
            points[~is_inside | (points[..., 2] == 0)] = 0
        keypoints[change.objects] = points
        return {"keypoints": keypoints}

    def cover(self, change: Covering) -> Fields:
        keypoints = np.array(change.samples.keypoints)
        points, (start, end) = keypoints[change.objects], np.hsplit(change.rectangles, 2)
        rows = ragged.owners(change.samples.object_starts)[change.objects]
        # A point on the picture's far edge belongs to its last pixel.
        xy = np.minimum(points[..., :2], change.samples.size_wh[rows, None] - 0.5)
        points[((xy >= start[:, None]) & (xy < end[:, None])).all(axis=2)] = 0
        keypoints[change.objects] = points
        return {"keypoints": keypoints}


class _Planes(_Kind):
    """A plane of pixels for each object that has a `Load` in a field."""

    def __init__(self, field: str):
        self._field = field

    def settle(self, change: Settling) -> Fields:
        schema = change.samples.schema
        is_smooth = self._field == "bitmaps" and not schema.tv_tensors
        flip_map = None if is_smooth else schema.parsing_flip_map
        moves = (
            (position, partial(planes.settled, change.ops[row], flip_map, 0))
            for position, row in self._with_planes(change)
        )
        return _wrapped(change.samples, self._field, moves)

    def warp(self, change: Warping) -> Fields:
        moves = (
            (position, partial(planes.warped, change.matrix[row], change.size_wh[row], 0))
            for position, row in self._with_planes(change)
        )
        return _wrapped(change.samples, self._field, moves)

    def cover(self, change: Covering) -> Fields:
        moves = ((position, partial(planes.covered, box)) for position, box in change.touched())
        return _wrapped(change.samples, self._field, moves)

    def _with_planes(self, change: _Change) -> Iterator[list[int]]:
        objects = change.objects[getattr(change.samples, self._field)[change.objects].astype(bool)]
        return iter(np.column_stack([objects, change.owners[objects]]).tolist())


class _Masks(_Planes):
    """Polygons, which are cut to what shows of them, and the planes of the other objects."""

    def __init__(self) -> None:
        super().__init__("bitmaps")

    def settle(self, change: Settling) -> Fields:
        rings, starts = _rings_and_starts(change.samples)
        moved = replace(
            rings, vertices=move_vertices(rings.vertices, starts, pixel_ops(change.ops))
        )
        limits = np.where(change.rows[:, None], change.shown, NO_EDGES)
        return super().settle(change) | {"rings": moved.within(limits[change.owners])}

    def warp(self, change: Warping) -> Fields:
        rings, starts = _rings_and_starts(change.samples)
        vertices = rings.vertices.copy()
        for row in np.flatnonzero(change.rows).tolist():
            run, matrix = slice(starts[row], starts[row + 1]), change.matrix[row]
            vertices[run] = vertices[run] @ matrix[:, :2].T + matrix[:, 2]
        pictures = np.hstack([np.zeros_like(change.size_wh), change.size_wh])
        limits = np.where(change.rows[:, None], pictures, NO_EDGES)[change.owners]
        return super().warp(change) | {"rings": replace(rings, vertices=vertices).within(limits)}

    def cover(self, change: Covering) -> Fields:
        # An object becomes four: its parts left of the rectangle, right of it, above and below.
        rings, _ = _rings_and_starts(change.samples)
        parts = np.ones(len(rings), np.int64)
        touched = dict(change.touched())
        parts[list(touched)] = 4
        starts, far = ragged.starts_of(parts), np.inf
        limits = np.tile(NO_EDGES, (starts[-1], 1))
        for position, (left, top, right, bottom) in touched.items():
            limits[starts[position] : starts[position + 1]] = [
                [-far, -far, left, far],
                [right, -far, far, far],
                [left, -far, right, top],
                [left, bottom, right, far],
            ]
        cut = rings.take(ragged.owners(starts)).within(limits)
        joined = replace(cut, object_starts=cut.object_starts[starts])
        return super().cover(change) | {"rings": joined}


class _SemanticMap(_Kind):
    """One plane for each row. `pasting` joins those of pasted rows."""

    follows = _ALL - {Move.BLEND}

    def settle(self, change: Settling) -> Fields:
        schema = change.samples.schema
        labelling = schema.semseg_flip_map, schema.ignore_label
        rows = np.flatnonzero(change.rows).tolist()
        moves = ((row, partial(planes.settled, change.ops[row], *labelling)) for row in rows)
        return _wrapped(change.samples, "semseg", moves)

    def warp(self, change: Warping) -> Fields:
        fill = change.samples.schema.ignore_label
        moves = (
            (row, partial(planes.warped, change.matrix[row], change.size_wh[row], fill))
            for row in np.flatnonzero(change.rows).tolist()
        )
        return _wrapped(change.samples, "semseg", moves)


class _DensePose(_Kind):
    """Points and parts in the frame of each object's box."""

    follows = _ALL - {Move.MIRROR_Y}

    def settle(self, change: Settling) -> Fields:
        boxes, uv_root = np.asarray(change.samples.boxes), change.samples.schema.uv_root
        moves = (
            (position, partial(densepose.settled, boxes[position], change.ops[row], uv_root))
            for position, row in change.objects_and_rows()
        )
        return _wrapped(change.samples, "uv", moves)

    def warp(self, change: Warping) -> Fields:
        before, after = np.asarray(change.samples.boxes), change.boxes
        moves = (
            (i, partial(densepose.reframed, before[i], after[i], change.matrix[row], None))
            for i, row in change.objects_and_rows()
        )
        return _wrapped(change.samples, "uv", moves)

    def cover(self, change: Covering) -> Fields:
        before, after = np.asarray(change.samples.boxes), change.boxes
        moves = (
            (i, partial(densepose.reframed, before[i], after[i], np.eye(2, 3), rectangle))
            for i, rectangle in change.touched()
        )
        return _wrapped(change.samples, "uv", moves)


class _Followed(_Kind):
    def __init__(self, follows: Iterable[Move]):
        self.follows = frozenset(follows)


_CLASS_OF_THE_IMAGE = _PLAIN_FIELD = _Followed(_ALL - {Move.PASTE, Move.BLEND})
KINDS: dict[str, _Kind] = {
    "label": _Kind(),
    "bbox": _Boxes(),
    "mask": _Masks(),
    "keypoints": _Keypoints(),
    "parsing": _Planes("parsing"),
    "semseg": _SemanticMap(),
    "uv": _DensePose(),
    "camera": _CLASS_OF_THE_IMAGE,
}
_USERS_STRUCTURE = _Followed(_RECORDED)  # by its own methods, in a direct call
_OF_STRUCTURES = " Use an ImageContainer or a BoxList, with the usual structures under their names."
_NO_VERTICAL_FLIP = {"keypoints": _keypoints.NO_VERTICAL_FLIP, "uv": _densepose.NO_VERTICAL_FLIP}


def check_move(schema: Schema, move: Move, transform: str) -> None:
    """Raises unless every entry of the targets can follow a move."""
    if schema.tv_tensors and move in (Move.MIRROR_X, Move.MIRROR_Y):
        return
    if move is Move.MIRROR_X and "keypoints" in schema.kinds and schema.partners is None:
        raise _keypoints.no_pairs()
    for name, kind in _kinds_of(schema).items():
        if move is Move.MIRROR_Y and name in _NO_VERTICAL_FLIP:
            raise with_kind(NotImplementedError(_NO_VERTICAL_FLIP[name]), "config")
        if move not in kind.follows:
            cure = _OF_STRUCTURES if kind is _USERS_STRUCTURE else ""
            raise ConfigError(
                f"{transform} cannot {move.value} these images, because the targets' {name!r} "
                f"cannot follow.{cure}"
            )


def settled(change: Settling) -> Samples:
    """Returns the samples after their ops."""
    changes = [kind.settle(change) for kind in _kinds_of(change.samples.schema).values()]
    size_wh = np.where(change.rows[:, None], change.size_wh, change.samples.size_wh)
    return _changed(change.samples, [*changes, {"size_wh": size_wh}])


def warped(change: Warping) -> Samples:
    """Returns settled samples after a warp."""
    changes = [kind.warp(change) for kind in _kinds_of(change.samples.schema).values()]
    size_wh = np.where(change.rows[:, None], change.size_wh, change.samples.size_wh)
    return _changed(change.samples, [*changes, {"size_wh": size_wh}])


def covered(change: Covering) -> Samples:
    """Returns settled samples without what the rectangles hide."""
    kinds = _kinds_of(change.samples.schema).values()
    return _changed(change.samples, [kind.cover(change) for kind in kinds])


def vanished(before: Samples, after: Samples) -> np.ndarray:
    """Tells which objects have lost all of their polygons, in the rows whose masks are polygons."""
    if before.rings is None or after.rings is None or before.dense is None:
        return np.zeros(before.object_starts[-1], bool)
    had, has = (np.diff(rings.object_starts) > 0 for rings in (before.rings, after.rings))
    return had & ~has & ~before.dense[ragged.owners(before.object_starts)]


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tells which pairs of xyxy boxes share some area."""
    near, far = np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]
    return (far - near > 1e-2).all(axis=1)  # float32 may put a scaled edge just too far


def _kinds_of(schema: Schema) -> dict[str, _Kind]:
    kinds = {name: KINDS.get(name, _USERS_STRUCTURE) for name in schema.kinds}
    if "label" in kinds and "bbox" not in kinds:
        kinds["label"] = _CLASS_OF_THE_IMAGE
    kinds |= dict.fromkeys(schema.plain_fields, _PLAIN_FIELD)
    return kinds | dict.fromkeys(schema.users_structures, _USERS_STRUCTURE)


def _changed(samples: Samples, changes: Iterable[Fields]) -> Samples:
    fields = {name: value for change in changes for name, value in change.items()}
    return replace(samples, **fields)  # type: ignore[arg-type]


def _rings_and_starts(samples: Samples) -> tuple[Rings, np.ndarray]:
    """Returns the polygons, and the offsets of each row's vertices."""
    if samples.rings is None:
        raise ValueError("These samples have no masks.")
    rings = samples.rings
    return rings, rings.ring_starts[rings.object_starts[samples.object_starts]]


def _wrapped(samples: Samples, field: str, moves: Iterable[tuple[int, partial]]) -> Fields:
    """Returns a field of loads, in which some pass what they read through a function."""
    loads = getattr(samples, field).copy()
    for position, move in moves:
        if loads[position] is not None:
            loads[position] = partial(_then, loads[position], move)
    return {field: loads}


def _then(load: Load, move: partial, files: dict) -> object:
    return move(load(files))
