"""Turns a pixel plan into the per-sample arguments of the DALI graph, in DALI's (y, x) order."""

import os
from collections.abc import Sequence

import numpy as np

from dali_pipes.feed._colour import distort_columns, jitter_columns, jitter_slots
from dali_pipes.feed._window import BYTES_XY, Columns, is_grey, window_columns, yx
from dali_pipes.program import Jitter, Mosaic, Program, Warp, Window

__all__ = ["Columns", "columns", "is_grey", "jitter_slots"]

# DALI's pasting kernel looks up a patch for all 32 threads of a block's line, even those beyond
# the canvas, and would read past its table. So canvases are that wide, or a multiple.
_PASTE_UNIT = 32


def columns(plans: Sequence[Program]) -> Columns:
    """Returns the graph's inputs by name. Those of plan p start with "p/", then step i's with "i.".

    All columns have one entry per source image. In a mosaic, a sample's own values stand at each
    of its sources, and the graph keeps the first. Each is one array, because DALI takes a list
    sample by sample, in Python.
    """
    needs_mean = any(plan.fills_with_mean for plan in plans)
    return {
        f"{position}/{name}": column
        for position, plan in enumerate(plans)
        for name, column in _columns(plan, whole=needs_mean and position == 0).items()
    }


def _columns(plan: Program, *, whole: bool) -> Columns:
    result: Columns = {}
    for position, step in enumerate(plan.steps):
        decodes = position == 0 and plan.mosaic is None and plan.arrays is None and not whole
        if isinstance(step, Window):
            own = window_columns(step, decodes=decodes)
        elif isinstance(step, Warp):
            own = _warp(step, decodes=decodes)
        elif isinstance(step, Jitter):
            own = jitter_columns(step, bgr=plan.format.bgr)
        else:
            own = distort_columns(step, bgr=plan.format.bgr)
        result.update({f"{position}.{name}": column for name, column in own.items()})
    if whole:
        result["area"] = plan.source_wh.prod(axis=1).astype(np.int32).reshape(-1, 1, 1, 1)
    if _pads(plan):
        padded = result["padded"] = np.empty((len(plan.output_wh), 2), np.float32)
        padded[:] = plan.shape[2:] if plan.padded_hw is None else plan.padded_hw
    if plan.mosaic is not None:
        result = _per_source(result, plan.mosaic)
    if plan.arrays is not None:
        result["pixels"] = np.ascontiguousarray(plan.arrays[..., :: -1 if plan.format.bgr else 1])
    else:
        result["files"] = _paths(plan.paths)
    return result


def _paths(paths: Sequence[str]) -> np.ndarray:
    """Returns the paths at one length, which more slashes at the start give them."""
    encoded = os.fsencode("\0".join([p if p[:1] == "/" else os.path.abspath(p) for p in paths]))
    names = encoded.split(b"\0")
    if len(names) != len(paths):  # no file has such a name, and DALI would cut it short
        names = [os.fsencode(path.replace("\0", "/\1")) for path in paths]
    length = max(map(len, names))
    joined = b"".join([name.rjust(length, b"/") for name in names])
    return np.frombuffer(joined, np.uint8).reshape(len(names), length)


def _per_source(per_sample: Columns, mosaic: Mosaic) -> Columns:
    """Returns the columns spread over the sources, with those of the tiles and their pasting."""
    counts = np.diff(mosaic.starts)
    owners = np.repeat(np.arange(len(counts)), counts)
    # A sample's first source pastes all of its tiles. The others paste a pixel, and are dropped.
    sources = np.arange(len(owners))
    first = sources == mosaic.starts[owners]
    ids = np.minimum(sources[:, None] + np.arange(counts.max()), len(owners) - 1)
    places = np.column_stack([sources, yx(mosaic.corner_xy), yx(mosaic.tiles.output_wh)])
    shown_wh = np.where(first[:, None], mosaic.canvas_wh[owners], 1)
    canvas_wh = shown_wh + -shown_wh % [_PASTE_UNIT, 1]
    own = window_columns(mosaic.tiles, decodes=True) | {
        "first": first,
        "count": np.where(first, counts[owners], 1).astype(np.int32),
        "pastes": np.where(first[:, None, None], places[ids], [0, 0, 0, 1, 1]).astype(np.int32),
        "canvas": yx(canvas_wh),
        "shown": yx(shown_wh * BYTES_XY),
    }
    spread = {name: column[owners] for name, column in per_sample.items()}
    return spread | {f"tile.{name}": column for name, column in own.items()}


def _pads(plan: Program) -> bool:
    # DALI's fastest normalising kernel does not pad, so ask for padding only if it can be needed.
    last = plan.steps[-1] if plan.steps else None
    unit = max(plan.size_divisible, 1)
    return not isinstance(last, Warp) or any(side % unit for side in last.size_wh)


def _warp(step: Warp, *, decodes: bool) -> Columns:
    result: Columns = {}
    linear, shift = step.inverse()
    if decodes:
        start, end = step.reads()
        shift = shift - start
        result.update(decode_start=yx(start), decode_shape=yx(end - start))
    shift = shift + 0.5 - linear.sum(axis=2) / 2  # DALI's pixel centres lie at +0.5
    result["matrix"] = np.concatenate([linear, shift[:, :, None]], axis=2).astype(np.float32)
    return result
