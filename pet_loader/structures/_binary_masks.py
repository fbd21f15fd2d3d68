"""Masks as pixels."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from pet_loader.structures import _base
from pet_loader.structures._base import (
    Box,
    BoxLike,
    Device,
    Rows,
    Size,
    SizeLike,
    Structure,
)
from pet_loader.structures._rle import decode_rle

if TYPE_CHECKING:
    from pet_loader.structures._polygons import PolygonList

Plane = Callable[[], torch.Tensor | np.ndarray]  # makes one (H, W) uint8 mask


class BinaryMaskList(Structure):
    """An (n, H, W) uint8 tensor `masks` of zeros and ones.

    Args:
        masks: A tensor, a list of (H, W) tensors, or a list of RLEs. They are copied.
        size: (width, height) of the image.
        to_remove: Passed on to polygons made from these masks.
    """

    _planes: Sequence[Plane] | None = None  # what `masks` is made from, when it is first read

    def __init__(self, masks: Any, size: SizeLike, *, to_remove: int = 0):
        self.size = _base.as_size(size)
        self.to_remove = to_remove
        shape = self.size[::-1]
        if isinstance(masks, BinaryMaskList):
            masks = masks.masks
        if not isinstance(masks, torch.Tensor | np.ndarray):
            decoded = (decode_rle(mask) if isinstance(mask, dict) else mask for mask in masks)
            planes = [torch.as_tensor(mask) for mask in decoded]
            masks = torch.stack(planes) if planes else torch.zeros(0, *shape)
        masks = torch.as_tensor(masks).to(
            torch.uint8, copy=True, memory_format=torch.contiguous_format
        )
        self.masks = masks[None] if masks.ndim == 2 else masks
        if self.masks.shape[1:] != shape:
            raise ValueError(
                f"Masks of shape {tuple(masks.shape)} do not fit (width, height) = {self.size}."
            )

    @classmethod
    def _of(cls, masks: torch.Tensor, size: Size, to_remove: int) -> Self:
        """Wraps masks without copying them."""
        wrapped = object.__new__(cls)
        wrapped.masks, wrapped.size, wrapped.to_remove = masks, size, to_remove
        return wrapped

    @classmethod
    def _lazy(cls, planes: Sequence[Plane], size: Size, to_remove: int) -> Self:
        """Wraps masks that are yet to be made. They are resized without all being held at once."""
        return object.__new__(cls)._with(_planes=planes, size=size, to_remove=to_remove)

    @cached_property
    def masks(self) -> torch.Tensor:
        """The (n, H, W) uint8 pixels."""
        planes = self._planes or ()
        masks = torch.empty(len(planes), *self.size[::-1], dtype=torch.uint8, device="cpu")
        for make, mask in zip(planes, masks, strict=True):
            mask.copy_(torch.as_tensor(make()))
        return masks

    def resize(self, size: SizeLike) -> Self:
        """Returns the masks resampled bilinearly to (width, height), and thresholded at 0.5."""
        width, height = map(int, _base.as_size(size))
        return self._changed(partial(_resized, (height, width)), (width, height))

    def transpose(self, method: int) -> Self:
        """Returns the masks of the mirrored image."""
        _base.check_flip(method)
        axis = 2 if method == _base.FLIP_LEFT_RIGHT else 1
        return self._changed(partial(torch.flip, dims=[axis]), self.size)

    def crop(self, box: BoxLike) -> Self:
        """Returns the masks in a window, which is rounded and limited to the image."""
        return self._crop_padded(_base.pixel_window(box, self.size))

    def _crop_padded(self, box: Box) -> Self:
        left, top, right, bottom = box
        return self._changed(
            partial(_base.cut_planes, box=box, fill=0), (right - left, bottom - top)
        )

    def _changed(self, change: Callable[[torch.Tensor], torch.Tensor], size: Size) -> Self:
        """Returns the masks after a function of (n, H, W) planes."""
        if self._is_made():
            return self._with(masks=change(self.masks), size=size)
        planes = [partial(_changed_plane, change, make) for make in self._planes or ()]
        return self._with(_planes=planes, size=size)

    def _is_made(self) -> bool:
        return "masks" in vars(self)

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
        return self.masks.shape[0] if self._is_made() else len(self._planes or ())

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        masks = self.masks
        return {**vars(self), "masks": masks, "_planes": None}

    def _select(self, rows: Rows) -> Self:
        if self._is_made():
            return self._with(masks=_base.take(self.masks, rows))
        return self._with(_planes=_base.select(self._planes, rows))


def _resized(size_hw: tuple[int, int], sources: torch.Tensor) -> torch.Tensor:
    masks = sources.new_empty(len(sources), *size_hw)
    for source, mask in zip(sources, masks, strict=True):  # one float plane at a time
        plane = functional.interpolate(source[None, None].float(), size_hw, mode="bilinear")
        mask.copy_(plane[0, 0] >= 0.5)
    return masks


def _changed_plane(change: Callable[[torch.Tensor], torch.Tensor], make: Plane) -> torch.Tensor:
    return change(torch.as_tensor(make())[None])[0]
