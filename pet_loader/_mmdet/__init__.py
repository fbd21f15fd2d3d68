"""mmdetection's types, by the names that its configs give them."""

from pet_loader._base import user_code as _user_code
from pet_loader._mmcoco.pixels import LoadImageFromFile, YOLOXHSVRandomAug
from pet_loader._mmdet.annotations import FilterAnnotations, LoadAnnotations
from pet_loader._mmdet.choices import RandomApply, RandomChoice
from pet_loader._mmdet.colours import PhotoMetricDistortion
from pet_loader._mmdet.crops import Expand, MinIoURandomCrop, Pad, RandomCrop, RandomFlip
from pet_loader._mmdet.datasets import CocoDataset, LVISV1Dataset
from pet_loader._mmdet.mixing import CachedMixUp, CachedMosaic, MixUp, Mosaic, RandomAffine
from pet_loader._mmdet.pack import PackDetInputs
from pet_loader._mmdet.resizing import FixScaleResize, RandomChoiceResize, RandomResize, Resize
from pet_loader._mmdet.wrappers import AspectRatioBatchSampler, ConcatDataset, MultiImageMixDataset

__all__ = [
    "AspectRatioBatchSampler",
    "CachedMixUp",
    "CachedMosaic",
    "CocoDataset",
    "ConcatDataset",
    "Expand",
    "FilterAnnotations",
    "FixScaleResize",
    "LVISV1Dataset",
    "LoadAnnotations",
    "LoadImageFromFile",
    "MinIoURandomCrop",
    "MixUp",
    "Mosaic",
    "MultiImageMixDataset",
    "PackDetInputs",
    "Pad",
    "PhotoMetricDistortion",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomChoiceResize",
    "RandomCrop",
    "RandomFlip",
    "RandomResize",
    "Resize",
    "YOLOXHSVRandomAug",
]

_user_code.mark_public_classes(globals())
