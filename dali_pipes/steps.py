"""The steps of a program. Each has one row per source image.

Array fields hold one entry per row, and vary from batch to batch. The other fields are the same
for all batches of a loader. A row of zeros skips any step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self, TypeVar

import numpy as np

Record = TypeVar("Record")


def with_fields(kind: type[Record], fields: dict[str, Any]) -> Record:
    """Makes a frozen record from all its fields, without its slow constructor."""
    record = object.__new__(kind)
    vars(record).update(fields)
    return record


class _PerRow:
    def rows(self, rows: slice | np.ndarray) -> Self:
        """Returns the step for some rows."""
        fields = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        return with_fields(type(self), fields)

    def spread(self, positions: np.ndarray, count: int) -> Self:
        """Returns the step with its rows at `positions` among `count`. The others skip it."""
        fields = dict(vars(self))
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                fields[name] = np.zeros((count, *values.shape[1:]), values.dtype)
                fields[name][positions] = values
        return with_fields(type(self), fields)

    @classmethod
    def join(cls, steps: Sequence[Self]) -> Self:
        """Returns one step with the rows of all."""
        fields = {
            name: np.concatenate([getattr(step, name) for step in steps])
            if isinstance(value, np.ndarray)
            else value
            for name, value in vars(steps[0]).items()
        }
        return with_fields(cls, fields)


class Filter(IntEnum):
    """The ways to resample."""

    LINEAR = 0
    CUBIC = 1
    AREA = 2
    NEAREST = 3
    LANCZOS = 4


@dataclass(frozen=True, kw_only=True)
class Window(_PerRow):
    """Resizes the picture, mirrors it, and cuts a window out.

    The pixels at hand may be only a part of the picture. Their border then stands for the rest,
    so that a large, plain canvas need not be built.
    """

    input_wh: np.ndarray  # (n, 2) int
    held_xy: np.ndarray  # (n, 2) int: where the pixels at hand lie in the picture
    held_wh: np.ndarray  # (n, 2) int
    scaled_wh: np.ndarray  # (n, 2) int
    mirror_xy: np.ndarray  # (n, 2) bool
    origin_xy: np.ndarray  # (n, 2) int, in the scaled and mirrored picture
    output_wh: np.ndarray  # (n, 2) int
    pillow_filter: Filter = Filter.LINEAR  # antialiased
    opencv_filters: np.ndarray | None = None  # (n,) `Filter` values, used instead if given
    resizes: bool = False
    mirrors: bool = False
    crops: bool = False
    holds_a_part: bool = False
    fill_rgb: tuple[int, ...] | None = None  # None: the window never leaves the picture

    @staticmethod
    def identity(size_wh: np.ndarray) -> "Window":
        """Returns the step that changes nothing."""
        zeros = np.zeros_like(size_wh)
        sizes = dict.fromkeys(("input_wh", "held_wh", "scaled_wh", "output_wh"), size_wh)
        corners: dict[str, Any] = {"held_xy": zeros, "origin_xy": zeros, **sizes}
        return Window(mirror_xy=zeros.astype(bool), **corners)

    def active(self) -> np.ndarray:
        """Tells which rows the step changes."""
        is_resized = (self.scaled_wh != self.input_wh) | (self.held_wh != self.input_wh)
        is_cut = (self.origin_xy != 0) | (self.output_wh != self.scaled_wh)
        return (is_resized | is_cut | self.mirror_xy).any(axis=1)

    def visible(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the corners of the part of the scaled, mirrored picture that the window shows.

        A window that misses the picture gets the nearest pixel, so the part is never empty.
        """
        start = np.clip(self.origin_xy, 0, self.scaled_wh - 1)
        return start, np.clip(self.origin_xy + self.output_wh, start + 1, self.scaled_wh)

    def region(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the fractional corners of the visible part, in the input picture."""
        (start, end), scale = self.visible(), self.input_wh / self.scaled_wh
        low = np.where(self.mirror_xy, self.scaled_wh - end, start)
        return low * scale, (low + end - start) * scale

    def reads(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the corners of the input pixels on which the output depends."""
        (low, high), scale = self.region(), self.input_wh / self.scaled_wh
        radius = 1 if self.opencv_filters is None and self.pillow_filter == Filter.LINEAR else 4
        margin = np.ceil(radius * np.maximum(scale, 1)) + 1 if self.resizes else 0
        start, end = np.floor(low) - margin, np.ceil(high) + margin
        return np.maximum(start, 0), np.minimum(end, self.input_wh)


class Border(IntEnum):
    """What a warp finds outside the picture, by the names of NumPy's `pad`."""

    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


@dataclass(frozen=True, kw_only=True)
class Warp(_PerRow):
    """Samples the picture through a matrix, by default bilinearly and with a plain colour outside.

    With `mean_fill`, that is the mean colour, rounded down, of the same row's whole source in the
    batch's first program. Such a warp is its program's first step.
    """

    input_wh: np.ndarray  # (n, 2) int
    matrix: np.ndarray  # (n, 2, 3), input to output; whole coordinates are pixel centres
    output_wh: np.ndarray  # (n, 2) int
    fill_rgb: tuple[int, ...] = (0, 0, 0)
    mean_fill: bool = False
    filter: Filter = Filter.LINEAR  # or NEAREST, or OpenCV's CUBIC
    border: Border = Border.CONSTANT
    has_one_size: bool = False  # in all rows of all batches, as DALI's graph needs

    @staticmethod
    def onto(
        size_wh: tuple[int, int], input_wh: np.ndarray, matrix: np.ndarray, *, mean_fill: bool
    ) -> "Warp":
        """Returns the warp of every row onto one size."""
        sizes: dict[str, Any] = {"input_wh": input_wh, "output_wh": np.full_like(input_wh, size_wh)}
        return Warp(matrix=matrix, mean_fill=mean_fill, has_one_size=True, **sizes)

    def active(self) -> np.ndarray:
        """Tells which rows the step changes."""
        moves = (self.matrix != np.eye(2, 3)).any(axis=(1, 2))
        return (moves | (self.output_wh != self.input_wh).any(axis=1)) & self.output_wh.all(axis=1)

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (n, 2, 2) linear part and the (n, 2) shift, from output to input."""
        linear = np.linalg.inv(self.matrix[:, :, :2])
        return linear, -(linear @ self.matrix[:, :, 2:])[:, :, 0]

    def reads(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the corners of the input pixels on which the output depends; never of none."""
        if self.border != Border.CONSTANT:
            return np.zeros_like(self.input_wh), self.input_wh
        linear, shift = self.inverse()
        reach = linear * (self.output_wh[:, None] - 1)
        low, high = (shift + side(reach, 0).sum(axis=2) for side in (np.minimum, np.maximum))
        wider = self.filter == Filter.CUBIC
        start = np.clip(np.floor(low) - 1 - wider, 0, self.input_wh - 1)
        return start, np.clip(np.floor(high) + 3 + wider, start + 1, self.input_wh)


class Colour(IntEnum):
    """A change of each pixel's colour, with its values. The kernels are compiled with these codes.

    `Scene.colour` takes the names of those from 1 to 99, in lower case.
    """

    NONE = 0
    BRIGHTNESS = 1  # a factor about black
    CONTRAST = 2  # a factor about the picture's mean grey
    SATURATION = 3  # a factor about the pixel's grey
    HUE = 4  # a shift, in turns
    SOLARIZE = 5  # the level from which a channel is inverted
    SSD_LEVELS = 100  # a level to add, and then a factor; each result is truncated
    SSD_HSV = 101  # a shift of hue in steps of 2 degrees, and a factor on HSV's saturation
    OPENCV_GREY = 102  # OpenCV's grey in all channels; no values
    VIDEO_LUMA = 103  # the Y of YCbCr, from 16 to 235, in all channels; no values
    POSTERIZE = 104  # how many high bits stay
    SOLARIZE_ADD = 105  # what is added to the levels under 128
    CHANNELS = 106  # which channels become red, green and blue
    HSV_SHIFT = 107  # whole numbers to add to OpenCV's 8-bit hue, saturation and value
    # These follow each channel's histogram, as in Pillow. Only a row's first op may be one.
    AUTOCONTRAST = 108
    EQUALIZE = 109


COLOUR_VALUES = 3  # of each op
BY_HISTOGRAM = frozenset({Colour.AUTOCONTRAST, Colour.EQUALIZE})
JITTER = Colour.BRIGHTNESS, Colour.CONTRAST, Colour.SATURATION, Colour.HUE
SSD_DISTORT = Colour.SSD_LEVELS, Colour.SSD_HSV
GREY_RGB = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, kw_only=True)
class Recolour(_PerRow):
    """Applies each row's colour ops in its own order, clamping to 8 bits after each."""

    codes: np.ndarray  # (n, slots): some of `uses`, or NONE; CONTRAST once at most
    values: np.ndarray  # (n, slots, COLOUR_VALUES), for each of `codes`
    uses: tuple[Colour, ...]
    on_all_rows: bool = True

    def active(self) -> np.ndarray:
        """Tells which rows the step changes."""
        return np.any(self.codes, axis=1)

    @property
    def is_pointwise(self) -> bool:
        """Whether a pixel's new colour depends on that pixel alone."""
        return Colour.CONTRAST not in self.uses and BY_HISTOGRAM.isdisjoint(self.uses)


