"""Runs OpenMMLab-style dataloader configs, without mmcv or mmengine.

cfg = load_config("configs/semantickitti.yaml")
for batch in build_dataloader(cfg["train_dataloader"]):
    batch["inputs"], batch["data_samples"]
"""

from pet_loader._base import user_code as _user_code
from pet_loader.openmmlab._build import build_dataloader
from pet_loader.openmmlab._choice import RandomChoice
from pet_loader.openmmlab._collate import default_collate, pseudo_collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._files import load_config
from pet_loader.openmmlab._registry import DATA_SAMPLERS, DATASETS, MODELS, TRANSFORMS, Registry
from pet_loader.openmmlab._runner import feed_runner
from pet_loader.openmmlab._samplers import DefaultSampler, InfiniteSampler
from pet_loader.openmmlab._transform import BaseTransform, Compose
from pet_loader.openmmlab._wrappers import ConcatDataset, RepeatDataset

__all__ = [
    "DATASETS",
    "DATA_SAMPLERS",
    "MODELS",
    "TRANSFORMS",
    "BaseDataset",
    "BaseTransform",
    "Compose",
    "ConcatDataset",
    "DefaultSampler",
    "InfiniteSampler",
    "RandomChoice",
    "Registry",
    "RepeatDataset",
    "build_dataloader",
    "default_collate",
    "feed_runner",
    "load_config",
    "pseudo_collate",
]

_user_code.mark_public_classes(globals())
