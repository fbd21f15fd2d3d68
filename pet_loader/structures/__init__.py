"""Images and targets, under Pet's names. A `size` is (width, height)."""

from pet_loader.structures._base import FLIP_LEFT_RIGHT, FLIP_TOP_BOTTOM
from pet_loader.structures._binary_masks import BinaryMaskList
from pet_loader.structures._box_list import BoxList
from pet_loader.structures._container import ImageContainer, Label
from pet_loader.structures._image_list import ImageList, to_image_list
from pet_loader.structures._instance import HeatMapKeypoints, KeypointsInstance
from pet_loader.structures._keypoints import Keypoints, PersonKeypoints
from pet_loader.structures._polygons import PolygonInstance, PolygonList
from pet_loader.structures._segmentation_mask import SegmentationMask

__all__ = [
    "FLIP_LEFT_RIGHT",
    "FLIP_TOP_BOTTOM",
    "BinaryMaskList",
    "BoxList",
    "HeatMapKeypoints",
    "ImageContainer",
    "ImageList",
    "Keypoints",
    "KeypointsInstance",
    "Label",
    "PersonKeypoints",
    "PolygonInstance",
    "PolygonList",
    "SegmentationMask",
    "to_image_list",
]
