"""Masks as pixels."""

from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from pet_loader.structures import _base
from pet_loader.structures._base import Device, Rows, Size, Structure
from pet_loader.structures._rle import decode_rle

if TYPE_CHECKING:
    from pet_loader.structures._polygons import PolygonList


class BinaryMaskList(Structure):
    """An (n, H, W) uint8 tensor `masks` of zeros and ones.

    Args:
        masks: A tensor, a list of (H, W) tensors, or a list of RLEs. They are copied.
        size: (width, height) of the image.
        to_remove: Passed on to polygons made from these masks.
    """

    def __init__(self, masks: Any, size: Any, *, to_remove: int = 0):
        self.size = _base.as_size(size)
        self.to_remove = to_remove
        shape = self.size[::-1]
        if isinstance(masks, BinaryMaskList):
            masks = masks.masks
        if not isinstance(masks, torch.Tensor | np.ndarray):
            planes = [torch.as_tensor(decode_rle(m) if isinstance(m, dict) else m) for m in masks]
            masks = torch.stack(planes) if planes else torch.zeros(0, *shape)
        masks = torch.as_tensor(masks).to(
            torch.uint8, copy=True, memory_format=torch.contiguous_format
        )
        self.masks: torch.Tensor = masks[None] if masks.ndim == 2 else masks
        if self.masks.shape[1:] != shape:
            raise ValueError(
                f"Masks of shape {tuple(masks.shape)} do not fit (width, height) = {self.size}."
            )

    @classmethod
    def _of(cls, masks: torch.Tensor, size: Size, to_remove: int) -> Self:
        """Wraps masks without copying them."""
        return object.__new__(cls)._with(masks=masks, size=size, to_remove=to_remove)

    def resize(self, size: Any) -> Self:
        """Returns the masks resampled bilinearly to (width, height), and cut at one half."""
        width, height = map(int, _base.as_size(size))
        masks = self.masks.new_empty(len(self), height, width)
        for source, mask in zip(self.masks, masks, strict=True):  # one float plane at a time
            plane = functional.interpolate(source[None, None].float(), mask.shape, mode="bilinear")
            mask.copy_(plane[0, 0] >= 0.5)
        return self._with(masks=masks, size=(width, height))

    def transpose(self, method: int) -> Self:
        """Returns the masks of the mirrored image."""
        _base.check_flip(method)
        return self._with(masks=self.masks.flip(2 if method == _base.FLIP_LEFT_RIGHT else 1))

    def crop(self, box: Any) -> Self:
        """Returns the masks in a window, which is rounded and limited to the image."""
        return self._crop_padded(_base.pixel_window(box, self.size))

    def _crop_padded(self, box: Any) -> Self:
        masks = _base.cut_planes(self.masks, box, 0)
        return self._with(masks=masks, size=(masks.shape[2], masks.shape[1]))

    def convert_to_polygon(self) -> "PolygonList":
        """Returns each mask's outer contours."""
        from pet_loader.structures._polygons import PolygonList

        contours = [
            cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)[0]
            for mask in self.masks.cpu().contiguous().numpy()
        ]
        return PolygonList(contours, self.size, to_remove=self.to_remove)

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the masks on `device`."""
        return self._with(masks=self.masks.to(device, **options))

    def __len__(self) -> int:
        return self.masks.shape[0]

    def _select(self, rows: Rows) -> Self:
        return self._with(masks=_base.take(self.masks, rows))
