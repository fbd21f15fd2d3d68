"""Pet's datasets. `dataset[i]` gives `(image, target, i)`."""

from pet_loader.datasets._coco import COCODataset
from pet_loader.datasets._coco_instance import COCOInstanceDataset
from pet_loader.datasets._concat import ConcatDataset

__all__ = ["COCODataset", "COCOInstanceDataset", "ConcatDataset"]
