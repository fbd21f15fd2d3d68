"""The floor: threads that read and decode each file, and fill the images' memory once."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from benchmarks.peers.batching import single_threaded
from benchmarks.peers.settings import Settings
from benchmarks.peers.with_opencv import OpenCV
from benchmarks.peers.workload import Workload


def batches(
    work: Workload, device: torch.device, settings: Settings
) -> Iterator[tuple[torch.Tensor, None]]:
    """Yields host tensors of the batches' shapes. They hold no picture, and share their memory."""
    ops, local = OpenCV(), threading.local()

    def make(idxs: list[int]) -> torch.Tensor:
        samples = work.draw_batch(idxs)
        shape = len(samples), 3, *work.padded_hw(samples)
        if len(getattr(local, "memory", ())) < math.prod(shape):
            local.memory = np.empty(math.prod(shape), np.float32)
        images = local.memory[: math.prod(shape)].reshape(shape)
        for sample, out in zip(samples, images, strict=True):
            out.fill(sum(int(ops.read(path)[0, 0, 0]) for path in sample.paths))
        return torch.from_numpy(images)

    with single_threaded(), ThreadPoolExecutor(settings.workers) as pool:
        pending: deque[Future[torch.Tensor]] = deque()
        for idxs in work.order:
            pending.append(pool.submit(make, idxs))
            if len(pending) >= settings.workers + settings.prefetch:
                yield pending.popleft().result(), None
        for future in pending:
            yield future.result(), None
