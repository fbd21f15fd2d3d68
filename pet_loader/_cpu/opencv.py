"""The `opencv` pixel executor: tasks that decode and render into the batch."""

import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from dali_pipes.program import Program, Warp, Window
from pet_loader._base.process import keep_temporaries
from pet_loader._cpu.render import compose, mean_colour, render_arrays, render_into
from pet_loader._io.images import read_image

_MOST_WATCHED = 64  # batches that the user keeps for longer are left to the allocator


class Renderer:
    """Makes batches on the host, in pinned memory if they are bound for a GPU."""

    def __init__(self, *, pinned: bool):
        self._pinned = pinned
        self._buffers: defaultdict[int, _Buffers] = defaultdict(_Buffers)
        keep_temporaries()

    def tasks(self, plans: Sequence[Program]) -> tuple[list[torch.Tensor], list[partial[None]]]:
        """Returns each plan's empty batch, and the tasks that fill them."""
        batches = [self._empty(plan, position) for position, plan in enumerate(plans)]
        outs, (first, *others) = [batch.numpy() for batch in batches], plans
        windows = None if others or first.arrays is None else _plain_windows(first)
        if first.arrays is not None and windows is not None:
            return batches, [partial(render_arrays, outs[0], first.arrays, windows, first.format)]
        whole = any(plan.fills_with_mean for plan in plans)
        readers = [_Reader(plan, whole=whole and plan is first) for plan in plans]
        return batches, [partial(_fill, outs, readers, row) for row in range(len(outs[0]))]

    def _empty(self, plan: Program, position: int) -> torch.Tensor:
        count, channels, height, width = plan.shape
        dtype = getattr(torch, plan.format.dtype)
        size = count * channels * height * width * dtype.itemsize
        if self._pinned:  # torch recycles pinned memory by itself
            memory = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        else:
            memory = self._buffers[position].take(size)
        if plan.format.channels_last:
            return memory.view(dtype).view(count, height, width, channels).permute(0, 3, 1, 2)
        return memory.view(dtype).view(plan.shape)


def _plain_windows(plan: Program) -> list[Window] | None:
    """Returns the steps, if they only mirror, and cut all rows to one size."""
    windows = [
        step
        for step in plan.steps
        if isinstance(step, Window)
        and not step.resizes
        and not np.ptp(step.output_wh, axis=0).any()
    ]
    return windows if len(windows) == len(plan.steps) else None


class _Reader:
    """Reads a plan's sources, as far down as its first step needs them."""

    def __init__(self, plan: Program, *, whole: bool):
        self.plan, self.whole, self._sizes = plan, whole, plan.source_wh.tolist()
        step = plan.mosaic.tiles if plan.mosaic is not None else next(iter(plan.steps), None)
        self._lines = [height for _, height in self._sizes]
        # Resizing and mirroring upside down go by the picture's height.
        self._pads = isinstance(step, Window) and (step.resizes or step.mirror_xy[:, 1].any())
        if not whole and (isinstance(step, Warp) or (isinstance(step, Window) and step.crops)):
            self._lines = step.reads()[1][:, 1].astype(int).tolist()

    def __call__(self, source: int) -> np.ndarray:
        plan, size_wh = self.plan, self._sizes[source]
        if plan.arrays is not None:
            return plan.arrays[source]
        exif, lines = plan.exif_orientation, self._lines[source]
        pixels = read_image(plan.paths[source], size_wh, exif_orientation=exif, lines=lines)
        if self._pads and (missing := size_wh[1] - len(pixels)):
            return cv2.copyMakeBorder(pixels, 0, missing, 0, 0, cv2.BORDER_CONSTANT)
        return pixels


def _fill(outs: list[np.ndarray], readers: list[_Reader], row: int) -> None:
    mean, whole = None, dict[str, Any]()
    for out, read in zip(outs, readers, strict=True):
        plan = read.plan
        if plan.mosaic is not None:
            pixels = compose(plan.mosaic, row, read)
        else:  # a pair may be of one image
            pixels = whole[plan.paths[row]] if plan.paths[row] in whole else read(row)
        if read.whole:
            mean, whole = mean_colour(pixels), {plan.paths[row]: pixels}
        render_into(out[row], pixels, plan.steps, row, plan.format, mean)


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
