"""Pet's transforms, and what it takes to write one.

Each is called as `transform(image, target) -> (image, target)`.
"""

from pet_loader._base import user_code as _user_code
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._affine import RandomAffine
from pet_loader.transforms._base import Compose, Transform
from pet_loader.transforms._classification import CenterCrop, RandomResizedCrop
from pet_loader.transforms._color import ColorJitter
from pet_loader.transforms._crop import RandomCrop
from pet_loader.transforms._erasing import RandomErasing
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
from pet_loader.transforms._mixing import MixUp, Mosaic
from pet_loader.transforms._random import RandomApply, RandomChoice
from pet_loader.transforms._resize import Resize
from pet_loader.transforms._ssd import (
    SSD_Distort,
    SSD_Init,
    SSD_Mirror,
    SSD_Normalize,
    SSD_Resize,
    SSD_ToTensor,
)
from pet_loader.transforms._ssd_crop import SSD_CROP_EXPAND, SSDCropAndExpand
from pet_loader.transforms._tensor import BGR_Normalize, Normalize, ToTensor

__all__ = [
    "SSD_CROP_EXPAND",
    "Affine",
    "BGR_Normalize",
    "Box2CS",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Draws",
    "ExtractTargetTensor",
    "Flip",
    "InstanceOperate",
    "MixUp",
    "Mosaic",
    "Normalize",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomFlip",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Rotate",
    "SSDCropAndExpand",
    "SSD_Distort",
    "SSD_Init",
    "SSD_Mirror",
    "SSD_Normalize",
    "SSD_Resize",
    "SSD_ToTensor",
    "Scale",
    "Scene",
    "ToTensor",
    "Transform",
    "Xy2Xyz",
]

_user_code.mark_public_classes(globals())
