"""Lays a program out as the flat arrays that the extension reads."""

import os
from typing import NamedTuple

import numpy as np

from dali_pipes.program import Program
from dali_pipes.steps import Border, Paste, Recolour, Retouch, Step, Warp, Window
from pet_loader._base import limits

# The extension knows these by their positions.
_KINDS = Window, Warp, Recolour, Retouch, Paste
_TYPES = "float32", "float16", "bfloat16", "uint8"
_EXIF = None, False, True
_MOST_STEPS = 512


class Tables(NamedTuple):
    """A program's sources and steps."""

    table: np.ndarray  # (sources, columns) float64: each one's size, and its row of each step
    columns: int
    steps: np.ndarray  # (steps, 5) int32: kind, first column, columns, filter, fill
    starts: np.ndarray  # (samples + 1,) int32
    paths: bytes  # each ends in a zero
    arrays: np.ndarray | bytes
    stencils: bytes
    exif: int
    max_pixels: int
    reduced_decoding: bool
    contents: tuple[bytes, ...]  # none, or one for each path; an empty one is read from there


class Layout(NamedTuple):
    """The batch that they are rendered into."""

    height: int
    width: int
    type: int
    channels_last: bool
    bgr: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]


def can_lay_out(program: Program) -> bool:
    """Tells whether the tables can say all that a program does."""
    warps = (step for step in program.steps if isinstance(step, Warp))
    return (
        all(step.border == Border.CONSTANT and not step.mean_fill for step in warps)
        and len(program.steps) <= _MOST_STEPS
        and (program.arrays is not None or "\0" not in "".join(program.paths))
    )


def tables_of(program: Program, *, reduced_decoding: bool) -> Tables:
    """Returns the tables of a program that `can_lay_out`."""
    rows, stencils = len(program.source_wh), bytearray()
    columns, steps, first = [program.source_wh], [], 2
    for step in program.steps:
        of_step = [column.reshape(rows, -1) for column in _columns(step, rows, stencils)]
        count = sum(column.shape[1] for column in of_step)
        steps.append((_KINDS.index(type(step)), first, count, *_filter_and_fill(step)))
        columns += of_step
        first += count
    starts = np.arange(rows + 1) if program.starts is None else program.starts
    return Tables(
        table=np.concatenate(columns, axis=1, out=np.empty((rows, first))),
        columns=first,
        steps=np.array(steps, np.int32),
        starts=starts.astype(np.int32),
        paths=os.fsencode("\0".join([*program.paths, ""])) if program.arrays is None else b"",
        arrays=b"" if program.arrays is None else np.ascontiguousarray(program.arrays),
        stencils=bytes(stencils),
        exif=_EXIF.index(program.exif_orientation),
        max_pixels=min(limits.IMAGE_PIXELS.value, 2**62),
        reduced_decoding=reduced_decoding,
        contents=program.contents,
    )


def layout_of(program: Program, dtype: str) -> Layout:
    """Returns the layout of a program's batch in a type."""
    form, (height, width) = program.format, program.shape[2:]
    order = form.channels_last, form.bgr
    return Layout(height, width, _TYPES.index(dtype), *order, form.mean, form.std)


def _columns(step: Step, rows: int, stencils: bytearray) -> list[np.ndarray]:
    """Returns a step's columns, in the order of `render.c`. A paste adds to `stencils`."""
    if isinstance(step, Window):
        filters = np.full(rows, -1) if step.opencv_filters is None else step.opencv_filters
        sizes = step.output_wh, step.input_wh, step.held_xy, step.held_wh, step.scaled_wh
        return [*sizes, step.mirror_xy, step.origin_xy, filters]
    if isinstance(step, Warp):
        return [step.output_wh, step.matrix]
    if isinstance(step, Recolour | Retouch):
        return [step.codes, step.values]
    stencil_at = np.full(rows, -1)
    if step.stencils is not None:
        for row in np.flatnonzero(step.active()):
            stencil_at[row] = len(stencils)
            stencils += np.ascontiguousarray(step.stencils[row]).data
    return [step.rows_back, step.corner_xy, step.weight, stencil_at]


def _filter_and_fill(step: Step) -> tuple[int, int]:
    if not isinstance(step, Window | Warp):
        return 0, 0
    red, green, blue = map(int, step.fill_rgb or (0, 0, 0))
    kind = step.filter if isinstance(step, Warp) else step.pillow_filter
    return kind, red | green << 8 | blue << 16
