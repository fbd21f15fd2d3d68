"""The scene: what a transform sees of many samples, and what it can do to them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from dali_pipes.layers import Sampled
from dali_pipes.steps import COLOUR_VALUES, Border, Colour, Filter, Recolour, Retouch, Touch, Warp
from dali_pipes.target_plan import Op
from pet_loader._base import ragged
from pet_loader._base.draws import Draws
from pet_loader._base.pool import Pool
from pet_loader._plan import geometry, pasting, planes
from pet_loader._plan.arguments import Arguments
from pet_loader._plan.geometry import Move
from pet_loader._plan.layers import Geometry
from pet_loader._plan.recording import Crop, Mirror, Overlay, Recorded, Recording, Resize
from pet_loader._plan.samples import Dataset
from pet_loader.errors import ConfigError

FILTERS = {
    "bilinear": Filter.LINEAR,
    "bicubic": Filter.CUBIC,
    "nearest": Filter.NEAREST,
    "lanczos": Filter.LANCZOS,
}
_COLOURS = {op.name.lower(): op for op in Colour if 0 < op < Colour.SSD_LEVELS}


class Scene:
    """Many samples in the making, one per row. Its methods only record; no pixel is read.

    Each geometric method moves every target with the pixels, or raises `ConfigError`. An argument
    has one value for each row, or one for all. Sizes are (width, height), the top-left pixel spans
    0 to 1, and a fill is one RGB colour in levels of 255. A scene may have no rows.
    """

    def __init__(self, recording: Recording, rows: np.ndarray | None = None):
        self._recording, self._shared = recording, recording.shared
        self._schema = recording.targets.schema
        self._has_all_rows = rows is None  # whatever the draws are
        self._rows = np.arange(len(recording)) if rows is None else rows

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def size_wh(self) -> np.ndarray:
        """The (rows, 2) sizes of the pictures as they are now."""
        return self._recording.size_wh[self._rows]

    @property
    def boxes(self) -> np.ndarray:
        """The (objects, 4) xyxy boxes of all rows as they are now. Without boxes it is empty."""
        return self._recording.boxes()[self._objects()]

    @property
    def labels(self) -> np.ndarray:
        """The class of each of `boxes`."""
        return self._recording.targets.labels[self._objects()]

    @property
    def box_rows(self) -> np.ndarray:
        """The row of each of `boxes`, in ascending order."""
        return np.searchsorted(self._rows, self._recording.owners()[self._objects()])

    def where(self, chosen: ArrayLike) -> "Scene":
        """Returns the rows for which `chosen` is true. What is done to them is done here."""
        return Scene(self._recording, self._rows[self._checked("where").flags("chosen", chosen)])

    def resize(self, size_wh: ArrayLike, interpolation: str = "bilinear") -> None:
        """Resizes with Pillow's "bilinear", "bicubic", "nearest" or "lanczos" filter."""
        self._refuse_instances("resize")
        check = self._checked("resize")
        kind = check.named("interpolation", interpolation, FILTERS)
        self._resize(check.sizes("size_wh", size_wh), pillow_filter=kind)

    def mirror(self, *, vertically: bool = False) -> None:
        """Mirrors left to right, which exchanges paired keypoints and labels; or top to bottom."""
        self._refuse_instances("mirror")
        self._mirror(int(vertically), self._schema.to_remove)

    def crop(self, origin_xy: ArrayLike, size_wh: ArrayLike, fill: ArrayLike = 0) -> None:
        """Cuts out a window, which may overhang. Objects with nothing left of their box go."""
        self._refuse_instances("crop")
        check = self._checked("crop")
        origin, size = check.points("origin_xy", origin_xy), check.sizes("size_wh", size_wh)
        self._crop(origin, size, check.colour(fill))
        self.keep(pasting.has_area(self.boxes))

    def pad(self, inset_xy: ArrayLike, size_wh: ArrayLike, fill: ArrayLike = 0) -> None:
        """Sets each picture on a canvas that holds it whole, with its corner at `inset_xy`."""
        self._refuse_instances("pad")
        check = self._checked("pad")
        inset, size = check.points("inset_xy", inset_xy), check.sizes("size_wh", size_wh)
        fits = (inset >= 0) & (inset + self.size_wh <= size)
        check.require(fits, "size_wh", "a canvas that holds the picture at inset_xy", size)
        self._crop(-inset, size, check.colour(fill), is_canvas=True)

    def warp(
        self, matrix: ArrayLike, size_wh: ArrayLike | None = None, fill: ArrayLike = 0
    ) -> None:
        """Maps each picture bilinearly through a (2, 3) matrix, from old positions to new.

        A box becomes the hull of its corners, and its object goes if that or its polygons miss the
        picture. The matrix must not mirror, since left and right would not be exchanged.
        """
        self._refuse_instances("warp")
        check = self._checked("warp")
        matrices = check.numbers("matrix", matrix, (2, 3))
        keeps_sides = np.linalg.det(matrices[:, :, :2]) > 1e-12
        check.require(keeps_sides, "matrix", "a map that neither mirrors nor flattens", matrices)
        size = self.size_wh if size_wh is None else check.sizes("size_wh", size_wh)
        self._warp(matrices, size, check.colour(fill))

    def colour(self, op: str, values: ArrayLike) -> None:
        """Changes the colours as torchvision's function of the same name does.

        Args:
            op: "brightness", "contrast", "saturation", "hue" or "solarize".
            values: The factor; for "hue" the shift in turns, and for "solarize" the threshold.
        """
        check = self._checked("colour")
        code, amounts = check.named("op", op, _COLOURS), check.numbers("values", values)
        if code == Colour.HUE:
            check.require(np.abs(amounts) <= 0.5, "values", "turns from -0.5 to 0.5", amounts)
        else:
            check.require(amounts >= 0, "values", "numbers of at least 0", amounts)
        self._recolour_with(code, amounts)

    def keep(self, objects: ArrayLike) -> None:
        """Drops each of `boxes` for which `objects` is false, with all its other targets."""
        present = self._objects()
        check = Arguments(f"{self._shared.transform}: keep", len(present), "boxes")
        self._recording.kept[present] = check.flags("objects", objects)

    def others(self, count: int, draws: Draws) -> "Scene":
        """Returns `count` random samples of each row's dataset, untransformed, to paste.

        The others of row i are the rows from `i * count` on. `draws` has a stream for each row,
        and `draws.repeat(count)` gives one for each of the others.
        """
        recording, dataset, name = self._recording, self._shared.dataset, self._shared.transform
        self._refuse_instances("paste")
        if dataset is None or recording.items is None:
            raise ConfigError(
                f"{name} needs other samples, so it works only among the transforms of one of "
                "pet_loader's datasets, or with torchvision's on a DataLoader's fast path."
            )
        check = self._checked("others")
        count = check.count(count)
        check.streams(draws)
        first, length = dataset._member_ranges(recording.items[self._rows])
        return self._others(first[:, None] + draws.branch(count).integers(0, length[:, None] - 1))

    def paste(self, others: "Scene", *, at: ArrayLike = 0, weight: ArrayLike | None = None) -> None:
        """Lays each of `others` on the row that drew it, in order, and adds its objects.

        Objects with nothing left of their box go, whether they were pasted or beneath.

        Args:
            others: What `others` gave, or some rows of that. They are used up.
            at: The position of each one's top-left corner. It may overhang.
            weight: Its share in a blend, between 0 and 1. Without one it is opaque, and what it
                covers is taken from the targets beneath.
        """
        check = others._checked("paste")
        self._check_pasting(others)
        corner = check.points("at", at)
        weights = check.numbers("weight", 1 if weight is None else weight)
        if weight is not None:
            check.require(
                (weights > 0) & (weights < 1), "weight", "a share between 0 and 1", weights
            )
        self._paste(others, corner, None if weight is None else weights, covers=weight is None)

    # What only the built-in transforms use. Its arguments are not checked.

    def _others(self, items: np.ndarray) -> "Scene":
        """Returns the dataset's (rows, count) items, as `others` does."""
        recording, shared, count = self._recording, self._shared, items.shape[1]
        shared.calls.append((shared.transform, ("others", recording.number, count)))
        samples = cast(Dataset, shared.dataset)._samples(items.ravel())
        others = Recording(samples, shared, items.ravel(), clips=recording.clips)
        others.parent, others.parent_rows = recording, np.repeat(self._rows, count)
        others.rows_per_sample = recording.rows_per_sample * count
        return Scene(others)

    def _paste(
        self, others: "Scene", corner: np.ndarray, weights: np.ndarray | None, *, covers: bool
    ) -> None:
        """Pastes. Unless one picture `covers` another, the targets beneath stay whole."""
        recording, other = self._recording, others._recording
        # Only the part that lies on the canvas is made, and a picture without one is not read.
        canvas_wh = recording.size_wh[other.parent_rows[others._rows]]
        start = np.clip(-corner, 0, others.size_wh)
        shown_wh = np.minimum(canvas_wh - corner, others.size_wh) - start
        shows = (shown_wh > 0).all(axis=1)
        step = Overlay(
            other=other,
            rows=others._rows[shows],
            corner_xy=(corner + start)[shows],
            weight=np.ones(shows.sum()) if weights is None else weights[shows],
        )
        self._record(Move.PASTE if weights is None else Move.BLEND, step, other.number)
        others.where(shows)._record_crop(start[shows], shown_wh[shows], None)
        pasting.paste_targets(recording, other, others._rows, corner, opaque=covers)
        other.is_pasted[others._rows] = True

    def _resize(
        self,
        size_wh: np.ndarray,
        *,
        pillow_filter: Filter = Filter.LINEAR,
        opencv_filters: np.ndarray | None = None,
        to_unit: bool = False,
        ratio_xy: np.ndarray | None = None,
        labels_as_opencv: bool = False,
    ) -> None:
        """Resizes, with one of OpenCV's filters per row if given.

        `to_unit` puts boxes in 0..1. Coordinates follow `ratio_xy`, if given, and not the sizes.
        """
        recording = self._recording
        if opencv_filters is not None:
            opencv_filters = self._among(np.zeros(len(recording), np.int64), opencv_filters)
        if ratio_xy is None:
            ratio_xy = (1 if to_unit else size_wh) / self.size_wh
        step = Resize(
            input_wh=recording.size_wh,
            output_wh=self._among(recording.size_wh, size_wh),
            pillow_filter=pillow_filter,
            opencv_filters=opencv_filters,
        )
        self._record(Move.RESIZE, step, pillow_filter, opencv_filters is None)
        self._add_op(Op.SCALE, ratio_xy, size_wh, to_unit, labels_as_opencv)
        if (whole := recording.targets.whole) is not None:
            self.where(whole[self._rows])._add_op(Op.TRUNCATE, 0)
        recording.size_wh = step.output_wh
        if to_unit:
            self._fix_geometry()

    def _mirror(self, axis: int, to_remove: int) -> None:
        size_wh = self._recording.size_wh
        mirror_xy = self._among(np.zeros(size_wh.shape, bool), np.arange(2) == axis)
        step = Mirror(input_wh=size_wh, mirror_xy=mirror_xy)
        self._record(Move.MIRROR_Y if axis else Move.MIRROR_X, step)
        self._add_op(Op.FLIP_Y if axis else Op.FLIP_X, self.size_wh[:, axis], to_remove)

    def _crop(
        self,
        origin_xy: np.ndarray,
        size_wh: np.ndarray,
        fill_rgb: tuple[int, ...] | None,
        *,
        is_canvas: bool = False,
    ) -> None:
        """Crops, and drops no object. Without a fill, the window must lie in the picture."""
        step = self._record_crop(origin_xy, size_wh, fill_rgb, is_canvas)
        self._add_op(Op.CROP, origin_xy, origin_xy + size_wh)
        self._recording.size_wh = step.output_wh

    def _warp(
        self,
        matrices: np.ndarray,
        size_wh: np.ndarray,
        fill_rgb: tuple[int, ...],
        *,
        kind: Filter = Filter.LINEAR,
        border: Border = Border.CONSTANT,
        drops: bool = True,
        as_opencv: bool = False,
    ) -> None:
        """Warps. Unless it `drops` those that leave the picture, all objects stay.

        `as_opencv` gives the pixels the same matrices, with whole coordinates at their centres.
        """
        recording = self._recording
        matrices = self._among(np.tile(np.eye(2, 3), (len(recording), 1, 1)), matrices)
        step = Warp(
            input_wh=recording.size_wh,
            matrix=matrices if as_opencv else planes.between_centres(matrices),
            output_wh=self._among(recording.size_wh, size_wh),
            fill_rgb=fill_rgb,
            filter=kind,
            border=border,
        )
        self._record(Move.WARP, step, fill_rgb, kind, border)
        chosen = self._among(np.zeros(len(recording), bool), True)
        before = recording.targets
        pasting.settle(recording, chosen, recording.size_wh)
        change = geometry.Warping(recording.targets, chosen, matrices, step.output_wh, not drops)
        recording.targets, recording.size_wh = geometry.warped(change), step.output_wh
        if drops:
            recording.kept &= ~geometry.vanished(before, recording.targets)
            self.keep(pasting.has_area(self.boxes))

    def _frame(self, matrix: np.ndarray, size_wh: tuple[int, int]) -> None:
        """Warps every row's one object onto a crop. Whole coordinates are pixel centres."""
        step = Warp.onto(size_wh, self.size_wh, matrix, mean_fill=False)
        self._record(Move.WARP, step, size_wh)
        self._add_op(Op.AFFINE, matrix.reshape(-1, 6))
        self._recording.size_wh = step.output_wh
        self._fix_geometry()

    def _recolour(self, uses: tuple[Colour, ...], codes: np.ndarray, values: np.ndarray) -> None:
        """Records (rows, slots) codes, each with as many values as the step needs."""
        shape = len(self._recording), codes.shape[1]
        padded = np.zeros((*shape, COLOUR_VALUES))
        padded[self._rows, :, : values.shape[2]] = values
        step = Recolour(
            codes=self._among(np.zeros(shape, np.int64), codes),
            values=padded,
            uses=uses,
            on_all_rows=self._has_all_rows,
        )
        self._record(None, step, uses, self._has_all_rows)

    def _recolour_with(self, code: Colour, *values: ArrayLike) -> None:
        """Records one op. Each of its values is one for all rows, or one for each."""
        columns = np.column_stack([np.broadcast_to(value, len(self)) for value in values or [0]])
        self._recolour((code,), np.full((len(self), 1), code), columns[:, None])

    def _retouch(self, code: Touch, *values: ArrayLike) -> None:
        count = len(self._recording)
        padded = np.zeros((count, 4))
        for column, value in enumerate(values):
            padded[self._rows, column] = value
        step = Retouch(codes=self._among(np.zeros(count, np.int64), code), values=padded)
        self._record(None, step, code)

    def _relabel(self, labels: np.ndarray) -> None:
        recording = self._recording
        changed = recording.targets.labels.copy()
        changed[self._objects()] = labels
        recording.targets = replace(recording.targets, labels=changed)

    def _box_starts(self) -> np.ndarray:
        """Returns the offsets of each row's `boxes`."""
        return ragged.starts_of(np.bincount(self.box_rows, minlength=len(self)))

    def _semantic_maps(self) -> Sequence[Sampled]:
        """Returns each row's labels as they are now, if it has any. Files are read only once."""
        targets, threads = self._recording.targets, self._shared.threads
        if targets.semseg is None:
            return []
        reads = [partial(load, {}) for load in targets.semseg[self._rows]]
        with Pool(max(threads, 1)) as pool:
            maps = pool.submit(reads).results() if threads else [read() for read in reads]
        layers = []
        for row, labels in zip(self._rows.tolist(), maps, strict=True):
            targets.semseg[row] = lambda _, labels=labels: labels
            moves = Geometry(self._recording.ops[row], targets.size(row))
            layers.append(moves.labels(labels, fill=self._schema.ignore_label))
        return layers

    def _require_all_rows(self) -> None:
        """Refuses a step that some samples cannot have without the rest."""
        if not self._has_all_rows or self._recording.parent is not None:
            raise ConfigError(
                f"{self._shared.transform} must apply to every sample, so it cannot stand inside "
                "RandomApply, RandomChoice or another transform that chooses samples."
            )

    def _fix_geometry(self) -> None:
        """Refuses geometric steps from now on."""
        self._require_all_rows()
        self._shared.final = self._shared.transform

    def _objects(self) -> np.ndarray:
        """Returns the positions of `boxes` among all objects of the recording."""
        recording = self._recording
        if not recording.has_boxes:
            return np.empty(0, np.int64)
        if self._has_all_rows:
            return np.flatnonzero(recording.kept)
        objects = ragged.select(recording.targets.object_starts, self._rows)[1]
        return objects[recording.kept[objects]]

    def _among(self, for_all_rows: np.ndarray, values: ArrayLike) -> np.ndarray:
        """Returns a copy of an array over the recording's rows, with `values` in ours."""
        merged = for_all_rows.copy()
        merged[self._rows] = values
        return merged

    def _checked(self, method: str) -> Arguments:
        return Arguments(f"{self._shared.transform}: {method}", len(self))

    def _refuse_instances(self, verb: str) -> None:
        if self._shared.instances is not None:
            raise ConfigError(
                f"{self._shared.transform} cannot {verb} the samples of a top-down dataset, which "
                "only Flip and Affine move."
            )

    def _check_pasting(self, others: "Scene") -> None:
        other, name = others._recording, self._shared.transform
        is_ours = other.parent is self._recording
        if not (is_ours and np.isin(other.parent_rows[others._rows], self._rows).all()):
            raise ConfigError(f"{name}: paste takes only others that this scene's rows have drawn.")
        others._refuse_pasted_rows()
        if missing := [kind for kind in self._schema.kinds if kind not in others._schema.kinds]:
            raise ConfigError(
                f"{name} cannot paste the dataset's samples, which lack this target's {missing}."
            )

    def _refuse_pasted_rows(self) -> None:
        if self._recording.is_pasted[self._rows].any():
            raise ConfigError(f"{self._shared.transform} uses others after it has pasted them.")

    def _add_op(self, code: Op, *parameters: np.ndarray | int) -> None:
        columns = [np.full(len(self), p) if isinstance(p, int) else p for p in parameters]
        self._recording.add_op(code, *columns, rows=self._rows)

    def _record_crop(
        self,
        origin_xy: np.ndarray,
        size_wh: np.ndarray,
        fill_rgb: tuple[int, ...] | None,
        is_canvas: bool = False,
    ) -> Crop:
        before = self._recording.size_wh
        step = Crop(
            input_wh=before,
            origin_xy=self._among(np.zeros_like(before), origin_xy),
            output_wh=self._among(before, size_wh),
            fill_rgb=fill_rgb,
            is_canvas=is_canvas,
        )
        self._record(Move.CROP, step, fill_rgb, is_canvas)
        return step

    def _record(self, move: Move | None, step: Recorded, *settings: Hashable) -> None:
        """Appends a step. `settings` are all about it that must not depend on draws."""
        shared = self._shared
        if shared.format is not None:
            raise ConfigError(
                "Geometric and colour transforms work on 8-bit images, so they must come before "
                "ToTensor or BGR_Normalize."
            )
        if shared.erased is not None:
            raise ConfigError("Geometric and colour transforms must come before RandomErasing.")
        if move is not None:
            if shared.final is not None:
                raise ConfigError(f"No geometric transform can come after {shared.final}.")
            geometry.check_move(self._schema, move, shared.transform)
        self._refuse_pasted_rows()
        self._recording.steps.append(step)
        shared.calls.append(
            (
                shared.transform,
                (move.value if move else "colour", self._recording.number, *settings),
            )
        )
