"""The `opencv` pixel executor: tasks that decode and render into the batch."""

import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch

from dali_pipes.program import Program, TensorFormat, picture_starts
from dali_pipes.steps import Warp, Window
from pet_loader._base.process import keep_temporaries
from pet_loader._cpu.pasting import Composer
from pet_loader._cpu.render import mean_colour, render_arrays, render_into
from pet_loader._io.images import read_image

_MOST_WATCHED = 64  # batches that the user keeps for longer are left to the allocator


class Renderer:
    """Makes batches on the host, in pinned memory if they are bound for a GPU."""

    def __init__(self, *, pinned: bool):
        self._pinned = pinned
        self._buffers: defaultdict[int, _Buffers] = defaultdict(_Buffers)
        keep_temporaries()

    def tasks(self, programs: Sequence[Program]) -> tuple[list[torch.Tensor], list[partial[None]]]:
        """Returns each program's empty batch, and the tasks that fill them."""
        batches = [self._empty(program, position) for position, program in enumerate(programs)]
        outs, (first, *others) = [batch.numpy() for batch in batches], programs
        windows = None if others or first.arrays is None else _plain_windows(first)
        if first.arrays is not None and windows is not None:
            return batches, [partial(render_arrays, outs[0], first.arrays, windows, first.format)]
        whole = any(program.fills_with_mean for program in programs)
        readers = [_Reader(program, whole=whole and program is first) for program in programs]
        return batches, [partial(_fill, outs, readers, row) for row in range(len(outs[0]))]

    def tasks_after_dali(
        self, program: Program, begun: Program, decoded: torch.Tensor
    ) -> tuple[torch.Tensor, list[partial[None]]]:
        """Does the same for one program whose first steps, `begun`, have given `decoded`."""
        batch, sizes = self._empty(program, 0), begun.output_wh.tolist()
        parts = np.split(decoded.numpy(), picture_starts(begun.output_wh)[1:-1])
        pictures = [part.reshape(h, w, 3) for part, (w, h) in zip(parts, sizes, strict=True)]
        finish = partial(_finish, program.format, Composer(program, len(begun.steps)), pictures)
        return batch, [partial(finish, out, sample) for sample, out in enumerate(batch.numpy())]

    def _empty(self, program: Program, position: int) -> torch.Tensor:
        count, channels, height, width = program.shape
        dtype = getattr(torch, program.format.dtype)
        size = count * channels * height * width * dtype.itemsize
        if self._pinned:  # torch recycles pinned memory by itself
            memory = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        else:
            memory = self._buffers[position].take(size)
        if program.format.channels_last:
            return memory.view(dtype).view(count, height, width, channels).permute(0, 3, 1, 2)
        return memory.view(dtype).view(program.shape)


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


class _Reader:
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
        pixels = read_image(program.paths[source], size_wh, exif_orientation=exif, lines=lines)
        if self._pads and (missing := size_wh[1] - len(pixels)):
            return cv2.copyMakeBorder(pixels, 0, missing, 0, 0, cv2.BORDER_CONSTANT)
        return pixels


def _fill(outs: list[np.ndarray], readers: list[_Reader], sample: int) -> None:
    mean, whole = None, dict[str, np.ndarray]()
    for out, read in zip(outs, readers, strict=True):
        program = read.program
        if program.paths[sample] in whole:  # a pair of one image
            pixels, row = whole[program.paths[sample]], sample
        else:
            pixels, row = read.composer.compose(sample, read)
        if read.whole:
            mean, whole = mean_colour(pixels), {program.paths[row]: pixels}
        render_into(out[sample], pixels, read.composer.rest, row, program.format, mean)


def _finish(
    form: TensorFormat, composer: Composer, pictures: list[np.ndarray], out: np.ndarray, sample: int
) -> None:
    pixels, row = composer.compose(sample, pictures.__getitem__)
    render_into(out, pixels, composer.rest, row, form)


class _Buffers:
    """Batch memory that is reused once no tensor refers to it.

    Having the system map and clear fresh pages costs about as much as rendering into them.
    Freed memory is looked for, and not handed back by a finaliser: that would run in the training
    thread, and swallow a Ctrl-C.
    """

    def __init__(self) -> None:
        self._lent: list[tuple[weakref.ref[np.ndarray], np.ndarray]] = []
        self._free: deque[np.ndarray] = deque(maxlen=6)
        self._largest = 0

    def take(self, size: int) -> torch.Tensor:
        self._collect()
        self._largest = max(self._largest, size)  # pages cost nothing until they are written
        memory = self._free.pop() if self._free else None
        if memory is None or len(memory) < size:
            memory = np.empty(self._largest, np.uint8)
        # The tensor's storage holds `view`, and outlives every tensor or array made from it.
        view = memory[:size]
        self._lent.append((weakref.ref(view), memory))
        return torch.from_numpy(view)

    def _collect(self) -> None:
        lent, self._lent = self._lent[-_MOST_WATCHED:], []
        for view, memory in lent:
            if view() is None:
                self._free.append(memory)
            else:
                self._lent.append((view, memory))
