"""The `opencv` pixel executor: a pool of threads that decode and render into the batch."""

import math
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import torch

from dali_pipes.plan import PixelPlan
from pet_loader.engine._images import read_image
from pet_loader.engine._pool import run_ahead
from pet_loader.engine._render import render_into


def run_opencv(
    plans: Iterator[PixelPlan], *, threads: int, pinned: bool
) -> Generator[torch.Tensor, None, None]:
    """Yields each plan's batch on the host, in pinned memory if it is bound for a GPU."""
    buffers = _Buffers()

    def tasks(plan: PixelPlan) -> tuple[torch.Tensor, list[partial[None]]]:
        if pinned:  # torch recycles pinned memory by itself
            batch = torch.empty(plan.shape, dtype=torch.float32, pin_memory=True)
        else:
            batch = buffers.take(plan.shape)
        return batch, [partial(_fill, out, plan, row) for row, out in enumerate(batch.numpy())]

    with run_ahead(map(tasks, plans), threads) as finished:
        for batch, _ in finished:
            yield batch


def _fill(out: np.ndarray, plan: PixelPlan, row: int) -> None:
    size_wh = plan.source_wh[row].tolist()
    pixels = read_image(plan.paths[row], size_wh, exif_orientation=plan.exif_orientation)
    render_into(out, pixels, plan.steps, row, plan.format)


class _Buffers:
    """Batch memory that is reused once no tensor refers to it.

    Having the system map and clear fresh pages costs about as much as rendering into them.
    """

    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=6)
        self._largest = 0

    def take(self, shape: tuple[int, ...]) -> torch.Tensor:
        size = math.prod(shape)
        self._largest = max(self._largest, size)  # pages cost nothing until they are written
        memory = self._free.pop() if self._free else None
        if memory is None or len(memory) < size:
            memory = np.empty(self._largest, np.float32)
        view = memory[:size].reshape(shape)
        # The tensor's storage holds `view`, and outlives every tensor or array made from it.
        weakref.finalize(view, _give_back, weakref.ref(self._free), memory).atexit = False
        return torch.from_numpy(view)


def _give_back(free: "weakref.ref[deque[np.ndarray]]", memory: np.ndarray) -> None:
    if (pool := free()) is not None:
        pool.append(memory)
