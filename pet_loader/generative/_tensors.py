"""Stacks and normalises batches with as few passes over them as possible."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from pet_loader._cpu.buffers import Buffers

_LEAST_RECYCLED = 1 << 18  # values; the allocator reuses smaller blocks by itself


class _Memory(threading.local):
    def __init__(self) -> None:
        self.buffers = Buffers()


_memory = _Memory()


def stack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns tensors of one shape on a new first axis: a view, if they are rows of one batch."""
    first = tensors[0]
    start, step = first.storage_offset(), first.numel()
    adjacent = all(
        tensor.untyped_storage() is first.untyped_storage()
        and tensor.storage_offset() == start + row * step
        and tensor.dtype == first.dtype
        and tensor.is_contiguous()
        and not tensor.requires_grad
        for row, tensor in enumerate(tensors)
    )
    if not adjacent:
        return torch.stack(list(tensors))
    return first.as_strided((len(tensors), *first.shape), (step, *first.stride()))


def normalize(images: torch.Tensor, mean: torch.Tensor, std: torch.Tensor) -> torch.Tensor:
    """Returns `(images - mean) / std` in one new tensor."""
    plain = images.is_cpu and images.dtype == torch.uint8 and mean.dtype == torch.float32
    if not plain or images.numel() < _LEAST_RECYCLED:
        return images.to(torch.result_type(images, mean), copy=True).sub_(mean).div_(std)
    # Torch's threads would spin here while they wait for the cores that the loader is using.
    memory = _memory.buffers.take(images.numel() * mean.itemsize)
    result = torch.from_numpy(memory).view(mean.dtype).view(images.shape)
    np.subtract(images.numpy(), mean.numpy(), out=result.numpy())
    np.divide(result.numpy(), std.numpy(), out=result.numpy())
    return result