class Touch(IntEnum):
    """A change that depends on a pixel's place or its neighbours, with its values."""

    NONE = 0
    GAUSSIAN = 1  # the kernel's odd width and height, and sigma; the border is reflected
    BOX = 2  # the odd width and height of a mean; the border is reflected
    MEDIAN = 3  # the odd width and height, which are equal; the border is repeated
    SHARPNESS = 4  # a factor about Pillow's smoothed picture; the border stays
    BLACK_OUT = 5  # left, top, right, bottom


@dataclass(frozen=True, kw_only=True)
class Retouch(_PerRow):
    """Blurs or sharpens each row, or blacks a rectangle out."""

    codes: np.ndarray  # (n,) `Touch` values
    values: np.ndarray  # (n, 4)

    def active(self) -> np.ndarray:
        """Tells which rows the step changes."""
        return self.codes != Touch.NONE


@dataclass(frozen=True, kw_only=True)
class Paste(_PerRow):
    """Lays whole pictures, in the order of their rows, on earlier rows that hold them."""

    rows_back: np.ndarray  # (n,) int: how many rows earlier the picture beneath is; 0 for none
    corner_xy: np.ndarray  # (n, 2) int
    weight: np.ndarray  # (n,): 1 covers what lies beneath, and less blends with it
    stencils: np.ndarray | None = None  # (n,) (h, w) uint8 arrays: only where they are not 0

    def active(self) -> np.ndarray:
        """Tells which rows are pasted."""
        return self.rows_back > 0


Step = Window | Warp | Recolour | Retouch | Paste
