"""Pastes objects by their masks. The host draws them, as it must know which objects survive."""

from dataclasses import replace
from functools import partial

import numpy as np

from pet_loader._base import ragged
from pet_loader._plan import pasting, planes
from pet_loader._plan.geometry import Move
from pet_loader._plan.masks import Cutout
from pet_loader._plan.recording import Overlay, Recording
from pet_loader._plan.samples import Samples, objects_array
from pet_loader._plan.scene import Scene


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
    boxes, loads, stencils = np.array(both.boxes), np.array(both.bitmaps), []

    for row, other_row in zip(scene._rows.tolist(), others._rows.tolist(), strict=True):
        size_wh = both.size(row)
        pasted = _cutouts(both, len(beneath) + other_row, kept, size_wh)
        covered = np.zeros(size_wh[::-1], np.uint8)
        for cutout in pasted.values():
            cutout.window(covered)[...] |= cutout.pixels
        stencils.append(Cutout.of(covered))
        left_over = {}
        for position, whole in _cutouts(both, row, kept, size_wh).items():
            rest = Cutout.of(whole.pixels & ~whole.window(covered), whole.left, whole.top)
            is_in_place = np.abs(np.subtract(rest.box, whole.box)).max() <= box_slack
            kept[position] = is_in_place or np.count_nonzero(rest.pixels) > least_area
            left_over[position] = rest
        for position, cutout in (left_over | pasted).items():
            kept[position] &= cutout.pixels.size > 0
            boxes[position] = cutout.box
            boxes[position, 2:] -= both.schema.to_remove
            loads[position] = partial(cutout.plane, size_wh)

    _join(beneath, other, replace(both, boxes=boxes, bitmaps=loads), kept, scene._rows)
    _record(scene, others, stencils)


def _cutouts(
    samples: Samples, row: int, kept: np.ndarray, size_wh: tuple[int, ...]
) -> dict[int, Cutout]:
    """Returns the masks of a row's kept objects, as far as they lie on a canvas, by position."""
    objects, files = samples.objects(row), dict[object, object]()
    width, height = np.minimum(size_wh, samples.size(row)).tolist()
    found = {}
    for position in (objects.start + np.flatnonzero(kept[objects])).tolist():
        load = np.asarray(samples.bitmaps)[position]
        if load is not None:
            found[position] = Cutout.of(planes.pixels_of(load(files))[:height, :width])
        elif samples.rings is not None:
            rings = samples.rings.span(position, position + 1)
            found[position] = Cutout.of_polygons(rings, (width, height))
    return found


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
