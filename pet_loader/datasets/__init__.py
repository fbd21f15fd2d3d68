"""Pet's datasets give `(image, target, i)`; records, shards and YOLO's layout, a pair."""

from pet_loader._base import user_code as _user_code
from pet_loader.datasets._cifar import CifarDataset
from pet_loader.datasets._coco import COCODataset
from pet_loader.datasets._coco_instance import COCOInstanceDataset
from pet_loader.datasets._concat import ConcatDataset
from pet_loader.datasets._convert import convert_cityscapes, convert_voc
from pet_loader.datasets._image_folder import ImageFolderDataset, ImageFolderList
from pet_loader.datasets._records import RecordDataset
from pet_loader.datasets._scanning import IMG_EXTENSIONS, find_images_and_targets, load_class_map
from pet_loader.datasets._shards import WebDataset
from pet_loader.datasets._yolo import YOLODataset

__all__ = [
    "IMG_EXTENSIONS",
    "COCODataset",
    "COCOInstanceDataset",
    "CifarDataset",
    "ConcatDataset",
    "ImageFolderDataset",
    "ImageFolderList",
    "RecordDataset",
    "WebDataset",
    "YOLODataset",
    "convert_cityscapes",
    "convert_voc",
    "find_images_and_targets",
    "load_class_map",
]

_user_code.mark_public_classes(globals())
