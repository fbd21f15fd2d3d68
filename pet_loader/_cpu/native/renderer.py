"""Tasks that each make a run of samples without the GIL."""

from collections.abc import Sequence
from functools import cached_property, partial
from weakref import ref

import numpy as np
import torch

from dali_pipes.program import Program
from pet_loader._base.pool import Task
from pet_loader._cpu import opencv
from pet_loader._cpu.buffers import HostBatch
from pet_loader._cpu.native import tables
from pet_loader._cpu.native.library import library

_BEGUN, _REFUSED = 1, 3  # of the states that the extension gives a sample
_LONGEST_RUN = 8  # closing a loader waits for the runs that have begun


class Renderer(opencv.Renderer):
    """Makes batches with the extension, and with OpenCV the samples that it refuses."""

    def __init__(self, *, pinned: bool, threads: int, reduced_decoding: bool):
        super().__init__(pinned=pinned)
        self._threads, self._reduced_decoding = threads, reduced_decoding
        self._in_flight: list[ref[_Batch]] = []

    def tasks(self, programs: Sequence[Program]) -> tuple[list[HostBatch], list[Task]]:
        if not all(map(tables.can_lay_out, programs)):
            return super().tasks(programs)
        count = len(programs[0].output_wh)
        # Two runs for each thread even the work out. Longer ones take the GIL less often.
        length = min(max(count // (2 * self._threads), 1), _LONGEST_RUN)
        if programs[0].arrays is not None:  # these are small, and no read can stall
            length = max(count // self._threads, 1)
        images, batches = [], []
        for position, program in enumerate(programs):
            dtype = "bfloat16" if program.format.ends_as_bfloat16 else program.format.dtype
            images.append(self._empty(program, position, dtype))
            batches.append(_Batch(program, images[-1], self._reduced_decoding))
        self._in_flight = [*(batch for batch in self._in_flight if batch()), *map(ref, batches)]
        runs = [(first, min(first + length, count)) for first in range(0, count, length)]
        return images, [partial(batch.render, *run) for run in runs for batch in batches]

    def files_in_flight(self) -> list[str]:
        """Returns the files that the extension may be reading. Any thread may ask."""
        batches = [batch for reference in self._in_flight if (batch := reference())]
        return [path for batch in batches for path in batch.files_in_flight()]


class _Batch:
    def __init__(self, program: Program, images: HostBatch, reduced_decoding: bool):
        self._program, self._images = program, images
        self._tables = tables.tables_of(program, reduced_decoding=reduced_decoding)
        self._layout = tables.layout_of(program, images.dtype)
        self._progress = bytearray(len(program.output_wh))
        self._render = library().render

    def render(self, first: int, end: int) -> None:
        memory = self._images.memory()
        if self._render(self._tables, self._layout, memory, self._progress, first, end):
            for sample in range(first, end):
                if self._progress[sample] == _REFUSED:
                    self._render_with_opencv(sample)

    def files_in_flight(self) -> list[str]:
        begun = [sample for sample, state in enumerate(self._progress) if state == _BEGUN]
        starts, paths = self._tables.starts, self._program.paths
        return [path for sample in begun for path in paths[starts[sample] : starts[sample + 1]]]

    @cached_property
    def _reader(self) -> opencv.Reader:
        return opencv.Reader(self._program, whole=False)

    def _render_with_opencv(self, sample: int) -> None:
        if self._images.dtype != "bfloat16":
            opencv.fill([self._images.array()[sample]], [self._reader], sample)
            return
        wide = np.empty(self._program.shape[1:], np.float32)
        opencv.fill([wide], [self._reader], sample)
        self._images.tensor()[sample] = torch.from_numpy(wide)
