"""The target of one image: its structures by name."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch

from pet_loader.structures import _base
from pet_loader.structures._base import (
    Box,
    BoxLike,
    Device,
    Index,
    Rows,
    Size,
    SizeLike,
    Structure,
    Values,
)
from pet_loader.structures._box_list import BoxList

_BOXLIST_NAMES = {"mask": "masks", "semseg": "semsegs"}


class Label(Structure):
    """The class of each object, as an int64 `tensor`. Geometry changes only its `size`."""

    def __init__(self, size: SizeLike, labels: Values):
        self.size = _base.as_size(size)
        tensor = torch.as_tensor(labels, dtype=torch.int64)
        self.tensor = tensor if tensor.ndim == 1 else tensor.reshape(-1)

    def resize(self, size: SizeLike) -> Self:
        """Returns the labels with the new (width, height)."""
        return self._with(size=_base.as_size(size))

    def transpose(self, method: int) -> Self:
        """Returns the same labels."""
        _base.check_flip(method)
        return self._with()

    def crop(self, box: BoxLike) -> Self:
        """Returns the labels with the window's size."""
        return self._with(size=_size_of(box))

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the labels on `device`."""
        return self._with(tensor=self.tensor.to(device, **options))

    def __len__(self) -> int:
        return self.tensor.shape[0]

    def _select(self, rows: Rows) -> Self:
        return self._with(tensor=_base.take(self.tensor, rows))


class Deferred(NamedTuple):
    """An entry that is made when first read, so that a batch costs no torch call per image.

    All of a batch's containers share it, and each calls `make` with its row in the batch.
    """

    make: Callable[[int], Any]
    device: torch.device


class ImageContainer(Structure):
    """A mapping from names such as "label", "bbox" and "mask" to one image's structures.

    Its length is the number of objects. Geometric methods and any index but a string apply to
    all entries together. Extra data and "semseg" are never indexed.

    Args:
        size: (width, height) of the image, before batch padding.
    """

    _row: int  # in its batch, if it has deferred entries

    def __init__(self, size: SizeLike):
        self.size = _base.as_size(size)
        self._entries: dict[str, Any] = {}
        self._extra: frozenset[str] = frozenset()

    @classmethod
    def _rows(
        cls, sizes: Sequence[Size], entries: dict[str, Deferred], extra: tuple[str, ...] = ()
    ) -> list[Self]:
        """Returns a batch's containers, for sizes that are plain numbers already."""
        containers = [object.__new__(cls) for _ in sizes]
        extra_keys = frozenset(extra)
        for row, container in enumerate(containers):
            container.size = sizes[row]
            container._entries = entries.copy()
            container._extra = extra_keys
            container._row = row
        return containers

    def __getitem__(self, item: str | Index) -> Any:
        if not isinstance(item, str):
            return super().__getitem__(item)
        if item not in self._entries:
            raise KeyError(f"This target has no '{item}'; it has {self.keys()}.")
        value = self._entries[item]
        if isinstance(value, Deferred):
            value = self._entries[item] = value.make(self._row)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        self._entries[key] = value

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        for key in self._entries:
            if self._is_per_object(key) and _is_structure(self[key]):
                return len(self[key])
        return int("label" in self)  # a top-down target is one object, held as plain tensors

    def __repr__(self) -> str:
        return f"ImageContainer(keys={self.keys()}, size={self.size})"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _entries=dict(self._entries))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_entries": dict(self.items())}

    def keys(self) -> list[str]:
        """Returns the names of all entries, extra data included."""
        return list(self._entries)

    def get(self, key: str, default: Any = None) -> Any:
        """Returns an entry, or `default` if there is none."""
        return self[key] if key in self._entries else default

    def items(self) -> list[tuple[str, Any]]:
        """Returns all names and entries."""
        return [(key, self[key]) for key in self._entries]

    def add_extra_data(self, key: str, value: Any) -> None:
        """Stores a value that geometry and indexing leave alone."""
        self._entries[key] = value
        self._extra |= {key}

    def resize(self, size: SizeLike) -> Self:
        """Returns the target for an image of the new (width, height)."""
        return self._forward("resize", size, _base.as_size(size))

    def transpose(self, method: int) -> Self:
        """Returns the target of the mirrored image."""
        _base.check_flip(method)
        return self._forward("transpose", method, self.size)

    def crop(self, box: BoxLike) -> Self:
        """Returns the target in a window (left, top, right, bottom); no object is removed."""
        return self._forward("crop", box, _size_of(box))

    def _crop_padded(self, box: Box) -> Self:
        return self._forward("_crop_padded", box, _size_of(box))

    def clip_to_image(self, remove_empty: bool = True) -> Self:
        """Clamps the boxes in place, and returns the target, by default without empty objects."""
        if "bbox" not in self:
            return self
        boxes = self["bbox"].clip_to_image(remove_empty=False)
        return self[boxes._non_empty()] if remove_empty else self

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the target on `device`. This costs nothing if it is there already."""
        moved = self.__copy__()
        for key, value in self._entries.items():
            is_there = isinstance(value, Deferred) and _base.same_device(value.device, device)
            if not is_there:
                moved[key] = _base.moved(self[key], device, **options)
        return moved

    def to_boxlist(self) -> BoxList:
        """Returns maskrcnn-benchmark's target, whose `labels` count from 1."""
        boxes = self["bbox"].copy_with_fields(self["bbox"].fields())
        for key, value in self.items():
            if key == "label":
                boxes.add_field("labels", value.tensor + 1)
            elif key != "bbox" and key not in self._extra:
                boxes.add_field(_BOXLIST_NAMES.get(key, key), value)
        return boxes

    def _is_per_object(self, key: str) -> bool:
        return key != "semseg" and key not in self._extra

    def _select(self, rows: Rows) -> Self:
        selected, count = self._with(), len(self)
        for key, value in self.items():
            is_sequence = isinstance(value, list) or getattr(value, "ndim", 0) > 0
            has_a_row_per_object = _is_structure(value) or (is_sequence and len(value) == count)
            if has_a_row_per_object and self._is_per_object(key):
                selected[key] = _base.select(value, rows)
        return selected

    def _forward(self, method: str, argument: object, size: Size) -> Self:
        changed, boxes = self._with(size=size), self.get("bbox")
        for key, value in self.items():
            if key not in self._extra:
                changed[key] = _base.forward(value, method, argument, boxes)
        return changed


def _is_structure(value: object) -> bool:
    """Tells whether a value is one of our structures, or a user's class that is like them."""
    return isinstance(getattr(value, "size", None), tuple | list) and hasattr(value, "__len__")


def _size_of(box: BoxLike) -> Size:
    left, top, right, bottom = _base.as_box(box)
    return right - left, bottom - top
