"""The `opencv` pixel executor: tasks that decode and render into the batch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch

from dali_pipes.program import Program, TensorFormat, picture_starts
from dali_pipes.steps import Warp, Window
from pet_loader._base.pool import Task
from pet_loader._base.process import keep_temporaries
from pet_loader._cpu.buffers import Buffers, HostBatch
from pet_loader._cpu.pasting import Composer
from pet_loader._cpu.render import mean_colour, render_arrays, render_into
from pet_loader._io.images import read_image


class Renderer:
    """Makes batches on the host, in pinned memory if they are bound for a GPU."""

    def __init__(self, *, pinned: bool):
        self._pinned = pinned
        self._buffers: defaultdict[int, Buffers] = defaultdict(Buffers)
        keep_temporaries()

    def tasks(self, programs: Sequence[Program]) -> tuple[list[HostBatch], list[Task]]:
        """Returns each program's empty batch, and the tasks that fill them."""
        batches = [self._empty(program, position) for position, program in enumerate(programs)]
        first, *others = programs
        arrays, form = first.arrays, first.format
        windows = None if others or arrays is None else _plain_windows(first)
        if arrays is not None and windows is not None:
            return batches, [lambda: render_arrays(batches[0].array(), arrays, windows, form)]
        whole = any(program.fills_with_mean for program in programs)
        readers = [Reader(program, whole=whole and program is first) for program in programs]

        def make(sample: int) -> None:
            fill([batch.array()[sample] for batch in batches], readers, sample)

        return batches, [partial(make, sample) for sample in range(len(first.output_wh))]

    def tasks_after_dali(
        self, program: Program, begun: Program, decoded: torch.Tensor
    ) -> tuple[torch.Tensor, list[Task]]:
        """Does the same for one program whose first steps, `begun`, have given `decoded`."""
        batch, sizes = self._empty(program, 0), begun.output_wh.tolist()
        parts = np.split(decoded.numpy(), picture_starts(begun.output_wh)[1:-1])
        pictures = [part.reshape(h, w, 3) for part, (w, h) in zip(parts, sizes, strict=True)]
        finish = partial(_finish, program.format, Composer(program, len(begun.steps)), pictures)
        outs = enumerate(batch.array())
        return batch.tensor(), [partial(finish, out, sample) for sample, out in outs]

    def _empty(self, program: Program, position: int, dtype: str | None = None) -> HostBatch:
        buffers = None if self._pinned else self._buffers[position]
        return HostBatch(program, buffers, dtype or program.format.dtype)


def _plain_windows(program: Program) -> list[Window] | None:
    """Returns the steps, if they only mirror, and cut all rows to one size."""
    windows = [
        step
        for step in program.steps
        if isinstance(step, Window)
        and not step.resizes
        and not np.ptp(step.output_wh, axis=0).any()
    ]
    return windows if len(windows) == len(program.steps) else None


class Reader:
    """Reads a program's sources, as far down as its first step needs them."""

    def __init__(self, program: Program, *, whole: bool):
        self.program, self.whole, self._sizes = program, whole, program.source_wh.tolist()
        self.composer = Composer(program)
        step = next(iter(program.steps), None)
        self._lines = [height for _, height in self._sizes]
        # Resizing and mirroring upside down go by the picture's height.
        self._pads = isinstance(step, Window) and (step.resizes or step.mirror_xy[:, 1].any())
        if not whole and (isinstance(step, Warp) or (isinstance(step, Window) and step.crops)):
            self._lines = step.reads()[1][:, 1].astype(int).tolist()

    def __call__(self, source: int) -> np.ndarray:
        program, size_wh = self.program, self._sizes[source]
        if program.arrays is not None:
            return program.arrays[source]
        exif, lines = program.exif_orientation, self._lines[source]
        path, data = program.paths[source], program.content(source)
        pixels = read_image(path, size_wh, exif_orientation=exif, lines=lines, data=data)
        if self._pads and (missing := size_wh[1] - len(pixels)):
            return cv2.copyMakeBorder(pixels, 0, missing, 0, 0, cv2.BORDER_CONSTANT)
        return pixels


def fill(outs: list[np.ndarray], readers: list[Reader], sample: int) -> None:
    """Makes one sample of each reader's program, in its (3, H, W) part of the batch."""
    mean, whole = None, dict[str, np.ndarray]()
    for out, read in zip(outs, readers, strict=True):
        program = read.program
        if program.paths[sample] in whole:  # a pair of one image
            pixels, row = whole[program.paths[sample]], sample
        else:
            pixels, row = read.composer.compose(sample, read)
        if read.whole:
            mean, whole = mean_colour(pixels), {program.paths[row]: pixels}
        render_into(out, pixels, read.composer.rest, row, program.format, mean)


def _finish(
    form: TensorFormat, composer: Composer, pictures: list[np.ndarray], out: np.ndarray, sample: int
) -> None:
    pixels, row = composer.compose(sample, pictures.__getitem__)
    render_into(out, pixels, composer.rest, row, form)
