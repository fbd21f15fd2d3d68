"""Pet's batches off the fast path: `dataset[i]`, collated."""

from functools import partial
from typing import Any

import torch

from pet_loader._pet.collate import BatchCollator, in_form, to_device
from pet_loader._pet.job import Job
from pet_loader.datasets import ImageFolderList
from pet_loader.engine._per_sample import per_sample
from pet_loader.engine._work import Plan
from pet_loader.samplers._wrapped import image_info, locate
from pet_loader.structures import ImageContainer, ImageList, Label, SegmentationMask


def plan_per_sample(job: Job, device: torch.device) -> Plan:
    """Returns the plan that loads each sample with `dataset[i]`."""
    deliver = partial(to_device, device=device, non_blocking=True)
    return per_sample(
        partial(_load, job),
        partial(_collate, job),
        (lambda batch: batch) if device.type == "cpu" else deliver,
        seed=job.seed,
    )


def _collate(job: Job, samples: list[Any]) -> tuple[Any, Any, Any]:
    images, targets, idxs = BatchCollator(job.size_divisible)(samples)
    half = job.dtype == "float16"
    if isinstance(images, ImageList) and (half or job.channels_last):
        layout = torch.channels_last if job.channels_last else torch.contiguous_format
        images = images.to(torch.float16 if half else images.tensors.dtype, memory_format=layout)
    elif half:
        images = tuple(image.half() for image in images)
    return images, targets, idxs


def _load(job: Job, idx: int) -> tuple[Any, Any, int]:
    image, target, *_ = job.dataset[idx]
    if isinstance(target, int) and isinstance(locate(job.dataset, idx)[0], ImageFolderList):
        label, target = target, ImageContainer(image.shape[:0:-1])
        target["label"] = Label(target.size, [label])
    if isinstance(target, ImageContainer) and isinstance(target.get("mask"), SegmentationMask):
        getattr(target["mask"].instances, "masks", None)  # pending ones are made here, on a thread
    image_id = idx
    if job.form == "torchvision":
        image_id = image_info(job.dataset, idx).get("id", idx)
    as_given = isinstance(image_id, str) or abs(image_id) >= 2**63
    return image, in_form(target, job.form, image_id if as_given else torch.tensor(image_id)), idx
