"""The Pet-style baseline: per-sample CPU code in the worker processes of a torch `DataLoader`.

It shares only the config, the file paths and the sample order with pet-loader.
"""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import torch
from pycocotools.coco import COCO
from torch.utils.data import DataLoader

from benchmarks.pet_detection import PetDetection
from benchmarks.pet_pose import PetPose
from benchmarks.pet_targets import Target
from pet_loader import make_batch_data_sampler, make_data_sampler
from pet_loader.datasets import ConcatDataset
from pet_loader.samplers import IterationBasedBatchSampler


def baseline_batches(
    cfg: Any, dataset: Any, device: torch.device, world_size: int
) -> Iterator[Any]:
    """Yields `(images, targets, idxs)` on `device`, from the files behind our `dataset`."""
    kind = PetPose if cfg.DATA.DATASET_TYPE == "coco_instance_dataset" else PetDetection
    members = dataset.datasets if isinstance(dataset, ConcatDataset) else [dataset]
    with contextlib.redirect_stdout(io.StringIO()):
        own = ConcatDataset([kind(cfg, member.root, COCO(member.ann_file)) for member in members])
    one_pass = make_batch_data_sampler(
        own,
        make_data_sampler(cfg, dataset),
        cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING,
        cfg.TRAIN.BATCH_SIZE // world_size,
        cfg.MISC.CUDNN,
    )
    loader = DataLoader(
        own,
        batch_sampler=IterationBasedBatchSampler(one_pass, cfg.SOLVER.SCHEDULER.TOTAL_ITERS),
        num_workers=cfg.DATA.LOADER_THREADS,
        collate_fn=partial(_collate, max(cfg.TRAIN.SIZE_DIVISIBILITY, 1)),
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork",
    )
    for images, targets, idxs in loader:
        yield images.to(device), [_to(target, device) for target in targets], idxs


def _collate(unit: int, samples: list[Any]) -> tuple[torch.Tensor, Any, Any]:
    images, targets, idxs = zip(*samples, strict=True)
    height, width = (-(-max(i.shape[axis] for i in images) // unit) * unit for axis in (1, 2))
    batch = torch.zeros(len(images), 3, height, width)
    for image, padded in zip(images, batch, strict=True):
        padded[:, : image.shape[1], : image.shape[2]].copy_(image)
    return batch, targets, idxs


def _to(target: Any, device: torch.device) -> Any:
    if isinstance(target, Target):
        return target.to(device)
    moved = {k: torch.as_tensor(target[k]).to(device) for k in ("keypoints", "keypoints_weight")}
    return target | moved
