"""The slow path, for users' own code: `dataset[i]` on threads."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from pet_loader._collate import BatchCollator, in_form
from pet_loader._job import Batch, Job
from pet_loader.datasets import ImageFolderList
from pet_loader.engine._draws import Draws
from pet_loader.engine._execute import Resources
from pet_loader.engine._pool import run_ahead
from pet_loader.engine._producer import Batches
from pet_loader.structures import ImageContainer, ImageList, Label, Targets
from pet_loader.structures._base import moved
from pet_loader.transforms._direct import drawing_from


def load_per_sample(job: Job, batches: Iterator[Batch], resources: Resources) -> Batches:
    """Yields the batches. Built-in transforms draw just what they would on the fast path."""
    collate = BatchCollator(job.size_divisible)
    tasks = (
        (
            None,
            [partial(_load, job, *pair) for pair in zip(batch[1], job.places(batch), strict=True)],
        )
        for batch in batches
    )
    with run_ahead(tasks, resources.threads) as finished:
        for _, samples in finished:
            yield partial(_to_device, _formatted(job, *collate(samples)), resources.device)


def _formatted(job: Job, images: Any, targets: Any, idxs: Any) -> tuple[Any, Any, Any]:
    if isinstance(images, ImageList) and (job.half or job.channels_last):
        layout = torch.channels_last if job.channels_last else torch.contiguous_format
        images = images.to(
            torch.float16 if job.half else images.tensors.dtype, memory_format=layout
        )
    elif job.half:
        images = tuple(image.half() for image in images)
    return images, targets, idxs


def _load(job: Job, idx: int, place: int) -> tuple[Any, Any, int]:
    try:
        with drawing_from(Draws.of(job.seed, [place])):
            image, target, *_ = job.dataset[idx]
    except StopIteration as error:  # it would pass for the end of the data
        raise RuntimeError(f"Loading dataset[{idx}] raised StopIteration.") from error
    except Exception as error:
        error.add_note(f"While loading dataset[{idx}].")
        raise
    if isinstance(job.dataset, ImageFolderList) and isinstance(target, int):
        label, target = target, ImageContainer(image.shape[:0:-1])
        target["label"] = Label(target.size, [label])
    image_id = idx
    if job.form == "torchvision" and hasattr(job.dataset, "get_img_info"):
        image_id = job.dataset.get_img_info(idx).get("id", idx)
    as_given = isinstance(image_id, str)
    return image, in_form(target, job.form, image_id if as_given else torch.tensor(image_id)), idx


def _to_device(value: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return value
    if type(value) in (tuple, list, Targets):
        return type(value)(_to_device(item, device) for item in value)
    if isinstance(value, dict):
        return {key: _to_device(item, device) for key, item in value.items()}
    return moved(value, device, non_blocking=True)
