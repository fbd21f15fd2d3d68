"""A batch of images of different sizes in one tensor."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from pet_loader.structures import _base


class ImageList:
    """Images padded at the right and bottom. Iterating gives each image's unpadded view.

    Args:
        tensors: (B, C, H, W).
        image_sizes: Each image's (height, width) before padding.
    """

    def __init__(self, tensors: torch.Tensor, image_sizes: Sequence[Sequence[int]]):
        self.tensors = tensors
        self.image_sizes = image_sizes

    @property
    def tensor(self) -> torch.Tensor:
        """The newer name of `tensors`."""
        return self.tensors

    @tensor.setter
    def tensor(self, tensors: torch.Tensor) -> None:
        self.tensors = tensors

    def to(self, *arguments: Any, **options: Any) -> "ImageList":
        """Returns the batch as `Tensor.to` gives it."""
        return ImageList(self.tensors.to(*arguments, **options), self.image_sizes)

    def __len__(self) -> int:
        return len(self.image_sizes)

    def __getitem__(self, item: Any) -> Any:
        """Returns one unpadded image for a single position, and else an `ImageList`."""
        if isinstance(item, int) or (getattr(item, "ndim", None) == 0):
            height, width = self.image_sizes[int(item)]
            return self.tensors[int(item), :, :height, :width]
        rows = _base.as_rows(item, len(self))
        return ImageList(_base.take(self.tensors, rows), _base.select(self.image_sizes, rows))

    def __iter__(self) -> Iterator[torch.Tensor]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"ImageList(shape={tuple(self.tensors.shape)}, device={self.tensors.device})"


def to_image_list(
    tensors: ImageList | torch.Tensor | Sequence[torch.Tensor], size_divisible: int = 0
) -> ImageList:
    """Returns (C, h, w) images padded with zeros to one size, a multiple of `size_divisible`.

    An `ImageList` passes through. A 3-D tensor is one image, and a 4-D tensor is a batch.
    """
    if isinstance(tensors, ImageList):
        return tensors
    if isinstance(tensors, torch.Tensor) and tensors.ndim in (3, 4):
        tensors = tensors[None] if tensors.ndim == 3 else tensors
        if size_divisible <= 0:
            return ImageList(tensors, [tuple(tensors.shape[2:])] * len(tensors))
        tensors = list(tensors)
    if not isinstance(tensors, list | tuple) or not tensors:
        raise TypeError(f"Unsupported type for to_image_list: {type(tensors)}")
    for image in tensors:
        if not isinstance(image, torch.Tensor) or image.ndim != 3:
            raise TypeError(
                f"to_image_list needs (C, H, W) tensors, got {type(image)}. "
                "Do the transforms include ToTensor?"
            )
    sizes = [tuple(image.shape[1:]) for image in tensors]
    unit = max(size_divisible, 1)
    height, width = (math.ceil(max(sides) / unit) * unit for sides in zip(*sizes, strict=True))
    batch = tensors[0].new_zeros(len(tensors), len(tensors[0]), height, width)
    for image, padded in zip(tensors, batch, strict=True):
        padded[:, : image.shape[1], : image.shape[2]] = image
    return ImageList(batch, sizes)
