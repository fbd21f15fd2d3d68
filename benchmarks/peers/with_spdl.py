"""An SPDL pipeline whose threads run OpenCV's operators, which release the GIL.

SPDL's own decoder needs FFmpeg's libraries, which no wheel brings, and gives other pixels.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from spdl.pipeline import PipelineBuilder

from benchmarks.peers import batching
from benchmarks.peers.settings import Settings
from benchmarks.peers.with_opencv import OpenCV
from benchmarks.peers.workload import Workload


def batches(
    work: Workload, device: torch.device, settings: Settings
) -> Iterator[tuple[torch.Tensor, Any]]:
    """Yields `(images, targets)`. One task makes a whole batch, so that nothing is collated."""
    ops, allocate = OpenCV(), batching.private_memory if device.type == "cpu" else _pinned_memory
    make = partial(batching.make_batch, work, ops, allocate, settings.late)
    builder: Any = PipelineBuilder()
    pipeline = (
        builder.add_source(work.order)
        .pipe(make, concurrency=settings.workers, name="make_batch")
        .add_sink(settings.prefetch)
        .build(num_threads=settings.workers, max_failures=0, use_thread_output_queue=True)
    )
    with batching.single_threaded(), pipeline.auto_stop():
        for made in pipeline.get_iterator():
            yield batching.deliver(work, ops, made, device)


def _pinned_memory(shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=batching.torch_dtype(dtype), pin_memory=True)
