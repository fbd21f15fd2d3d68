"""How the peers that make targets build a batch in a worker, and deliver it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from benchmarks.peers.samples import Operators, Scene
from benchmarks.peers.workload import Workload

Allocate = Callable[[tuple[int, ...], np.dtype], torch.Tensor]

_LARGE_BYTES = 2**16  # a smaller array crosses to another process faster as a pickle
_ON_HOST = "ring_lengths", "ring_counts"


class HostBatch(NamedTuple):
    """A batch on the host. Targets are joined, since each tensor costs a transfer of its own."""

    images: torch.Tensor  # (N, 3, H, W) float32, or (N, H, W, 3) uint8 if it is normalised late
    sizes_wh: list[tuple[int, int]]
    targets: dict[str, Any]
    counts: dict[str, list[int]] | None  # each image's rows of each target, in detection


def private_memory(shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
    """Allocates with NumPy, whose huge pages are faster to touch than torch's small ones."""
    return torch.from_numpy(np.empty(shape, dtype))


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    """Returns torch's name for a NumPy type."""
    return getattr(torch, dtype.name)


def make_batch(
    work: Workload, ops: Operators, allocate: Allocate, late: bool, idxs: Sequence[int]
) -> HostBatch:
    """Writes each sample straight into the padded batch."""
    samples = work.draw_batch(idxs)
    count, size = len(samples), work.padded_hw(samples)
    shape, dtype = ((count, *size, 3), "uint8") if late else ((count, 3, *size), "float32")
    images = allocate(shape, np.dtype(dtype))
    for sample, out in zip(samples, images.numpy(), strict=True):
        if late:
            out[: sample.size_wh[1], : sample.size_wh[0]] = sample.pixels(ops)
        else:
            _normalise(work, ops, sample.pixels(ops), out)
    per_sample = [sample.target() for sample in samples]
    targets: dict[str, Any] = {}
    for key, first in per_sample[0].items():
        parts = [target[key] for target in per_sample]
        if first.nbytes < _LARGE_BYTES:
            targets[key] = np.concatenate(parts)
        else:
            targets[key] = allocate((sum(map(len, parts)), *first.shape[1:]), first.dtype)
            np.concatenate(parts, out=targets[key].numpy())
    ragged = isinstance(samples[0], Scene)
    counts = (
        {key: [len(target[key]) for target in per_sample] for key in targets} if ragged else None
    )
    return HostBatch(images, [sample.size_wh for sample in samples], targets, counts)


def deliver(
    work: Workload, ops: Operators, batch: HostBatch, device: torch.device
) -> tuple[torch.Tensor, Any]:
    """Returns normalised images, and a dict of stacked targets or one dict per image."""
    images = batch.images.to(device, non_blocking=True)
    if images.dtype == torch.uint8:
        finish = _finish_on_host if device.type == "cpu" else finish_with_torch
        images = finish(work, ops, images, batch.sizes_wh)
    targets = {
        key: torch.as_tensor(joined).to("cpu" if key in _ON_HOST else device, non_blocking=True)
        for key, joined in batch.targets.items()
    }
    if batch.counts is None:
        return images, targets
    parts = zip(*(targets[key].split(batch.counts[key]) for key in targets), strict=True)
    return images, [dict(zip(targets, values, strict=True)) for values in parts]


def finish_with_torch(
    work: Workload, _: Operators, pixels: torch.Tensor, sizes_wh: list[tuple[int, int]]
) -> torch.Tensor:
    """Normalises a padded uint8 batch wherever it lies, with a few operations for all of it."""
    count, *size, _channels = pixels.shape
    images = torch.empty(count, 3, *size, device=pixels.device)
    for channel, (source, gain, bias) in enumerate(work.channels):
        torch.add(torch.tensor(bias), pixels[..., source], alpha=gain, out=images[:, channel])
    for row, (width, height) in enumerate(sizes_wh):
        if [height, width] != size:
            images[row, :, height:].zero_()
            images[row, :, :height, width:].zero_()
    return images


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keeps OpenCV and torch from starting threads of their own beside a peer's."""
    before = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before[0])
        torch.set_num_threads(before[1])


def _finish_on_host(
    work: Workload, ops: Operators, pixels: torch.Tensor, sizes_wh: list[tuple[int, int]]
) -> torch.Tensor:
    images = private_memory((len(pixels), 3, *pixels.shape[1:3]), np.dtype("float32"))
    for image, out, (width, height) in zip(pixels.numpy(), images.numpy(), sizes_wh, strict=True):
        _normalise(work, ops, image[:height, :width], out)
    return images


def _normalise(work: Workload, ops: Operators, image: np.ndarray, out: np.ndarray) -> None:
    (height, width, _), planes = image.shape, ops.planes(image)
    for plane, (source, gain, bias) in zip(out, work.channels, strict=True):
        ops.scale(planes[source], gain, bias, plane[:height, :width])
    out[:, height:] = out[:, :height, width:] = 0
