"""mmpose's types for top-down models, by the names that its configs give them."""

from pet_loader._base import user_code as _user_code
from pet_loader._mmcoco.pixels import YOLOXHSVRandomAug
from pet_loader._mmpose.albumentations import Albumentation
from pet_loader._mmpose.codecs import (
    IntegralRegressionLabel,
    MegviiHeatmap,
    MSRAHeatmap,
    RegressionLabel,
    SimCCLabel,
    UDPHeatmap,
)
from pet_loader._mmpose.dataset import CocoDataset
from pet_loader._mmpose.framing import (
    GetBBoxCenterScale,
    LoadImage,
    RandomBBoxTransform,
    RandomFlip,
    RandomHalfBody,
    TopdownAffine,
)
from pet_loader._mmpose.pack import GenerateTarget, PackPoseInputs

__all__ = [
    "Albumentation",
    "CocoDataset",
    "GenerateTarget",
    "GetBBoxCenterScale",
    "IntegralRegressionLabel",
    "LoadImage",
    "MSRAHeatmap",
    "MegviiHeatmap",
    "PackPoseInputs",
    "RandomBBoxTransform",
    "RandomFlip",
    "RandomHalfBody",
    "RegressionLabel",
    "SimCCLabel",
    "TopdownAffine",
    "UDPHeatmap",
    "YOLOXHSVRandomAug",
]

_user_code.mark_public_classes(globals())
