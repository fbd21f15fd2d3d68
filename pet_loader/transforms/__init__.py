"""Pet's transforms. Each is called as `transform(image, target) -> (image, target)`."""

from pet_loader.transforms._base import Compose
from pet_loader.transforms._color import ColorJitter
from pet_loader.transforms._crop import RandomCrop
from pet_loader.transforms._flip import RandomFlip, RandomHorizontalFlip, RandomVerticalFlip
from pet_loader.transforms._instance import (
    Affine,
    Box2CS,
    ExtractTargetTensor,
    Flip,
    InstanceOperate,
    Rotate,
    Scale,
    Xy2Xyz,
)
from pet_loader.transforms._resize import Resize
from pet_loader.transforms._tensor import BGR_Normalize, Normalize, ToTensor

__all__ = [
    "Affine",
    "BGR_Normalize",
    "Box2CS",
    "ColorJitter",
    "Compose",
    "ExtractTargetTensor",
    "Flip",
    "InstanceOperate",
    "Normalize",
    "RandomCrop",
    "RandomFlip",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "Resize",
    "Rotate",
    "Scale",
    "ToTensor",
    "Xy2Xyz",
]
