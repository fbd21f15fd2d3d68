"""Bounding boxes with per-object fields."""

from collections.abc import Callable, Iterable
from typing import Any, Self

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
    Values,
)


class BoxList(Structure):
    """The boxes of one image, as an (n, 4) float32 tensor, with named fields.

    Geometric methods return a new list in the same mode, and pass on to fields that are
    structures. Indexing selects in every field.

    Args:
        bbox: (n, 4) coordinates in pixels. A float32 tensor is not copied.
        image_size: (width, height).
        mode: "xyxy" or "xywh".
        to_remove: 1 if a box's far corner is its last pixel, as in maskrcnn-benchmark.
    """

    def __init__(
        self, bbox: Values, image_size: SizeLike, mode: str = "xyxy", *, to_remove: int = 0
    ):
        self.bbox = torch.as_tensor(bbox, dtype=torch.float32)
        if self.bbox.ndim != 2 or self.bbox.shape[1] != 4:
            raise ValueError(f"bbox should have shape (n, 4), got {tuple(self.bbox.shape)}.")
        self.size = _base.as_size(image_size)
        self.mode = _checked(mode)
        self.to_remove = to_remove
        self.extra_fields: dict[str, Any] = {}

    @property
    def tensor(self) -> torch.Tensor:
        """The newer name of `bbox`."""
        return self.bbox

    @tensor.setter
    def tensor(self, bbox: torch.Tensor) -> None:
        self.bbox = bbox

    def add_field(self, field: str, field_data: Any) -> None:
        """Stores one value per box under a name."""
        self.extra_fields[field] = field_data

    def get_field(self, field: str) -> Any:
        """Returns a field, or raises KeyError."""
        if field not in self.extra_fields:
            raise KeyError(f"Field '{field}' not found; this BoxList has {self.fields()}.")
        return self.extra_fields[field]

    def has_field(self, field: str) -> bool:
        """Tells whether there is such a field."""
        return field in self.extra_fields

    def fields(self) -> list[str]:
        """Returns the names of the fields."""
        return list(self.extra_fields)

    def copy_with_fields(self, fields: str | Iterable[str], skip_missing: bool = False) -> Self:
        """Returns the same boxes with only the named fields."""
        names = [fields] if isinstance(fields, str) else fields
        if skip_missing:
            names = filter(self.has_field, names)
        return self._with(extra_fields={name: self.get_field(name) for name in names})

    def convert(self, mode: str) -> Self:
        """Returns the boxes in `mode`: this very list if it is in that mode already."""
        if _checked(mode) == self.mode:
            return self
        near, far = self.bbox[:, :2], self.bbox[:, 2:]
        if mode == "xyxy":
            far = near + (far - self.to_remove).clamp(min=0)
        else:
            far = far - near + self.to_remove
        return self._mapped(lambda field: field, bbox=torch.cat([near, far], dim=1), mode=mode)

    def resize(self, size: SizeLike) -> Self:
        """Returns the boxes for an image of the new (width, height)."""
        size = _base.as_size(size)
        rx, ry = _base.ratios(self.size, size)
        if rx == ry:
            return self._mapped(
                lambda field: _base.forward(field, "resize", size), bbox=self.bbox * rx, size=size
            )
        x1, y1, x2, y2 = self._corners()
        return self._moved([x1 * rx, y1 * ry, x2 * rx, y2 * ry], size, "resize", size)

    def transpose(self, method: int) -> Self:
        """Returns the boxes of the mirrored image. As in Pet, a vertical flip ignores to_remove."""
        _base.check_flip(method)
        (x1, y1, x2, y2), (width, height) = self._corners(), self.size
        if method == _base.FLIP_LEFT_RIGHT:
            x1, x2 = width - x2 - self.to_remove, width - x1 - self.to_remove
        else:
            y1, y2 = height - y2, height - y1
        return self._moved([x1, y1, x2, y2], self.size, "transpose", method)

    def crop(self, box: BoxLike) -> Self:
        """Returns the boxes clamped to the window (left, top, right, bottom); none is removed."""
        return self._cropped(box, "crop")

    def _crop_padded(self, box: Box) -> Self:
        return self._cropped(box, "_crop_padded")

    def clip_to_image(self, remove_empty: bool = True) -> Self:
        """Clamps the boxes to the image in place, and returns them, by default the non-empty."""
        if self.mode != "xyxy":
            raise ValueError("clip_to_image needs xyxy boxes: call convert('xyxy') first.")
        self.bbox[:, 0::2].clamp_(0, self.size[0] - self.to_remove)
        self.bbox[:, 1::2].clamp_(0, self.size[1] - self.to_remove)
        return self[self._non_empty()] if remove_empty else self

    def area(self) -> torch.Tensor:
        """Returns each box's area."""
        sides = self.bbox[:, 2:]
        if self.mode == "xyxy":
            sides = sides - self.bbox[:, :2] + self.to_remove
        return sides[:, 0] * sides[:, 1]

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the boxes and their fields on `device`."""
        return self._mapped(
            lambda field: _base.moved(field, device, **options),
            bbox=self.bbox.to(device, **options),
        )

    def __len__(self) -> int:
        return self.bbox.shape[0]

    def _select(self, rows: Rows) -> Self:
        bbox = _base.take(self.bbox, rows)
        return self._mapped(lambda field: _base.select(field, rows), bbox=bbox)

    def _non_empty(self) -> torch.Tensor:
        return (self.bbox[:, 2:] > self.bbox[:, :2]).all(dim=1)

    def _corners(self) -> tuple[torch.Tensor, ...]:
        return self.convert("xyxy").bbox.unbind(dim=1)

    def _cropped(self, box: BoxLike, method: str) -> Self:
        left, top, right, bottom = box = _base.as_box(box)
        width, height = right - left, bottom - top
        x1, y1, x2, y2 = self._corners()
        x1, x2 = ((x - left).clamp(0, width) for x in (x1, x2))
        y1, y2 = ((y - top).clamp(0, height) for y in (y1, y2))
        return self._moved([x1, y1, x2, y2], (width, height), method, box)

    def _moved(
        self, corners: list[torch.Tensor], size: Size, method: str, argument: object
    ) -> Self:
        """Returns boxes with new xyxy corners, whose fields have gone through `method`."""
        return self._mapped(
            lambda field: _base.forward(field, method, argument, self),
            bbox=torch.stack(corners, dim=1),
            size=size,
            mode="xyxy",
        ).convert(self.mode)

    def _mapped(self, change: Callable[[Any], Any], **changes: Any) -> Self:
        """Returns a copy with `change` applied to each field, and some attributes replaced."""
        fields = {name: change(field) for name, field in self.extra_fields.items()}
        return self._with(extra_fields=fields, **changes)


def _checked(mode: str) -> str:
    if mode not in ("xyxy", "xywh"):
        raise ValueError(f"mode should be 'xyxy' or 'xywh', got {mode!r}.")
    return mode
