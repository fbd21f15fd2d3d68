"""MMagic's image datasets, transforms and preprocessors. `pet_loader.openmmlab` loads them."""

from pet_loader._base import user_code as _user_code
from pet_loader.generative._basic import BasicImageDataset
from pet_loader.generative._cifar import CIFAR10
from pet_loader.generative._conditional import BasicConditionalDataset, ImageNet
from pet_loader.generative._crop import (
    CenterCropLongEdge,
    Crop,
    CropLike,
    FixedCrop,
    ModCrop,
    PairedRandomCrop,
    RandomCropLongEdge,
)
from pet_loader.generative._geometry import Flip, NumpyPad, RandomTransposeHW, Resize
from pet_loader.generative._load import LoadImageFromFile, LoadPairedImageFromFile
from pet_loader.generative._matting import AdobeComp1kDataset
from pet_loader.generative._mattor import MattorPreprocessor
from pet_loader.generative._noise import RandomNoise
from pet_loader.generative._pack import PackInputs
from pet_loader.generative._paired import PairedImageDataset
from pet_loader.generative._preprocessor import DataPreprocessor
from pet_loader.generative._sample import DataSample, LabelData
from pet_loader.generative._synthetic import generate_unpaired
from pet_loader.generative._unpaired import UnpairedImageDataset
from pet_loader.generative._values import CopyValues, FormatTrimap, SetValues
from pet_loader.generative._wrappers import KeyMapper, TransformBroadcaster

__all__ = [
    "CIFAR10",
    "AdobeComp1kDataset",
    "BasicConditionalDataset",
    "BasicImageDataset",
    "CenterCropLongEdge",
    "CopyValues",
    "Crop",
    "CropLike",
    "DataPreprocessor",
    "DataSample",
    "FixedCrop",
    "Flip",
    "FormatTrimap",
    "ImageNet",
    "KeyMapper",
    "LabelData",
    "LoadImageFromFile",
    "LoadPairedImageFromFile",
    "MattorPreprocessor",
    "ModCrop",
    "NumpyPad",
    "PackInputs",
    "PairedImageDataset",
    "PairedRandomCrop",
    "RandomCropLongEdge",
    "RandomNoise",
    "RandomTransposeHW",
    "Resize",
    "SetValues",
    "TransformBroadcaster",
    "UnpairedImageDataset",
    "generate_unpaired",
]

_user_code.mark_public_classes(globals())
