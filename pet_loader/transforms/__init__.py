"""Pet's transforms, and what it takes to write one.

Each is called as `transform(image, target) -> (image, target)`.
"""

from pet_loader._base import user_code as _user_code
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._affine import RandomAffine
from pet_loader.transforms._base import Compose, Transform
from pet_loader.transforms._canvas import LargeScaleJitter, Letterbox, ResizeBatch
from pet_loader.transforms._classification import CenterCrop, RandomResizedCrop
from pet_loader.transforms._color import ColorJitter
from pet_loader.transforms._copy_paste import CopyPaste
from pet_loader.transforms._crop import RandomCrop
from pet_loader.transforms._detection_crops import (
    DropSmallBoxes,
    RandomIoUCrop,
    RandomSizeCrop,
    RandomZoomOut,
)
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
from pet_loader.transforms._joint_labels import RegressionLabels, SimCCLabels, UDPHeatmaps
from pet_loader.transforms._mix_batch import MixBatch
from pet_loader.transforms._mixing import MixUp, Mosaic
from pet_loader.transforms._photometric import (
    RandomGrayscale,
    RandomHSV,
    RandomPhotometricDistort,
    RandomSolarize,
)
from pet_loader.transforms._policies import AutoAugment, RandAugment, TrivialAugment
from pet_loader.transforms._pose import HalfBody, RandomBox
from pet_loader.transforms._random import RandomApply, RandomChoice, Stage
from pet_loader.transforms._resize import Resize
from pet_loader.transforms._retouch import BoxBlur, CoarseDropout, GaussianBlur, MedianBlur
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
from pet_loader.transforms._yolox import YOLOXAffine, YOLOXMixUp

__all__ = [
    "SSD_CROP_EXPAND",
    "Affine",
    "AutoAugment",
    "BGR_Normalize",
    "Box2CS",
    "BoxBlur",
    "CenterCrop",
    "CoarseDropout",
    "ColorJitter",
    "Compose",
    "CopyPaste",
    "Draws",
    "DropSmallBoxes",
    "ExtractTargetTensor",
    "Flip",
    "GaussianBlur",
    "HalfBody",
    "InstanceOperate",
    "LargeScaleJitter",
    "Letterbox",
    "MedianBlur",
    "MixBatch",
    "MixUp",
    "Mosaic",
    "Normalize",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomBox",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomFlip",
    "RandomGrayscale",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPhotometricDistort",
    "RandomResizedCrop",
    "RandomSizeCrop",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "RegressionLabels",
    "Resize",
    "ResizeBatch",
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
    "SimCCLabels",
    "Stage",
    "ToTensor",
    "Transform",
    "TrivialAugment",
    "UDPHeatmaps",
    "Xy2Xyz",
    "YOLOXAffine",
    "YOLOXMixUp",
]

_user_code.mark_public_classes(globals())
