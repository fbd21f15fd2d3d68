"""Converters from other annotation formats to COCO JSON."""

from pet_loader.datasets._convert.cityscapes import convert_cityscapes
from pet_loader.datasets._convert.voc import convert_voc

__all__ = ["convert_cityscapes", "convert_voc"]
