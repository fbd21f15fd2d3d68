"""The `opencv` pixel executor: a pool of threads that decode and render into the batch."""

import weakref
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import torch

from dali_pipes.plan import PixelPlan, Window
from pet_loader.engine._images import read_image
from pet_loader.engine._pool import run_ahead
from pet_loader.engine._render import compose, render_arrays, render_into


def run_opencv(
    plans: Iterator[PixelPlan], *, threads: int, pinned: bool
) -> Generator[torch.Tensor, None, None]:
    """Yields each plan's batch on the host, in pinned memory if it is bound for a GPU."""
    buffers = _Buffers()

    def tasks(plan: PixelPlan) -> tuple[torch.Tensor, list[partial[None]]]:
        count, channels, height, width = plan.shape
        dtype = torch.float16 if plan.format.half else torch.float32
        size = count * channels * height * width * dtype.itemsize
        # torch recycles pinned memory by itself.
        memory = (
            torch.empty(size, dtype=torch.uint8, pin_memory=True) if pinned else buffers.take(size)
        )
        batch = memory.view(dtype).view(plan.shape)
        if plan.format.channels_last:
            batch = batch.view(count, height, width, channels).permute(0, 3, 1, 2)
        if plan.arrays is not None and (windows := _plain_windows(plan)) is not None:
            return batch, [partial(render_arrays, batch.numpy(), plan.arrays, windows, plan.format)]
        return batch, [partial(_fill, out, plan, row) for row, out in enumerate(batch.numpy())]

    with run_ahead(map(tasks, plans), threads) as finished:
        for batch, _ in finished:
            yield batch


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


def _fill(out: np.ndarray, plan: PixelPlan, row: int) -> None:
    def read(source: int) -> np.ndarray:
        if plan.arrays is not None:
            return plan.arrays[source]
        size_wh = plan.source_wh[source].tolist()
        return read_image(plan.paths[source], size_wh, exif_orientation=plan.exif_orientation)

    pixels = read(row) if plan.mosaic is None else compose(plan.mosaic, row, read)
    render_into(out, pixels, plan.steps, row, plan.format)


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
