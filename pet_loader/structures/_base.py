"""What all per-image structures share: indexing, iteration and the reading of arguments."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from pet_loader.errors import ConfigError

FLIP_LEFT_RIGHT = 0
FLIP_TOP_BOTTOM = 1

# What callers may give.
Values = ArrayLike | torch.Tensor
BoxLike = Sequence[float] | np.ndarray | torch.Tensor
SizeLike = float | BoxLike
Index = int | np.integer | slice | Sequence[int] | np.ndarray | torch.Tensor
Device = torch.device | str | int

# What is made of it. A number is an int, or a float after a crop to a fractional box.
Size = tuple[Any, ...]  # width, height
Box = tuple[Any, ...]  # left, top, right, bottom
Rows = slice | torch.Tensor


class Structure(ABC):
    """The objects of one image. An int index gives a structure that holds one object."""

    size: Size

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _select(self, rows: Rows) -> Self: ...

    def __getitem__(self, item: Index) -> Any:
        return self._select(as_rows(item, len(self)))

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(objects={len(self)}, size={self.size})"

    def _with(self, **changes: Any) -> Self:
        """Returns a shallow copy with some attributes replaced."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def as_rows(item: Index, length: int) -> Rows:
    """Returns an index that keeps the first axis, without reading a device tensor."""
    if isinstance(item, int | np.integer):
        position = range(length)[item]
        return slice(position, position + 1)
    if isinstance(item, slice):
        is_reversed = (item.step or 1) < 0  # torch takes no such slice
        return torch.tensor(range(length)[item]).long() if is_reversed else item
    rows = torch.as_tensor(item).reshape(-1)
    if rows.dtype == torch.uint8:  # the mask type of older torch code
        return rows.bool()
    return rows if rows.numel() else rows.long()  # an empty list has become a float tensor


def take(tensor: torch.Tensor, rows: Rows) -> torch.Tensor:
    """Returns rows of a tensor. The index may be on another device."""
    if isinstance(rows, slice):
        return tensor[rows]
    if rows.dtype == torch.bool and rows.device.type == "cpu" and len(rows) == len(tensor):
        # Indexing with a mask would wait for the GPU to count its true entries.
        rows = rows.nonzero()[:, 0]
    return tensor[sent(rows, tensor.device)]


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Returns a tensor on `device`. An upload does not wait for the GPU; a download has to."""
    is_upload = tensor.device.type == "cpu" and device.type == "cuda"
    return tensor.to(device, non_blocking=is_upload)


def as_size(size: SizeLike) -> Size:
    """Returns (width, height) as plain numbers; one number means a square."""
    if type(size) is tuple and len(size) == 2 and type(size[0]) is type(size[1]) is int:
        return size  # a short cut: the loader passes this form for every structure of every image
    return _numbers((size, size) if isinstance(size, Real) else size)


def as_box(box: BoxLike) -> Box:
    """Returns (left, top, right, bottom) as plain numbers."""
    return _numbers(box)


def _numbers(values: Any) -> tuple[Any, ...]:
    floats = map(float, values.tolist() if hasattr(values, "tolist") else values)
    return tuple(int(value) if value.is_integer() else value for value in floats)


def ratios(old: Size, new: Size) -> tuple[float, float]:
    """Returns the x and y factors of a resize. Everything in an empty picture stays at 0."""
    x_factor = new[0] / old[0] if old[0] else 0.0
    y_factor = new[1] / old[1] if old[1] else 0.0
    return x_factor, y_factor


def limited(box: Box, size: Size, least: int) -> Box:
    """Returns a window moved inside the picture, at least `least` wide and high."""
    left, top = (min(max(box[i], 0), size[i] - least) for i in (0, 1))
    return (
        left,
        top,
        max(min(box[2], size[0]), left + least),
        max(min(box[3], size[1]), top + least),
    )


def pixel_window(box: BoxLike, size: Size) -> tuple[int, ...]:
    """Returns a window rounded to pixels, and limited to the picture."""
    return limited(tuple(map(round, as_box(box))), size, 1)


def cut_planes(planes: torch.Tensor, box: Box, fill: int) -> torch.Tensor:
    """Returns a copy of a window of (n, H, W) planes, with `fill` where it overhangs them."""
    left, top, right, bottom = box
    shown = planes[:, max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    window = planes.new_full((len(planes), bottom - top, right - left), fill)
    x, y = max(-left, 0), max(-top, 0)
    window[:, y : y + shown.shape[1], x : x + shown.shape[2]] = shown
    return window


def partners_of(flip_map: Sequence[Sequence[int]], count: int) -> np.ndarray:
    """Returns what each of `count` indices becomes in a mirror, given the pairs it exchanges."""
    try:
        pairs = np.array(flip_map, np.int64).reshape(len(flip_map), 2)
    except (TypeError, ValueError):
        raise _bad_flip_map(flip_map, count) from None
    are_distinct = len(np.unique(pairs)) == pairs.size
    are_in_range = ((pairs >= 0) & (pairs < count)).all()
    if not (are_distinct and are_in_range):
        raise _bad_flip_map(flip_map, count)
    partners = np.arange(count)
    partners[pairs] = pairs[:, ::-1]
    return partners


def _bad_flip_map(flip_map: object, count: int) -> ConfigError:
    return ConfigError(f"flip_map takes pairs of distinct numbers below {count}, got {flip_map!r}.")


def check_flip(method: int) -> None:
    """Refuses anything but the two flips."""
    if method not in (FLIP_LEFT_RIGHT, FLIP_TOP_BOTTOM):
        raise NotImplementedError(
            f"transpose takes FLIP_LEFT_RIGHT (0) or FLIP_TOP_BOTTOM (1), got {method!r}."
        )


def forward(value: Any, method: str, argument: object, boxes: Structure | None = None) -> Any:
    """Applies a geometric method to a field that is a structure, and leaves others alone.

    `boxes` are the objects' boxes before a crop, which DensePose entries are relative to.
    """
    if isinstance(value, torch.Tensor | np.ndarray):
        return value
    if "crop" in method and hasattr(value, "_crop_with_boxes"):
        return value._crop_with_boxes(argument, boxes)
    if method == "_crop_padded" and not hasattr(value, method):
        method = "crop"
    return getattr(value, method)(argument) if hasattr(value, method) else value


def select(value: Any, rows: Rows) -> Any:
    """Returns the chosen objects' share of a per-object field."""
    if isinstance(value, torch.Tensor):
        return take(value, rows)
    if isinstance(value, list | tuple | np.ndarray):
        chosen = take(torch.arange(len(value)), rows).tolist()
        return value[chosen] if isinstance(value, np.ndarray) else [value[i] for i in chosen]
    return value[rows]


def moved(value: Any, device: Device, **options: Any) -> Any:
    """Returns a field on `device`, if it is something that moves."""
    return value.to(device, **options) if hasattr(value, "to") else value


def same_device(have: torch.device, want: Device) -> bool:
    """Tells whether `.to(want)` would leave a tensor where it is."""
    if have == want:
        return True
    wanted = torch.device(want)
    if wanted.type == have.type == "cuda" and wanted.index is None:
        return have.index == torch.cuda.current_device()
    return wanted == have
