"""What all per-image structures share: indexing, iteration and the reading of arguments."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
import torch

from pet_loader.errors import ConfigError

FLIP_LEFT_RIGHT = 0
FLIP_TOP_BOTTOM = 1

Size = tuple[Any, ...]  # (width, height); fractional after a crop to a fractional box
Device = torch.device | str | int
Rows = slice | torch.Tensor


class Structure(ABC):
    """The objects of one image. An int index gives a structure that holds one object."""

    size: Size

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _select(self, rows: Rows) -> Self: ...

    def __getitem__(self, item: Any) -> Any:
        return self._select(as_rows(item, len(self)))

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(objects={len(self)}, size={self.size})"

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def as_rows(item: Any, length: int) -> Rows:
    """Returns an index that keeps the first axis, without reading a device tensor."""
    if isinstance(item, int | np.integer):
        position = range(length)[item]
        return slice(position, position + 1)
    if isinstance(item, slice):
        return item if (item.step or 1) > 0 else torch.tensor(range(length)[item]).long()
    rows = torch.as_tensor(item).reshape(-1)
    if rows.dtype == torch.uint8:  # the mask type of older torch code
        return rows.bool()
    return rows if rows.numel() else rows.long()


def take(tensor: torch.Tensor, rows: Rows) -> torch.Tensor:
    """Returns rows of a tensor, wherever the index lies."""
    if isinstance(rows, slice):
        return tensor[rows]
    if rows.dtype == torch.bool and rows.device.type == "cpu" and len(rows) == len(tensor):
        rows = rows.nonzero()[:, 0]  # a GPU would have to report how many it found
    return tensor[sent(rows, tensor.device)]


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Returns a tensor on `device`. An upload does not wait for the GPU; a download has to."""
    return tensor.to(device, non_blocking=tensor.device.type == "cpu" and device.type == "cuda")


def as_size(size: Any) -> Size:
    """Returns (width, height) as plain numbers; one number means a square."""
    if type(size) is tuple and len(size) == 2 and type(size[0]) is type(size[1]) is int:
        return size  # as the loader gives it, for every structure of every image
    return _numbers((size, size) if isinstance(size, Real) else size)


def as_box(box: Any) -> tuple[Any, ...]:
    """Returns (left, top, right, bottom) as plain numbers."""
    return _numbers(box)


def _numbers(values: Any) -> tuple[Any, ...]:
    floats = map(float, values.tolist() if hasattr(values, "tolist") else values)
    return tuple(int(value) if value.is_integer() else value for value in floats)


def ratios(old: Size, new: Size) -> tuple[float, float]:
    """Returns the x and y factors of a resize. Everything in an empty picture stays at 0."""
    return new[0] / old[0] if old[0] else 0.0, new[1] / old[1] if old[1] else 0.0


def limited(box: tuple[Any, ...], size: Size, least: int) -> tuple[Any, ...]:
    """Returns a window moved inside the picture, at least `least` wide and high."""
    left, top = (min(max(box[i], 0), size[i] - least) for i in (0, 1))
    return (
        left,
        top,
        max(min(box[2], size[0]), left + least),
        max(min(box[3], size[1]), top + least),
    )


def pixel_window(box: Any, size: Size) -> tuple[int, ...]:
    """Returns a window rounded to pixels, and limited to the picture."""
    return limited(tuple(map(round, as_box(box))), size, 1)


def cut_planes(planes: torch.Tensor, box: Any, fill: int) -> torch.Tensor:
    """Returns a copy of a window of (n, H, W) planes, with `fill` where it overhangs them."""
    left, top, right, bottom = box
    shown = planes[:, max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    window = planes.new_full((len(planes), bottom - top, right - left), fill)
    window[:, max(-top, 0) :, max(-left, 0) :][:, : shown.shape[1], : shown.shape[2]] = shown
    return window


def partners_of(flip_map: Any, count: int) -> np.ndarray:
    """Returns what each of `count` indices becomes in a mirror, given the pairs it exchanges."""
    try:
        pairs = np.array(flip_map, np.int64).reshape(len(flip_map), 2)
    except (TypeError, ValueError):
        pairs = np.array([[-1, -1]])
    if len(np.unique(pairs)) < pairs.size or not ((pairs >= 0) & (pairs < count)).all():
        raise ConfigError(
            f"flip_map takes pairs of distinct numbers below {count}, got {flip_map!r}."
        )
    partners = np.arange(count)
    partners[pairs] = pairs[:, ::-1]
    return partners


def check_flip(method: int) -> None:
    """Refuses anything but the two flips."""
    if method not in (FLIP_LEFT_RIGHT, FLIP_TOP_BOTTOM):
        raise NotImplementedError(
            f"transpose takes FLIP_LEFT_RIGHT (0) or FLIP_TOP_BOTTOM (1), got {method!r}."
        )


def forward(value: Any, method: str, argument: Any, boxes: Any = None) -> Any:
    """Applies a geometric method to a field that is a structure, and leaves others alone."""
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
