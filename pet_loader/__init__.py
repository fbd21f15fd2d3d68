"""A GPU data loader for vision training, in place of torch's DataLoader or of Pet's builders.

for images, targets in DataLoader(dataset, batch_size=16, shuffle=True):
    ...  # what torch's would give, already on the GPU
"""

import importlib as _importlib
import typing as _typing

from pet_loader._pet.adapter import ClassAdapter
from pet_loader._pet.build_dataset import build_dataset
from pet_loader._pet.build_loader import (
    make_data_loader,
    make_test_data_loader,
    make_train_data_loader,
)
from pet_loader._pet.build_samplers import make_batch_data_sampler, make_data_sampler
from pet_loader._pet.build_transforms import build_transforms
from pet_loader._pet.coco_results import to_coco_results
from pet_loader._pet.collate import BatchCollator
from pet_loader._pet.gather import gather_results
from pet_loader._torch.detr import detr_collate
from pet_loader._torch.loader import DataLoader
from pet_loader.catalog import register_dataset
from pet_loader.config import load_config
from pet_loader.engine import Loader
from pet_loader.errors import AnnotationError, ConfigError, DataWarning, ImageError

__all__ = [
    "AnnotationError",
    "BatchCollator",
    "ClassAdapter",
    "ConfigError",
    "DataLoader",
    "DataWarning",
    "ImageError",
    "Loader",
    "build_dataset",
    "build_transforms",
    "check",
    "detr_collate",
    "gather_results",
    "load_config",
    "make_batch_data_sampler",
    "make_data_loader",
    "make_data_sampler",
    "make_test_data_loader",
    "make_train_data_loader",
    "preview",
    "register_dataset",
    "to_coco_results",
]

if _typing.TYPE_CHECKING:
    from pet_loader.cli._objects import check, preview


def __getattr__(name: str) -> object:
    if name not in ("check", "preview"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # They know every dialect, which a training run need not import.
    return getattr(_importlib.import_module("pet_loader.cli._objects"), name)
