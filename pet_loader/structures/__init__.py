"""Images and targets, under Pet's names. A `size` is (width, height)."""

from pet_loader.structures._base import FLIP_LEFT_RIGHT, FLIP_TOP_BOTTOM
from pet_loader.structures._binary_masks import BinaryMaskList
from pet_loader.structures._box_list import BoxList
from pet_loader.structures._container import ImageContainer, Label
from pet_loader.structures._densepose import DenseposeUVs
from pet_loader.structures._image_list import ImageList, to_image_list
from pet_loader.structures._instance import HeatMapKeypoints, KeypointsInstance
from pet_loader.structures._keypoints import Keypoints, PersonKeypoints
from pet_loader.structures._label_maps import Parsing, SemanticSegmentation
from pet_loader.structures._polygons import PolygonInstance, PolygonList
from pet_loader.structures._segmentation_mask import SegmentationMask
from pet_loader.structures._targets import Targets

__all__ = [
    "FLIP_LEFT_RIGHT",
    "FLIP_TOP_BOTTOM",
    "BinaryMaskList",
    "BoxList",
    "DenseposeUVs",
    "HeatMapKeypoints",
    "ImageContainer",
    "ImageList",
    "Keypoints",
    "KeypointsInstance",
    "Label",
    "Parsing",
    "PersonKeypoints",
    "PolygonInstance",
    "PolygonList",
    "SegmentationMask",
    "SemanticSegmentation",
    "Targets",
    "to_image_list",
]
