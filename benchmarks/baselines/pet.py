"""The Pet-style baseline: per-sample CPU code in the worker processes of a torch `DataLoader`.

It shares only the config, the file paths and the sample order with pet-loader.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.baselines.classification import PetCifar, PetImageFolder
from benchmarks.baselines.detection import PetDetection
from benchmarks.baselines.instance import PetInstances
from benchmarks.baselines.semseg import PetSemseg
from pet_loader import make_batch_data_sampler, make_data_sampler
from pet_loader.config._tree import Config
from pet_loader.datasets import ConcatDataset
from pet_loader.samplers import IterationBasedBatchSampler

# Each baseline, with its DATASET_TYPE and the annotation types that it loads.
_KINDS: list[tuple[Any, str, set[str]]] = [
    (PetDetection, "coco_dataset", {"bbox", "mask", "keypoints"}),
    (PetSemseg, "coco_dataset", {"semseg"}),
    (PetInstances, "coco_instance_dataset", {"bbox", "mask", "keypoints", "parsing", "uv"}),
    (PetImageFolder, "image_folder_dataset", {"cls"}),
    (PetCifar, "cifar_dataset", {"cls"}),
]


def baseline_batches(
    cfg: Config, dataset: Any, device: torch.device, world_size: int
) -> Iterator[Any]:
    """Yields `(images, targets, idxs)` on `device`, from the files behind our `dataset`.

    The targets of classification and instance tasks are one dict of stacked tensors. Others are a
    list with one entry per image.
    """
    loader = DataLoader(
        ConcatDataset(counterparts(cfg, dataset)),
        batch_sampler=sample_order(cfg, dataset, world_size),
        num_workers=cfg.DATA.LOADER_THREADS,
        collate_fn=partial(_collate, max(cfg.TRAIN.SIZE_DIVISIBILITY, 1)),
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork",
    )
    dtype = getattr(torch, cfg.DATA.FORMAT.DTYPE)
    layout = torch.channels_last if cfg.DATA.FORMAT.CHANNELS_LAST else torch.contiguous_format
    for images, targets, idxs in loader:
        yield images.to(device).to(dtype, memory_format=layout), _to(targets, device), idxs


def sample_order(cfg: Config, dataset: Any, world_size: int) -> IterationBasedBatchSampler:
    """Returns this rank's batches of indices, for the whole schedule."""
    one_pass = make_batch_data_sampler(
        dataset,
        make_data_sampler(cfg, dataset),
        cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING,
        cfg.TRAIN.BATCH_SIZE // world_size,
        cfg.MISC.CUDNN,
    )
    return IterationBasedBatchSampler(one_pass, cfg.SOLVER.SCHEDULER.TOTAL_ITERS)


def counterparts(cfg: Config, dataset: Any) -> list[Any]:
    """Returns a Pet-style dataset for each member of our `dataset`."""
    members = dataset.datasets if isinstance(dataset, ConcatDataset) else [dataset]
    return [_counterpart(cfg, member) for member in members]


def _counterpart(cfg: Config, source: Any) -> Dataset[Any]:
    for kind, dataset_type, loaded in _KINDS:
        if dataset_type == cfg.DATA.DATASET_TYPE and set(source.ann_types) <= loaded:
            return kind(cfg, source)
    raise ValueError(f"No baseline loads {sorted(source.ann_types)} as a {cfg.DATA.DATASET_TYPE}.")


def _collate(unit: int, samples: list[Any]) -> tuple[torch.Tensor, Any, Any]:
    images, targets, idxs = zip(*samples, strict=True)
    stacked = default_collate(list(targets)) if isinstance(targets[0], dict) else targets
    return _pad(images, unit), stacked, idxs


def _pad(images: tuple[torch.Tensor, ...], unit: int) -> torch.Tensor:
    height, width = (
        math.ceil(max(image.shape[axis] for image in images) / unit) * unit for axis in (1, 2)
    )
    if all(image.shape[1:] == (height, width) for image in images):
        return default_collate(list(images))  # which stacks straight into shared memory
    batch = torch.zeros(len(images), 3, height, width)
    for image, padded in zip(images, batch, strict=True):
        padded[:, : image.shape[1], : image.shape[2]].copy_(image)
    return batch


def _to(targets: Any, device: torch.device) -> Any:
    if isinstance(targets, dict):
        return {key: tensor.to(device) for key, tensor in targets.items()}
    return [target.to(device) for target in targets]
