"""A GPU data loader for detection and pose training, with Pet's interface.

cfg = load_config("configs/mask_rcnn.yaml")
for images, targets, idxs in make_train_data_loader(cfg, build_dataset(cfg)):
    images.tensors, targets[0]["bbox"]
"""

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
from pet_loader.catalog import register_dataset
from pet_loader.config import load_config
from pet_loader.engine import Loader
from pet_loader.errors import AnnotationError, ConfigError, DataWarning, ImageError

__all__ = [
    "AnnotationError",
    "BatchCollator",
    "ClassAdapter",
    "ConfigError",
    "DataWarning",
    "ImageError",
    "Loader",
    "build_dataset",
    "build_transforms",
    "gather_results",
    "load_config",
    "make_batch_data_sampler",
    "make_data_loader",
    "make_data_sampler",
    "make_test_data_loader",
    "make_train_data_loader",
    "register_dataset",
    "to_coco_results",
]
