"""MMagic's unpaired images, transforms and preprocessors. `pet_loader.openmmlab` loads them."""

from pet_loader._base import user_code as _user_code
from pet_loader.generative._dataset import UnpairedImageDataset
from pet_loader.generative._geometry import Crop, Flip, Resize
from pet_loader.generative._load import LoadImageFromFile
from pet_loader.generative._mattor import MattorPreprocessor
from pet_loader.generative._pack import PackInputs
from pet_loader.generative._preprocessor import DataPreprocessor
from pet_loader.generative._sample import DataSample
from pet_loader.generative._synthetic import generate_unpaired
from pet_loader.generative._wrappers import KeyMapper, TransformBroadcaster

__all__ = [
    "Crop",
    "DataPreprocessor",
    "DataSample",
    "Flip",
    "KeyMapper",
    "LoadImageFromFile",
    "MattorPreprocessor",
    "PackInputs",
    "Resize",
    "TransformBroadcaster",
    "UnpairedImageDataset",
    "generate_unpaired",
]

_user_code.mark_public_classes(globals())
