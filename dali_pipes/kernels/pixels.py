"""Runs the steps that DALI's graph leaves, and writes the batch: a launch or two for each step."""

from dataclasses import dataclass

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import BLOCK_THREADS, Launch, type_code
from dali_pipes.program import Program, picture_starts
from dali_pipes.steps import BY_HISTOGRAM, Colour, Paste, Recolour, Retouch, Warp, Window

_PIXELS_PER_THREAD = 4
_SUMMING_BLOCKS = 32  # per picture; each of their threads ends with an atomic addition


def finish_with_kernels(
    program: Program, begun: Program, decoded: torch.Tensor, launch: Launch
) -> torch.Tensor:
    """Returns the program's batch, queued on the current stream.

    Args:
        program: The whole program.
        begun: The ragged program of its first steps.
        decoded: What that gave. It is changed.
        launch: Launches a kernel.
    """
    stage = _Stage(begun.output_wh)
    for step in program.steps[len(begun.steps) :]:
        if not len(rows := np.flatnonzero(step.active())):
            continue
        if isinstance(step, Window):
            stage.window(step.rows(rows), rows)
        elif isinstance(step, Warp):
            stage.warp(step.rows(rows), rows)
        elif isinstance(step, Recolour):
            stage.recolour(step.rows(rows), rows)
        elif isinstance(step, Retouch):
            stage.retouch(step.rows(rows), rows)
        else:
            stage.paste(step.rows(rows), rows)

    form = program.format
    layout = torch.channels_last if form.channels_last else torch.contiguous_format
    dtype = getattr(torch, form.dtype)
    batch = torch.empty(program.shape, dtype=dtype, device=decoded.device, memory_format=layout)
    stage.write(program, batch)
    stage.run(decoded, launch)
    return batch


@dataclass(frozen=True)
class _Call:
    kernel: str
    rows: int
    blocks_per_row: int
    arguments: tuple[str | np.generic, ...]  # a string names an uploaded array


class _Stage:
    """Collects a batch's tables and launches, so that all tables go up in one copy."""

    def __init__(self, size_wh: np.ndarray):
        # Each source's present picture, as the kernels' `Picture`: start, width and height.
        self._pictures = np.column_stack([~picture_starts(size_wh)[:-1], size_wh]).astype(np.int64)
        self._scratch_bytes = 0
        self._uploads: dict[str, np.ndarray] = {}
        self._calls: list[_Call] = []

    def window(self, step: Window, rows: np.ndarray) -> None:
        filters, as_opencv = np.full(len(rows), step.pillow_filter), False
        if step.opencv_filters is not None:
            filters, as_opencv = step.opencv_filters, True
        geometry = step.input_wh, step.held_xy, step.scaled_wh, step.mirror_xy, step.origin_xy
        shared = np.tile([as_opencv, *(step.fill_rgb or (0, 0, 0))], (len(rows), 1))
        table = self._table(*self._replace(rows, step.output_wh), *geometry, filters, shared)
        self._call("resample_windows", step.output_wh, table)

    def warp(self, step: Warp, rows: np.ndarray) -> None:
        shared = np.tile([*step.fill_rgb, step.filter, step.border], (len(rows), 1))
        table = self._table(*self._replace(rows, step.output_wh), shared)
        matrices = self._upload(np.dstack(step.inverse()), np.float32)
        self._call("warp_pictures", step.output_wh, table, matrices)

    def recolour(self, step: Recolour, rows: np.ndarray) -> None:
        table, codes = self._table(self._pictures[rows]), self._upload(step.codes, np.int32)
        counts_levels = not BY_HISTOGRAM.isdisjoint(step.uses)
        levels = self._upload(np.zeros((len(rows) * counts_levels, 3, 256)), np.int64)
        totals = self._upload(np.zeros((len(rows), 3)), np.int64)
        values, slots = self._upload(step.values, np.float32), np.int32(step.codes.shape[1])
        arguments = table, codes, values, slots, totals
        if Colour.CONTRAST in step.uses:
            self._calls.append(_Call("sum_before_contrast", len(rows), _SUMMING_BLOCKS, arguments))
        if counts_levels:
            self._call("count_levels", self._pictures[rows, 1:], table, codes, slots, levels)
            self._calls.append(_Call("tabulate_levels", len(rows), 1, (codes, slots, levels)))
        self._call("recolour_pictures", self._pictures[rows, 1:], *arguments, levels)

    def retouch(self, step: Retouch, rows: np.ndarray) -> None:
        size_wh = self._pictures[rows, 1:]
        table = self._table(*self._replace(rows, size_wh), step.codes)
        self._call("retouch_pictures", size_wh, table, self._upload(step.values, np.float32))

    def paste(self, step: Paste, rows: np.ndarray) -> None:
        beneath, firsts = np.unique(rows - step.rows_back, return_index=True)
        canvases = self._pictures[beneath]
        table = self._table(canvases, firsts, np.append(firsts[1:], len(rows)))
        bits, starts = np.empty(0, np.uint8), np.full(len(rows), -1)
        if step.stencils is not None:
            packed = [np.packbits(stencil, bitorder="little") for stencil in step.stencils]
            bits, starts = np.concatenate(packed), np.cumsum([0, *map(len, packed[:-1])])
        patches = self._table(self._pictures[rows], step.corner_xy, starts)
        arguments = patches, self._upload(step.weight, np.float32), self._upload(bits, np.uint8)
        self._call("paste_patches", canvases[:, 1:], table, *arguments)

    def write(self, program: Program, batch: torch.Tensor) -> None:
        form, (count, _, height, width) = program.format, program.shape
        samples = self._pictures if program.starts is None else self._pictures[program.starts[:-1]]
        scaling = self._upload(np.array([form.mean, form.std]), np.float32)
        layout = width, height, form.bgr, int(type_code(batch)), form.channels_last
        arguments = self._table(samples), scaling, np.uint64(batch.data_ptr())
        size_wh = np.tile([width, height], (count, 1))
        self._call("write_batch", size_wh, *arguments, *map(np.int32, layout))

    def run(self, decoded: torch.Tensor, launch: Launch) -> None:
        scratch = {"scratch": ((self._scratch_bytes,), np.dtype(np.uint8))}
        arena = Arena(self._uploads, decoded.device, scratch)
        memory = np.uint64(decoded.data_ptr()), arena.pointer("scratch")
        for call in self._calls:
            given = [arena.pointer(a) if isinstance(a, str) else a for a in call.arguments]
            blocks = call.blocks_per_row
            launch(call.kernel, call.rows * blocks, (*given, *memory, np.int32(blocks)))

    def _replace(self, rows: np.ndarray, size_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives some sources new pictures in scratch memory, and returns the old and the new."""
        old, starts = self._pictures[rows], self._scratch_bytes + picture_starts(size_wh)
        self._pictures[rows] = new = np.column_stack([starts[:-1], size_wh])
        self._scratch_bytes = int(starts[-1])
        return old, new

    def _table(self, *columns: np.ndarray) -> str:
        return self._upload(np.column_stack(columns), np.int64)

    def _upload(self, array: np.ndarray, dtype: type) -> str:
        name = str(len(self._uploads))
        self._uploads[name] = array.astype(dtype)
        return name

    def _call(self, kernel: str, size_wh: np.ndarray, *arguments: str | np.generic) -> None:
        """Adds a launch over pictures of these sizes."""
        blocks = -(-int(size_wh.prod(axis=1).max()) // (BLOCK_THREADS * _PIXELS_PER_THREAD))
        self._calls.append(_Call(kernel, len(size_wh), blocks, arguments))
