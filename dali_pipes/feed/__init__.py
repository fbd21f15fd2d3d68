"""Turns a program into the per-sample arguments of the DALI graph, in DALI's (y, x) order."""

import os
from collections.abc import Sequence
from typing import cast

import numpy as np

from dali_pipes.feed._colour import distort_columns, jitter_columns, jitter_slots
from dali_pipes.feed._window import Columns, is_grey, window_columns, yx
from dali_pipes.program import Program
from dali_pipes.steps import SSD_DISTORT, Recolour, Warp, Window

__all__ = ["Columns", "columns", "is_grey", "jitter_slots", "packed", "places"]

# The columns whose shapes vary, or whose numbers a float32 cannot hold.
_APART = "files", "contents", "pixels", "gains", "area"


def columns(programs: Sequence[Program]) -> Columns:
    """Returns the graph's arguments by name: "p/i.name" for step i of program p.

    All columns have one entry per source image. Each but the files' contents is one array, because
    DALI takes a list sample by sample, in Python.
    """
    needs_mean = any(program.fills_with_mean for program in programs)
    return {
        f"{position}/{name}": column
        for position, program in enumerate(programs)
        for name, column in _columns(program, whole=needs_mean and position == 0).items()
    }


def places(columns: Columns) -> dict[str, slice]:
    """Returns where each column that `packed` puts into its table lies there."""
    found, end = {}, 0
    for name, column in columns.items():
        if not name.endswith(_APART):
            found[name] = slice(end, end + column.size // len(column))
            end = found[name].stop
    return found


def packed(columns: Columns) -> list[np.ndarray]:
    """Returns the graph's inputs: the large columns, and then one table of all the others.

    Feeding costs Python time for each input, while the graph takes the table apart without it.
    """
    apart = [column for name, column in columns.items() if name.endswith(_APART)]
    small = [c.reshape(len(c), -1) for name, c in columns.items() if not name.endswith(_APART)]
    return [*apart, np.concatenate(small, axis=1, dtype=np.float32)] if small else apart


def _columns(program: Program, *, whole: bool) -> Columns:
    result: Columns = {}
    for position, step in enumerate(program.steps):
        decodes = position == 0 and program.arrays is None and not whole
        if isinstance(step, Window):
            arguments = window_columns(step, decodes=decodes)
        elif isinstance(step, Warp):
            arguments = _warp(step, decodes=decodes)
        elif isinstance(step, Recolour):
            colour_columns = distort_columns if step.uses == SSD_DISTORT else jitter_columns
            arguments = colour_columns(step, bgr=program.format.bgr)
        result.update({f"{position}.{name}": column for name, column in arguments.items()})
    if whole:
        result["area"] = program.source_wh.prod(axis=1).astype(np.int32).reshape(-1, 1, 1, 1)
    if not program.is_ragged and _pads(program):
        padded = result["padded"] = np.empty((len(program.output_wh), 2), np.float32)
        padded[:] = program.shape[2:] if program.padded_hw is None else program.padded_hw
    if program.arrays is not None:
        result["pixels"] = np.ascontiguousarray(
            program.arrays[..., :: -1 if program.format.bgr else 1]
        )
    elif program.contents:
        pairs = zip(program.paths, program.contents, strict=True)
        result["files"] = _paths([os.devnull if data else path for path, data in pairs])
        result["contents"] = cast(
            np.ndarray, [np.frombuffer(d, np.uint8) for d in program.contents]
        )
    else:
        result["files"] = _paths(program.paths)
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


def _pads(program: Program) -> bool:
    # DALI's fastest normalising kernel does not pad, so ask for padding only if it can be needed.
    last = program.steps[-1] if program.steps else None
    unit = max(program.size_divisible, 1)
    return not isinstance(last, Warp) or bool((last.output_wh[0] % unit).any())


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
