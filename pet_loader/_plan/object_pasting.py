"""Pastes objects by their masks. The host cuts their runs, as it must know which survive."""

from dataclasses import replace
from functools import partial

import numpy as np

from dali_pipes.layers import Runs
from pet_loader._base import ragged
from pet_loader._cpu.layers import runs_in_their_box
from pet_loader._plan import pasting, planes
from pet_loader._plan.geometry import Move
from pet_loader._plan.masks import Cutout
from pet_loader._plan.recording import Overlay, Recording
from pet_loader._plan.run_table import RunTable
from pet_loader._plan.samples import Samples, objects_array
from pet_loader._plan.scene import Scene
from pet_loader.structures._rle import Rle


def paste_objects(scene: Scene, others: Scene, *, box_slack: float, least_area: float) -> None:
    """Lays the objects of each row's one other on it, at their own places.

    All boxes become their masks' tight ones. An object beneath stays if no edge of its box has
    moved by more than `box_slack`, or if more than `least_area` of its pixels show.
    """
    scene._check_pasting(others)
    beneath, other = scene._recording, others._recording
    for recording, rows in (beneath, scene._rows), (other, others._rows):
        pasting.settle(recording, np.isin(np.arange(len(recording)), rows), recording.size_wh)
    both = Samples.join([beneath.targets, other.targets.like(beneath.targets)])
    kept = np.concatenate([beneath.kept, other.kept])

    # Each of `both`'s rows lands on the canvas of a row beneath, or on none.
    canvases = np.full(len(beneath) + len(other), -1)
    canvases[scene._rows] = canvases[len(beneath) + others._rows] = scene._rows
    owners = ragged.owners(both.object_starts)
    canvas_of, is_pasted = canvases[owners], owners >= len(beneath)
    objects = kept & (canvas_of >= 0)

    whole = _runs(both, objects, canvases)
    pasted = whole.take(is_pasted[whole.masks])
    covers = pasted.united(canvas_of)
    rest = whole.take(~is_pasted[whole.masks]).without(covers, canvas_of)
    shown = RunTable.join([rest, pasted])
    tight, areas = shown.measured(len(kept))
    is_in_place = np.abs(tight - whole.measured(len(kept))[0]).max(axis=1) <= box_slack
    kept &= ~objects | ((areas > 0) & (is_in_place | (areas > least_area)))

    boxes, loads, runs = np.array(both.boxes), np.array(both.bitmaps), shown.split(len(kept))
    boxes[objects] = tight[objects] - np.array([0, 0, 1, 1]) * both.schema.to_remove
    for position in np.flatnonzero(objects & kept).tolist():
        loads[position] = partial(_loaded, Runs(runs[position], both.size(canvas_of[position])))
    _join(beneath, other, replace(both, boxes=boxes, bitmaps=loads), kept, scene._rows)
    stencils = covers.split(len(beneath))
    _record(scene, others, [Cutout(*runs_in_their_box(stencils[row])) for row in scene._rows])


def _loaded(mask: Runs, files: object) -> Runs:
    return mask


def _runs(samples: Samples, chosen: np.ndarray, canvases: np.ndarray) -> RunTable:
    """Returns the masks of the chosen objects, as far as they lie on their rows' canvases."""
    loads, tables = np.asarray(samples.bitmaps), []
    rles: dict[int, Rle] = {}
    for row in np.flatnonzero(canvases >= 0).tolist():
        objects, files = samples.objects(row), dict[object, object]()
        width, height = map(min, samples.size(canvases[row]), samples.size(row))
        positions = (objects.start + np.flatnonzero(chosen[objects])).tolist()
        outlined = [position for position in positions if loads[position] is None]
        if outlined and samples.rings is not None:
            encoded = samples.rings.take(np.array(outlined)).encoded(width, height)
            rles |= zip(outlined, encoded, strict=True)
        for position in sorted({*positions} - {*outlined}):
            part = Cutout.of(planes.pixels_of(loads[position](files))[:height, :width])
            tables.append(RunTable.of_pixels(part.pixels, part.left, part.top, position))
    of_polygons = RunTable.of_rles(list(rles.values()), list(rles))
    return RunTable.join([of_polygons, *tables]) if tables else of_polygons


def _join(
    beneath: Recording, other: Recording, both: Samples, kept: np.ndarray, rows: np.ndarray
) -> None:
    """Gives each row its own kept objects, and then those of its other."""
    objects = np.flatnonzero(kept)
    new_rows = np.concatenate([beneath.owners(), other.parent_rows[other.owners()]])[objects]
    starts = ragged.starts_of(np.bincount(new_rows, minlength=len(beneath)))
    order = objects[np.argsort(new_rows, kind="stable")]
    dense = np.array(beneath.targets.dense)
    dense[rows] = True
    beneath.targets = replace(beneath.targets.with_objects(starts, order, of=both), dense=dense)
    beneath.kept = np.ones(len(order), bool)


def _record(scene: Scene, others: Scene, stencils: list[Cutout]) -> None:
    """Records the pixels' step. Only what a stencil spans is made, and without one nothing."""
    shows = np.array([stencil.pixels.size > 0 for stencil in stencils], bool)
    near, far = np.hsplit(np.array([s.box for s in stencils], np.int64).reshape(-1, 4)[shows], 2)
    step = Overlay(
        other=others._recording,
        rows=others._rows[shows],
        corner_xy=near,
        weight=np.ones(len(near)),
        stencils=objects_array([stencil.pixels for stencil in stencils])[shows],
    )
    scene._record(Move.PASTE, step, others._recording.number)
    others.where(shows)._record_crop(near, far - near, None)
    others._recording.is_pasted[others._rows] = True
