"""Generates small stand-ins for the built-in datasets, with annotations that are known exactly.

Whatever has a label is painted in that label's colour, so a test can check that targets still
lie on their pixels. People face the camera: their left side is at the larger x.
"""

from pet_loader._synthetic.ade import ADE_RGB
from pet_loader._synthetic.by_name import generate
from pet_loader._synthetic.cifar import CIFAR_RGB
from pet_loader._synthetic.cihp import CIHP_RGB
from pet_loader._synthetic.coco import COLOURS_RGB, KEYPOINT_RGB, generate_coco
from pet_loader._synthetic.imagenet import IMAGENET_RGB
from pet_loader._synthetic.lvis import LVIS_RGB
from pet_loader._synthetic.market import MARKET_RGB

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
