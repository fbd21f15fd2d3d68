"""DeiT's pipeline, as timm builds it."""

from functools import partial
from typing import Any

import torch
from timm.data import Mixup, create_transform
from torch.utils.data import default_collate
from torchvision.datasets import ImageFolder

from benchmarks.oracles import Oracle
from pet_loader.config._tree import Config


def deit(cfg: Config, ours: Any) -> Oracle:
    """Returns `create_transform`, with `Mixup` on the device as in DeiT's training loop."""
    steps = create_transform(
        cfg.TRAIN.RANDOM_RESIZED_CROP.SIZE,
        is_training=True,
        auto_augment=cfg.TRAIN.AUTO_AUG.CONFIG,
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    mix = Mixup(0.8, 1.0, num_classes=cfg.TRAIN.MIX_BATCH.CLASSES)
    return Oracle(ImageFolder(ours.root, steps), default_collate, partial(_mixed, mix))


def _mixed(mix: Mixup, batch: Any, device: torch.device) -> Any:
    images, soft = mix(*(tensor.to(device) for tensor in batch))
    return images, [{"soft_label": label} for label in soft]
