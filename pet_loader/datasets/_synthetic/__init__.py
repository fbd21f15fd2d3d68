"""Generates small stand-ins for the built-in datasets, with annotations that are known exactly.

Whatever has a label is painted in that label's colour, so a test can check that targets still
lie on their pixels. People face the camera: their left side is at the larger x.
"""

from pet_loader.datasets._synthetic._ade import ADE_RGB
from pet_loader.datasets._synthetic._cifar import CIFAR_RGB
from pet_loader.datasets._synthetic._cihp import CIHP_RGB
from pet_loader.datasets._synthetic._coco import COLOURS_RGB, KEYPOINT_RGB, generate_coco
from pet_loader.datasets._synthetic._generate import generate
from pet_loader.datasets._synthetic._imagenet import IMAGENET_RGB
from pet_loader.datasets._synthetic._lvis import LVIS_RGB
from pet_loader.datasets._synthetic._market import MARKET_RGB

__all__ = [
    "ADE_RGB",
    "CIFAR_RGB",
    "CIHP_RGB",
    "COLOURS_RGB",
    "IMAGENET_RGB",
    "KEYPOINT_RGB",
    "LVIS_RGB",
    "MARKET_RGB",
    "generate",
    "generate_coco",
]
