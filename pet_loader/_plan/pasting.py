"""Joins the targets of pasted samples with those of the samples beneath."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dali_pipes.target_plan import Op
from pet_loader._base import ragged
from pet_loader._plan import geometry, planes
from pet_loader._plan.recording import Recording
from pet_loader._plan.samples import Load, Samples


def settle(recording: Recording, chosen: np.ndarray, size_wh: np.ndarray) -> np.ndarray:
    """Applies the ops of the chosen rows, which lead to these sizes, on the host.

    Returns the xyxy box that each row's picture, and no padding, then fills.
    """
    ops = recording.take_ops(chosen)
    change = geometry.Settling(recording.targets, chosen, ops, size_wh)
    recording.targets = geometry.settled(change)
    return change.shown


def paste_targets(
    beneath: Recording, other: Recording, rows: np.ndarray, corner_xy: np.ndarray, *, opaque: bool
) -> None:
    """Gives each row of `beneath` the objects of its `rows` in `other`, after its own.

    What opaque pictures cover is taken from the targets, and objects with empty boxes are dropped.
    """
    onto, to_remove = other.parent_rows[rows], beneath.targets.schema.to_remove
    canvas_wh = beneath.size_wh[onto]
    edges = np.hstack([corner_xy, corner_xy + other.size_wh[rows]])
    rectangles = np.clip(edges, 0, np.tile(canvas_wh, 2))
    is_canvas, is_patch = _chosen(onto, len(beneath)), _chosen(rows, len(other))

    beneath.add_op(Op.CLIP, canvas_wh - to_remove, rows=onto)
    other.add_op(Op.CROP, -corner_xy, canvas_wh - corner_xy, rows=rows)
    other.add_op(Op.CLIP, canvas_wh - to_remove, rows=rows)
    shown = settle(beneath, is_canvas, beneath.size_wh)
    settle(other, is_patch, beneath.size_wh[other.parent_rows])

    # A row's own picture is its layer 0, and those pasted on it follow in order.
    both = Samples.join([beneath.targets, other.targets.like(beneath.targets)])
    patches = len(beneath) + rows
    new_row = np.concatenate([np.arange(len(beneath)), other.parent_rows])
    layer, pictures = np.zeros(len(new_row), np.int64), np.zeros((len(new_row), 4))
    layer[patches] = 1 + np.arange(len(rows)) - np.searchsorted(onto, onto)
    pictures[: len(beneath)], pictures[patches] = shown, rectangles
    owners = ragged.owners(both.object_starts)
    kept = np.concatenate([beneath.kept, other.kept & is_patch[other.owners()]])

    for top in range(1, layer.max(initial=0) + 1) if opaque else ():
        covers = np.zeros((len(beneath), 4))
        covers[new_row[layer == top]] = pictures[layer == top]
        is_hit = (layer < top) & geometry.overlap(pictures, covers[new_row])
        if len(objects := np.flatnonzero(kept & is_hit[owners])):
            change = geometry.Covering(both, objects, covers[new_row[owners[objects]]])
            both = geometry.covered(change)
            kept &= ~geometry.vanished(change.samples, both)

    if both.boxes is not None:
        kept &= has_area(both.boxes) | ~is_canvas[new_row[owners]]
    objects = np.flatnonzero(kept)
    object_rows = new_row[owners[objects]]
    starts = ragged.starts_of(np.bincount(object_rows, minlength=len(beneath)))
    order = objects[np.argsort(object_rows, kind="stable")]
    joined = beneath.targets.with_objects(starts, order, of=both)
    beneath.targets = _with_row_fields(joined, other.targets, rows, onto, rectangles)
    beneath.kept = np.ones(len(order), bool)


def has_area(boxes: np.ndarray) -> np.ndarray:
    """Tells which xyxy boxes are not empty."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def _chosen(rows: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(rows, minlength=count) > 0


def _with_row_fields(
    samples: Samples, other: Samples, rows: np.ndarray, onto: np.ndarray, rectangles: np.ndarray
) -> Samples:
    """Returns the samples with what their rows take from the pasted ones, beside objects."""
    if samples.dense is not None and other.dense is not None:
        has_planes = _chosen(onto[other.dense[rows]], len(samples.dense))
        samples = replace(samples, dense=samples.dense | has_planes)
    if samples.semseg is not None and other.semseg is not None:
        patches, loads = defaultdict(list), samples.semseg.copy()
        for row, rectangle, load in zip(onto.tolist(), rectangles, other.semseg[rows], strict=True):
            patches[row].append((rectangle, load))
        for row, laid in patches.items():
            loads[row] = partial(_pasted_map, loads[row], laid)
        samples = replace(samples, semseg=loads)
    return samples


def _pasted_map(load: Load, patches: Sequence[tuple[np.ndarray, Load]], files: dict) -> np.ndarray:
    return planes.pasted(load(files), [(box, patch(files)) for box, patch in patches])
