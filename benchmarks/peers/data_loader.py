"""A torch `DataLoader` whose persistent workers each make whole batches."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.peers.batching import deliver, make_batch, single_threaded, torch_dtype
from benchmarks.peers.samples import Operators
from benchmarks.peers.settings import Settings
from benchmarks.peers.workload import Workload


def loader_batches(
    ops: Operators, work: Workload, device: torch.device, settings: Settings
) -> Iterator[tuple[torch.Tensor, Any]]:
    """Yields `(images, targets)` made with these operators."""
    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores
    entries: Any = range(len(work.paths))
    loader = DataLoader(
        entries,
        batch_sampler=work.order,
        collate_fn=partial(make_batch, work, ops, _shared_memory, settings.late),
        num_workers=settings.workers,
        prefetch_factor=settings.prefetch,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
        in_order=False,  # a slow batch then holds up no other worker
        multiprocessing_context="fork",
    )
    with single_threaded():
        for made in loader:
            yield deliver(work, ops, made, device)


def _shared_memory(shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
    """Allocates as `default_collate` does in a worker, which saves a copy of the batch."""
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=torch_dtype(dtype)).set_(storage).view(shape)
