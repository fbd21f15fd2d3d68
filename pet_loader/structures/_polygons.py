"""Masks as polygons. Their geometry works on a host copy, so it never waits for a GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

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
from pet_loader.structures._binary_masks import BinaryMaskList
from pet_loader.structures._rings import NO_EDGES, Rings


class _Polygons(Structure):
    """Polygons on the host, or a function that makes them when they are first needed."""

    def _start(self, rings: Rings | Callable[[], Rings], size: Size, to_remove: int) -> Self:
        self._host = rings
        self._vertices: torch.Tensor | None = None
        self.device = torch.device("cpu")
        self.size = size
        self.to_remove = to_remove
        return self

    @property
    def _rings(self) -> Rings:
        if callable(self._host):
            self._host = self._host()
        return self._host

    @property
    def vertices(self) -> torch.Tensor:
        """All vertices in order, as an (m, 2) float32 tensor on `device`."""
        if self._vertices is None:
            self._vertices = _base.sent(torch.tensor(self._rings.vertices), self.device)
        return self._vertices

    def resize(self, size: SizeLike) -> Self:
        """Returns the polygons for an image of the new (width, height)."""
        size = _base.as_size(size)
        factors = np.array(_base.ratios(self.size, size), np.float32)
        return self._moved(self._rings.vertices * factors, size)

    def transpose(self, method: int) -> Self:
        """Returns the polygons of the mirrored image."""
        _base.check_flip(method)
        vertices = self._rings.vertices.copy()
        vertices[:, method] = self.size[method] - vertices[:, method] - self.to_remove
        return self._moved(vertices, self.size)

    def crop(self, box: BoxLike) -> Self:
        """Returns the polygons in a window, first limited to the image. No vertex is clipped."""
        return self._crop_padded(_base.limited(_base.as_box(box), self.size, self.to_remove))

    def _crop_padded(self, box: Box) -> Self:
        left, top, right, bottom = box
        # What lies beyond the picture must not show on the window's padding.
        overhangs = [left < 0, top < 0, right > self.size[0], bottom > self.size[1]]
        rings = self._rings.within(np.where(overhangs, [0, 0, *self.size], NO_EDGES))
        vertices = rings.vertices - np.array([left, top], np.float32)
        return self._with(_host=rings)._moved(vertices, (right - left, bottom - top))

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the polygons with `vertices` on `device`. The host copy stays."""
        if _base.same_device(self.device, device):
            return self
        return self._with(device=torch.empty(0, device=device).device, _vertices=None)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_host": self._rings, "_vertices": None}

    def _moved(self, vertices: np.ndarray, size: Size) -> Self:
        return self._with(_host=replace(self._rings, vertices=vertices), _vertices=None, size=size)

    def _masks(self) -> torch.Tensor:
        return torch.from_numpy(self._rings.rasterize(int(self.size[0]), int(self.size[1])))


class PolygonInstance(_Polygons):
    """One object's polygons; its length is their number.

    Args:
        polygons: Flat x, y lists. Those under three points are dropped.
        size: (width, height) of the image.
        to_remove: 1 to mirror about `width - 1`, as maskrcnn-benchmark does.
    """

    def __init__(self, polygons: Any, size: SizeLike, *, to_remove: int = 0):
        self._start(Rings.from_lists([_lists(polygons)]), _base.as_size(size), to_remove)

    @property
    def polygons(self) -> list[torch.Tensor]:
        """The flat x, y lists, as float32 tensors on the host."""
        return [torch.from_numpy(ring) for ring in self._rings.of(0)]

    def convert_to_binarymask(self) -> torch.Tensor:
        """Returns the union of the polygons, as an (H, W) uint8 tensor on the host."""
        return self._masks()[0]

    def __len__(self) -> int:
        return len(self._rings.ring_starts) - 1

    def __repr__(self) -> str:
        return f"PolygonInstance(polygons={len(self)}, size={self.size})"

    def _select(self, rows: Rows) -> Self:
        rings = Rings.from_lists([_base.select(self._rings.of(0), rows)])
        return self._with(_host=rings, _vertices=None)


class PolygonList(_Polygons):
    """The polygons of every object in an image. An object without any stays, as an empty mask.

    Iterating gives each object's `PolygonInstance`.

    Args:
        polygons: For each object, its flat x, y lists or its `PolygonInstance`.
        size: (width, height) of the image.
        to_remove: 1 to mirror about `width - 1`, as maskrcnn-benchmark does.
    """

    def __init__(self, polygons: Any, size: SizeLike, *, to_remove: int = 0):
        self._start(Rings.from_lists(map(_lists, polygons)), _base.as_size(size), to_remove)

    @classmethod
    def _of(
        cls,
        rings: Rings | Callable[[], Rings],
        size: Size,
        to_remove: int,
        vertices: torch.Tensor | None = None,
    ) -> Self:
        """Wraps flat polygons, or a function that makes them. `vertices` is their device copy."""
        polygons = object.__new__(cls)._start(rings, size, to_remove)
        if vertices is not None:
            polygons._vertices, polygons.device = vertices, vertices.device
        return polygons

    @property
    def polygons(self) -> list[PolygonInstance]:
        """One `PolygonInstance` per object."""
        return list(self)

    def convert_to_binarymask(self) -> BinaryMaskList:
        """Returns the masks, drawn by pycocotools, on the host."""
        return BinaryMaskList._of(self._masks(), self.size, self.to_remove)

    def __len__(self) -> int:
        return len(self._rings)

    def __iter__(self) -> Iterator[PolygonInstance]:
        for row in range(len(self)):
            rings = self._rings.span(row, row + 1)
            instance = object.__new__(PolygonInstance)._start(rings, self.size, self.to_remove)
            instance.device = self.device
            yield instance

    def _select(self, rows: Rows) -> Self:
        objects = _base.take(torch.arange(len(self)), rows).numpy()
        return self._with(_host=self._rings.take(objects), _vertices=None)


def _lists(polygons: Any) -> Any:
    return polygons.polygons if isinstance(polygons, PolygonInstance) else polygons
