"""The baselines of the recipes: the very pipelines of torchvision, timm, MMDetection and MMPose.

They take the files and the sizes from a config, and have their own projects' other settings.
"""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import torch
from torch.utils import data

from pet_loader.config._tree import Config
from pet_loader.datasets import ConcatDataset

# The step that marks a recipe, and the module and function that give its oracle.
_ORACLES = {
    "iou_crop": ("of_torchvision", "rtdetr"),
    "resize_and_crop": ("of_torchvision", "detr"),
    "auto_aug": ("of_timm", "deit"),
    "yolox_affine": ("of_openmmlab", "yolox"),
    "copy_paste": ("of_openmmlab", "lsj_copy_paste"),
    "random_box": ("of_openmmlab", "pose"),
}


@dataclass(frozen=True)
class Oracle:
    """A dataset and the `collate_fn` of its workers.

    `finish` is what its trainer does with a batch on the device. It gives the normalised images,
    and a dict for each: with `boxes` and `labels` from 0, with `soft_label`, or with the labels of
    joints under our keys.
    """

    dataset: Any
    collate_fn: Callable[[Any], Any]
    finish: Callable[[Any, torch.device], tuple[torch.Tensor, list[dict[str, Any]]]]


def has_oracle(cfg: Config) -> bool:
    """Tells whether a config is one of the recipes."""
    return bool(_marks(cfg))


def oracle_batches(
    cfg: Config, dataset: Any, batch_sampler: Any, device: torch.device
) -> Iterator[tuple[torch.Tensor, list[dict[str, Any]]]]:
    """Yields the oracle's batches from the files behind our `dataset`, under torch's DataLoader."""
    module, function = _ORACLES[_marks(cfg)[0]]
    make = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    members = dataset.datasets if isinstance(dataset, ConcatDataset) else [dataset]
    oracles = [make(cfg, member) for member in members]
    # An oracle may filter the annotations a little otherwise than we do.
    joined: Any = data.ConcatDataset([oracle.dataset for oracle in oracles])
    workers = cfg.DATA.LOADER_THREADS
    loader = data.DataLoader(
        joined,
        batch_sampler=([idx % len(joined) for idx in batch] for batch in batch_sampler),
        num_workers=workers,
        collate_fn=oracles[0].collate_fn,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork" if workers else None,
    )
    for batch in loader:
        yield oracles[0].finish(batch, device)


def _marks(cfg: Config) -> list[str]:
    names = *cfg.TRAIN.TRANSFORMS, *cfg.TRAIN.INSTANCE_TRANSFORMS
    return [name for name in _ORACLES if name in names]
