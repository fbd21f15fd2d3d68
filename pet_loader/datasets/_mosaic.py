"""Mosaics: four images around a joint, on a grey canvas twice the size of the first."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dali_pipes.program import OP_WIDTH, Mosaic, Op, Window
from pet_loader._base import ragged
from pet_loader._base.draws import Draws
from pet_loader._cpu.layers import draw_layer
from pet_loader._cpu.targets import move_boxes, move_keypoints, move_vertices
from pet_loader._plan.layers import Geometry
from pet_loader._plan.samples import Load, Samples, objects_array
from pet_loader.structures import _densepose

GREY = (114, 114, 114)

_PAIR = np.int64, (2,)
# A tile is its dataset item, resized, at an offset on the canvas; it shows within its quadrant.
# A sample that is no mosaic has one tile, and the item -1 in the other three.
_TILE = np.dtype(
    [
        ("item", np.int64),
        *((name, *_PAIR) for name in ("source", "scaled", "offset", "corner", "quadrant")),
    ]
)
_FAR_SIDE = np.array([[False, False], [True, False], [False, True], [True, True]])


def draw_tiles(
    items: np.ndarray, count: int, sizes_of: Any, prob: float, draws: Draws
) -> np.ndarray:
    """Returns (n, 4) tiles for the items of a dataset of `count`, whose sizes `sizes_of` gives."""
    mixed = draws.uniform() < prob
    tiles = np.zeros((len(items), 4), _TILE)
    tiles["item"] = np.column_stack([items, draws.branch(3).integers(0, count - 1)])
    source = tiles["source"] = sizes_of(tiles["item"])
    own = source[:, :1]
    joint = np.stack(
        [draws.integers(own[:, 0, i] // 2, 3 * own[:, 0, i] // 2) for i in (0, 1)], axis=1
    )
    joint = np.maximum(joint, 1)[:, None]
    # Whole-number arithmetic, so that the side that limits the scale comes out exact.
    wider = (source[..., :1] * own[..., 1:]) > (own[..., :1] * source[..., 1:])
    fitted = np.where(
        wider, source * own[..., :1] // source[..., :1], source * own[..., 1:] // source[..., 1:]
    )
    tiles["scaled"] = np.maximum(fitted, 1)
    tiles["offset"] = np.where(_FAR_SIDE, joint, joint - tiles["scaled"])
    tiles["corner"] = np.where(_FAR_SIDE, joint, 0)
    tiles["quadrant"] = np.where(_FAR_SIDE, 2 * own - joint, joint)
    tiles["item"][~mixed, 1:] = -1
    tiles["offset"][~mixed] = 0
    tiles["quadrant"][~mixed] = own[~mixed]
    return tiles


def mosaic_plan(tiles: np.ndarray) -> tuple[Mosaic, np.ndarray]:
    """Returns the pixel plan of (n, 4) tiles, and which of them are used."""
    used = tiles["item"] >= 0
    flat = tiles[used]
    window = replace(
        Window.identity(flat["source"]),
        scaled_wh=flat["scaled"],
        origin_xy=flat["corner"] - flat["offset"],
        output_wh=flat["quadrant"],
        resizes=True,
        crops=True,
        fill_rgb=GREY,
    )
    starts = ragged.starts_of(used.sum(axis=1))
    canvas = tiles["source"][:, 0] * np.where(used[:, 1:2], 2, 1)
    return Mosaic(starts=starts, tiles=window, corner_xy=flat["corner"], canvas_wh=canvas), used


def combine(sources: Samples, tiles: np.ndarray) -> Samples:
    """Returns one sample per row of tiles, from the samples of the tiles that are used."""
    plan, used = mosaic_plan(tiles)
    flat, owners = tiles[used], ragged.owners(plan.starts)
    mixed, canvas, to_remove = used[owners, 1], plan.canvas_wh[owners], sources.schema.to_remove
    steps = [
        (Op.CLIP, flat["source"] - to_remove),
        (Op.SCALE, np.hstack([flat["scaled"] / flat["source"], flat["scaled"]])),
        (Op.CROP, np.hstack([-flat["offset"], canvas - flat["offset"]])),
        (Op.CLIP, canvas - to_remove),
    ]
    ops = np.zeros((len(flat), len(steps), OP_WIDTH), np.float32)
    for slot, (code, values) in enumerate(steps):
        ops[:, slot, 0], ops[:, slot, 1 : 1 + values.shape[1]] = code * mixed, values

    paths = np.full(used.shape, None)
    paths[used] = sources.paths
    firsts = plan.starts[:-1]
    fields: dict[str, Any] = {
        "paths": sources.paths[firsts],
        "image_ids": sources.image_ids[firsts],
    }
    if sources.dense is not None:
        fields["dense"] = ragged.sums(plan.starts, sources.dense) > 0
    if sources.semseg is not None:
        label = sources.schema.ignore_label
        spans = map(slice, plan.starts[:-1], plan.starts[1:])
        loads = [partial(_pasted, sources.semseg[s], flat[s], ops[s], label) for s in spans]
        fields["semseg"] = objects_array(loads)
    fields |= _moved_objects(sources, flat, ops, canvas)
    starts = sources.object_starts
    combined = replace(
        sources,
        size_wh=plan.canvas_wh,
        tiles=tiles,
        tile_paths=paths,
        object_starts=starts[plan.starts],
        **fields,
    )
    if combined.boxes is None:
        return combined
    shown = (combined.boxes[:, 2:] > combined.boxes[:, :2]).all(axis=1)
    return combined.keep(shown | ~mixed[ragged.owners(starts)])


def _moved_objects(
    sources: Samples, flat: np.ndarray, ops: np.ndarray, canvas: np.ndarray
) -> dict[str, Any]:
    starts, owners, fields = (
        sources.object_starts,
        ragged.owners(sources.object_starts),
        dict[str, Any](),
    )
    if sources.boxes is not None:
        fields["boxes"] = move_boxes(sources.boxes, starts, ops)
        if sources.uv is not None:
            scaled = move_boxes(sources.boxes, starts, ops[:, :2])
            parts = zip(sources.uv, scaled, ops[owners, 2], strict=True)
            fields["uv"] = objects_array([partial(_cut_entry, *part) for part in parts])
    if sources.keypoints is not None:
        fields["keypoints"] = move_keypoints(sources.keypoints, starts, ops, None)
    if (rings := sources.rings) is not None:
        vertices = move_vertices(
            rings.vertices, rings.ring_starts[rings.object_starts[starts]], ops
        )
        # A later crop may reach past the canvas, where the pixels are gone.
        bounds = np.where(ops[:, :1, 0] == Op.NONE, np.inf, canvas)[owners]
        fields["rings"] = replace(rings, vertices=vertices).clipped(bounds)
    for name in "bitmaps", "parsing":
        if (loads := vars(sources)[name]) is not None:
            placed = [
                load and partial(_placed, load, ops[owner], canvas[owner], name == "bitmaps")
                for load, owner in zip(loads, owners, strict=True)
            ]
            fields[name] = objects_array(placed)
    return fields


def _placed(
    load: Load, ops: np.ndarray, canvas_wh: np.ndarray, smooth: bool, files: Any
) -> np.ndarray:
    pixels, out = load(files), np.empty(canvas_wh[::-1], np.uint8)
    geometry = Geometry(ops, pixels.shape[::-1])
    draw_layer(geometry.bitmap(pixels) if smooth else geometry.labels(pixels), out)
    return out


def _pasted(
    loads: np.ndarray, tiles: np.ndarray, ops: np.ndarray, fill: int, files: Any
) -> np.ndarray:
    if len(loads) == 1:
        return loads[0](files)
    canvas = np.empty(2 * tiles["source"][0, ::-1], np.uint8)
    for load, tile, own in zip(loads, tiles, ops, strict=True):
        layer = Geometry(own, tuple(tile["source"])).labels(load(files), fill=fill)
        xs, ys = map(slice, tile["corner"], tile["corner"] + tile["quadrant"])
        draw_layer(replace(layer, xs=layer.xs[xs], ys=layer.ys[ys]), canvas[ys, xs])
    return canvas


def _cut_entry(load: Load, box: np.ndarray, crop: np.ndarray, files: Any) -> Any:
    entry = load(files)
    return (
        entry
        if crop[0] == Op.NONE
        else _densepose.cropped(entry, box.tolist(), crop[1:5].tolist(), flip=False)
    )
