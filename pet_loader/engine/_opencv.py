"""The `opencv` pixel executor: tasks that decode and render into the batch."""

import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from dali_pipes.plan import PixelPlan, Window
from pet_loader.engine._images import read_image
from pet_loader.engine._render import compose, mean_colour, render_arrays, render_into


class Renderer:
    """Makes batches on the host, in pinned memory if they are bound for a GPU."""

    def __init__(self, *, pinned: bool):
        self._pinned = pinned
        self._buffers: defaultdict[int, _Buffers] = defaultdict(_Buffers)

    def tasks(self, plans: Sequence[PixelPlan]) -> tuple[list[torch.Tensor], list[partial[None]]]:
        """Returns each plan's empty batch, and the tasks that fill them."""
        batches = [self._empty(plan, position) for position, plan in enumerate(plans)]
        outs, (first, *others) = [batch.numpy() for batch in batches], plans
        windows = None if others or first.arrays is None else _plain_windows(first)
        if first.arrays is not None and windows is not None:
            return batches, [partial(render_arrays, outs[0], first.arrays, windows, first.format)]
        return batches, [partial(_fill, outs, plans, row) for row in range(len(outs[0]))]

    def _empty(self, plan: PixelPlan, position: int) -> torch.Tensor:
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


def _plain_windows(plan: PixelPlan) -> list[Window] | None:
    """Returns the steps, if they only mirror, and cut all rows to one size."""
    windows = [
        step
        for step in plan.steps
        if isinstance(step, Window)
        and not step.resizes
        and not np.ptp(step.output_wh, axis=0).any()
    ]
    return windows if len(windows) == len(plan.steps) else None


def _fill(outs: list[np.ndarray], plans: Sequence[PixelPlan], row: int) -> None:
    mean, last = None, None
    for out, plan in zip(outs, plans, strict=True):
        if plan.mosaic is not None:
            pixels = compose(plan.mosaic, row, partial(_read, plan))
        elif plan.arrays is not None or plan.paths[row] != last:  # a pair may be of one image
            pixels, last = _read(plan, row), plan.paths[row]
        if mean is None and any(other.fills_with_mean for other in plans):
            mean = mean_colour(pixels)
        render_into(out[row], pixels, plan.steps, row, plan.format, mean)


def _read(plan: PixelPlan, source: int) -> np.ndarray:
    if plan.arrays is not None:
        return plan.arrays[source]
    size_wh = plan.source_wh[source].tolist()
    return read_image(plan.paths[source], size_wh, exif_orientation=plan.exif_orientation)


class _Buffers:
    """Batch memory that is reused once no tensor refers to it.

    Having the system map and clear fresh pages costs about as much as rendering into them.
    """

    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=6)
        self._largest = 0

    def take(self, size: int) -> torch.Tensor:
        self._largest = max(self._largest, size)  # pages cost nothing until they are written
        memory = self._free.pop() if self._free else None
        if memory is None or len(memory) < size:
            memory = np.empty(self._largest, np.uint8)
        view = memory[:size]
        # The tensor's storage holds `view`, and outlives every tensor or array made from it.
        weakref.finalize(view, _give_back, weakref.ref(self._free), memory).atexit = False
        return torch.from_numpy(view)


def _give_back(free: "weakref.ref[deque[np.ndarray]]", memory: np.ndarray) -> None:
    if (pool := free()) is not None:
        pool.append(memory)
