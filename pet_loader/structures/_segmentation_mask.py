"""Instance masks in either form."""

from typing import Any, Self

import torch

from pet_loader.structures._base import (
    Box,
    BoxLike,
    Device,
    Rows,
    SizeLike,
    Structure,
)
from pet_loader.structures._binary_masks import BinaryMaskList
from pet_loader.structures._polygons import PolygonList


class SegmentationMask(Structure):
    """The masks of one image, held in `instances`.

    Args:
        instances: What `PolygonList` or `BinaryMaskList` takes, or such a list.
        size: (width, height) of the image.
        mode: "poly" or "mask".
        to_remove: 1 to mirror polygons about `width - 1`, as maskrcnn-benchmark does.
    """

    instances: PolygonList | BinaryMaskList

    def __init__(self, instances: Any, size: SizeLike, mode: str = "poly", *, to_remove: int = 0):
        kind = PolygonList if _checked(mode) == "poly" else BinaryMaskList
        self.instances = kind(instances, size, to_remove=to_remove)
        self.size = self.instances.size

    @classmethod
    def _of(cls, instances: PolygonList | BinaryMaskList) -> Self:
        """Wraps a list without copying it."""
        wrapped = object.__new__(cls)
        wrapped.instances, wrapped.size = instances, instances.size
        return wrapped

    @property
    def mode(self) -> str:
        """Either "poly" or "mask"."""
        return "poly" if isinstance(self.instances, PolygonList) else "mask"

    def convert(self, mode: str) -> Self:
        """Returns the masks in `mode`: this very object if it is in that mode already."""
        if _checked(mode) == self.mode:
            return self
        if isinstance(self.instances, PolygonList):
            return self._of(self.instances.convert_to_binarymask())
        return self._of(self.instances.convert_to_polygon())

    def get_mask_tensor(self) -> torch.Tensor:
        """Returns (n, H, W) uint8 masks, or (H, W) if n is 1. Polygons are drawn on the host."""
        instances = self.instances
        if isinstance(instances, PolygonList):
            instances = instances.convert_to_binarymask()
        return instances.masks.squeeze(0)

    def resize(self, size: SizeLike) -> Self:
        """Returns the masks for an image of the new (width, height)."""
        return self._of(self.instances.resize(size))

    def transpose(self, method: int) -> Self:
        """Returns the masks of the mirrored image."""
        return self._of(self.instances.transpose(method))

    def crop(self, box: BoxLike) -> Self:
        """Returns the masks in a window (left, top, right, bottom), limited to the image."""
        return self._of(self.instances.crop(box))

    def _crop_padded(self, box: Box) -> Self:
        return self._of(self.instances._crop_padded(box))

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the masks on `device`."""
        return self._of(self.instances.to(device, **options))

    def __len__(self) -> int:
        return len(self.instances)

    def _select(self, rows: Rows) -> Self:
        return self._of(self.instances._select(rows))


def _checked(mode: str) -> str:
    if mode not in ("poly", "mask"):
        raise NotImplementedError(f"mode should be 'poly' or 'mask', got {mode!r}.")
    return mode
