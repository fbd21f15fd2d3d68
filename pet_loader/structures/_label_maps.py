"""Targets that give each pixel a label: human parts and semantic classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from pet_loader.structures import _base
from pet_loader.structures._base import (
    Box,
    BoxLike,
    Device,
    Rows,
    SizeLike,
    Structure,
    Values,
)

FlipMap = Sequence[Sequence[int]]


def mirror_table(flip_map: FlipMap) -> np.ndarray:
    """Returns the label that each of 0..255 becomes in a mirror."""
    return _base.partners_of(flip_map, 256).astype(np.uint8)


class _LabelMaps(Structure):
    _fill = 0

    def __init__(self, maps: Values, size: SizeLike, flip_map: FlipMap):
        self.size = _base.as_size(size)
        self.flip_map = flip_map
        if isinstance(maps, list | tuple):
            planes = [torch.as_tensor(plane) for plane in maps]
            maps = torch.stack(planes) if planes else torch.zeros(0, *self.size[::-1])
        maps = torch.as_tensor(maps)
        may_overflow = maps.dtype != torch.uint8 and maps.numel() > 0
        if may_overflow and not 0 <= maps.min() <= maps.max() < 256:
            raise ValueError(f"Labels must lie in 0..255, got {maps.min()}..{maps.max()}.")
        self._maps = (maps[None] if maps.ndim == 2 else maps).to(torch.uint8)
        if self._maps.shape[1:] != self.size[::-1]:
            raise ValueError(
                f"Labels of shape {tuple(maps.shape)} do not fit (width, height) = {self.size}."
            )

    def resize(self, size: SizeLike) -> Self:
        """Returns the labels at (width, height). Pixel i comes from `floor(i * old / new)`."""
        size = tuple(map(int, _base.as_size(size)))
        xs, ys = (
            torch.arange(new, device=self._maps.device) * old // new
            for old, new in zip(self.size, size, strict=True)
        )
        return self._with(_maps=self._maps[:, :, xs][:, ys], size=size)

    def transpose(self, method: int) -> Self:
        """Returns the mirrored labels. A left-right flip exchanges the `flip_map` pairs."""
        _base.check_flip(method)
        maps = self._maps.flip(2 if method == _base.FLIP_LEFT_RIGHT else 1)
        if method == _base.FLIP_LEFT_RIGHT and len(self.flip_map):
            table = _base.sent(torch.from_numpy(mirror_table(self.flip_map)), maps.device)
            maps = table[maps.int()]
        return self._with(_maps=maps)

    def crop(self, box: BoxLike) -> Self:
        """Returns the labels in a window, which is rounded and limited to the image."""
        return self._crop_padded(_base.pixel_window(box, self.size))

    def _crop_padded(self, box: Box) -> Self:
        maps = _base.cut_planes(self._maps, box, self._fill)
        return self._with(_maps=maps, size=(maps.shape[2], maps.shape[1]))

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the labels on `device`."""
        return self._with(_maps=self._maps.to(device, **options))

    def __len__(self) -> int:
        return self._maps.shape[0]


class Parsing(_LabelMaps):
    """Each person's part labels, with 0 elsewhere.

    Args:
        parsing: (n, H, W) labels. A uint8 tensor is not copied.
        size: (width, height) of the image.
        flip_map: The pairs of labels that a mirror exchanges.
    """

    def __init__(self, parsing: Values, size: SizeLike, flip_map: FlipMap = ()):
        super().__init__(parsing, size, flip_map)

    @property
    def parsing(self) -> torch.Tensor:
        """The (n, H, W) uint8 labels."""
        return self._maps

    def _select(self, rows: Rows) -> Self:
        return self._with(_maps=_base.take(self._maps, rows))


class SemanticSegmentation(_LabelMaps):
    """The class of each pixel. It belongs to no object, so any index returns it whole.

    Args:
        semseg: (1, H, W) or (H, W) labels. A uint8 tensor is not copied.
        size: (width, height) of the image.
        flip_map: The pairs of labels that a mirror exchanges.
        ignore_label: The label outside the image.
    """

    def __init__(
        self, semseg: Values, size: SizeLike, flip_map: FlipMap = (), ignore_label: int = 255
    ):
        super().__init__(semseg, size, flip_map)
        self.ignore_label = self._fill = ignore_label

    @property
    def semseg(self) -> torch.Tensor:
        """The (1, H, W) uint8 labels."""
        return self._maps

    def _select(self, rows: Rows) -> Self:
        return self
