"""Plans: the numbers from which executors make a batch's pixels and targets.

A plan has one row per sample, and a mosaic one per source image. Array fields hold one entry per
row and vary from batch to batch. All other fields, and the sequence of steps, are the same for
every plan of a loader, so the first plan fixes the DALI graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from dali_pipes.layers import Layer

Layout = tuple[tuple[int, ...], np.dtype]

HEAD_BYTES = 1024  # how much of each file's start executors search for an EXIF orientation


class _PerRow:
    def rows(self, rows: slice) -> Self:
        """Returns the record for a run of rows, as views."""
        fields = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        return type(self)(**fields)

    @classmethod
    def join(cls, records: Sequence[Self]) -> Self:
        """Returns one record with the rows of all."""
        fields = {
            name: np.concatenate([getattr(record, name) for record in records])
            if isinstance(value, np.ndarray)
            else value
            for name, value in vars(records[0]).items()
        }
        return cls(**fields)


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
    fill_rgb: tuple[int, ...] | None = None  # None: the window never leaves the picture

    @staticmethod
    def identity(size_wh: np.ndarray) -> "Window":
        """Returns the step that changes nothing."""
        zeros = np.zeros_like(size_wh)
        sizes = dict.fromkeys(("input_wh", "held_wh", "scaled_wh", "output_wh"), size_wh)
        corners: dict[str, Any] = {"held_xy": zeros, "origin_xy": zeros, **sizes}
        return Window(mirror_xy=zeros.astype(bool), **corners)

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


@dataclass(frozen=True, kw_only=True)
class Warp(_PerRow):
    """Samples the picture bilinearly through a matrix, with black outside.

    With `mean_fill`, the outside has the mean colour, rounded down, of the same row's whole source
    in the batch's first plan. Such a warp is its plan's first step.
    """

    input_wh: np.ndarray  # (n, 2) int
    matrix: np.ndarray  # (n, 2, 3), input to output; whole coordinates are pixel centres
    size_wh: tuple[int, int]
    mean_fill: bool = False

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (n, 2, 2) linear part and the (n, 2) shift, from output to input."""
        linear = np.linalg.inv(self.matrix[:, :, :2])
        return linear, -(linear @ self.matrix[:, :, 2:])[:, :, 0]

    def reads(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the corners of the input pixels on which the output depends; never of none."""
        linear, shift = self.inverse()
        reach = linear * (np.array(self.size_wh) - 1)
        low, high = (shift + side(reach, 0).sum(axis=2) for side in (np.minimum, np.maximum))
        start = np.clip(np.floor(low) - 1, 0, self.input_wh - 1)
        return start, np.clip(np.floor(high) + 3, start + 1, self.input_wh)


class Color(IntEnum):
    """The steps of a colour jitter."""

    BRIGHTNESS = 0
    CONTRAST = 1
    SATURATION = 2
    HUE = 3


GREY_RGB = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, kw_only=True)
class Jitter(_PerRow):
    """Applies torchvision's colour steps, rounding and clamping to 8 bits after each."""

    order: np.ndarray  # (n, len(enabled)) `Color` values
    factors: np.ndarray  # (n, 4), indexed by `Color`; hue is in turns
    enabled: tuple[Color, ...]


@dataclass(frozen=True, kw_only=True)
class Distort(_PerRow):
    """SSD's colour steps, in this order, each clamped to 8 bits and truncated."""

    brightness: np.ndarray  # (n,) added
    contrast: np.ndarray  # (n,) a factor about black
    hue: np.ndarray  # (n,) int, in OpenCV's steps of 2 degrees
    saturation: np.ndarray  # (n,) a factor on HSV's


Step = Window | Warp | Jitter | Distort


@dataclass(frozen=True, kw_only=True)
class Mosaic:
    """Makes each sample's picture from one or more source images, whose tiles cover it."""

    starts: np.ndarray  # (n + 1,): sample i has the sources starts[i]:starts[i + 1]
    tiles: Window  # one row per source
    corner_xy: np.ndarray  # (sources, 2) int
    canvas_wh: np.ndarray  # (n, 2) int

    def sources(self, rows: slice) -> slice:
        """Returns the sources of a run of samples."""
        return slice(self.starts[rows.start], self.starts[rows.stop])

    def rows(self, rows: slice) -> "Mosaic":
        """Returns the record for a run of samples."""
        sources = self.sources(rows)
        return Mosaic(
            starts=self.starts[rows.start : rows.stop + 1] - sources.start,
            tiles=self.tiles.rows(sources),
            corner_xy=self.corner_xy[sources],
            canvas_wh=self.canvas_wh[rows],
        )

    @staticmethod
    def join(records: Sequence[Any]) -> "Mosaic":
        """Returns one record with the samples of all."""
        counts = np.concatenate([np.diff(record.starts) for record in records])
        return Mosaic(
            starts=np.append(0, np.cumsum(counts)),
            tiles=Window.join([record.tiles for record in records]),
            corner_xy=np.concatenate([record.corner_xy for record in records]),
            canvas_wh=np.concatenate([record.canvas_wh for record in records]),
        )


@dataclass(frozen=True, kw_only=True)
class TensorFormat:
    """The output `(pixel - mean) / std`, for pixels in 0..255 in the output's channel order."""

    bgr: bool = True
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    dtype: str = "float32"  # or "float16"; or "uint8", with the default mean and std
    channels_last: bool = False  # in memory; the shape is (n, 3, H, W) either way


@dataclass(frozen=True, kw_only=True)
class Program:
    """How files become one batch, which is padded with zeros at the right and bottom."""

    paths: Sequence[str]  # one per source
    source_wh: np.ndarray  # (sources, 2) int; executors check it against the files
    arrays: np.ndarray | None = None  # (sources, H, W, 3) RGB pixels, in place of the files
    mosaic: Mosaic | None = None  # None: each sample has one source
    steps: tuple[Step, ...]
    output_wh: np.ndarray  # (n, 2) int, before padding
    format: TensorFormat
    erased: np.ndarray | None = None  # (n, 6) int32; see `dali_pipes.kernels.erase`
    size_divisible: int = 0
    exif_orientation: bool = False
    padded_hw: np.ndarray | None = None  # (n, 2), in a plan joined from several batches

    def rows(self, rows: slice) -> Self:
        """Returns the plan of a run of samples."""
        sources = rows if self.mosaic is None else self.mosaic.sources(rows)
        return replace(
            self,
            paths=self.paths[sources],
            source_wh=self.source_wh[sources],
            arrays=None if self.arrays is None else self.arrays[sources],
            mosaic=None if self.mosaic is None else self.mosaic.rows(rows),
            steps=tuple(step.rows(rows) for step in self.steps),
            output_wh=self.output_wh[rows],
            erased=None if self.erased is None else self.erased[rows],
        )

    @staticmethod
    def join(plans: Sequence["Program"]) -> "Program":
        """Returns one plan with the rows of several batches, each padded as its own batch is."""
        first = plans[0]
        if len(plans) == 1:
            return first
        shapes = [plan.shape for plan in plans]
        arrays = None if first.arrays is None else np.concatenate([p.arrays for p in plans])
        steps: Any = zip(*(plan.steps for plan in plans), strict=True)
        return replace(
            first,
            paths=[path for plan in plans for path in plan.paths],
            source_wh=np.concatenate([plan.source_wh for plan in plans]),
            arrays=arrays,
            mosaic=first.mosaic and Mosaic.join([plan.mosaic for plan in plans]),
            steps=tuple(type(own[0]).join(own) for own in steps),
            output_wh=np.concatenate([plan.output_wh for plan in plans]),
            erased=None,
            padded_hw=np.array([shape[2:] for shape in shapes for _ in range(shape[0])]),
        )

    @property
    def fills_with_mean(self) -> bool:
        """Whether the first step needs the mean colour of the first plan's sources."""
        return bool(self.steps) and isinstance(self.steps[0], Warp) and self.steps[0].mean_fill

    @cached_property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the padded batch."""
        unit = max(self.size_divisible, 1)
        width, height = (-(-side // unit) * unit for side in self.output_wh.max(axis=0).tolist())
        return len(self.output_wh), 3, height, width


class CheckLevel(IntEnum):
    """How closely the host looks at a batch's files, to find those that DALI cannot take."""

    HEADERS = 0
    DECODE = 1  # also finds the bad ones
    RECODE = 2  # trusts DALI with none


class Op(IntEnum):
    """A step on coordinates, with its parameters. The kernels are compiled with these codes."""

    NONE = 0
    SCALE = 1  # x ratio, y ratio, new width, new height, 1 if the ratios lead to 0..1 instead
    FLIP_X = 2  # width, to_remove
    FLIP_Y = 3  # height, to_remove
    CROP = 4  # left, top, right, bottom
    CLIP = 5  # largest x, largest y; boxes only
    AFFINE = 6  # a 2 x 3 matrix; labelled keypoints only


OP_WIDTH = 7  # the code and up to six parameters


@dataclass(frozen=True, kw_only=True)
class Heatmaps:
    """One Gaussian map for each transformed keypoint."""

    size_wh: tuple[int, int]
    image_wh: tuple[int, int]
    sigma: float


@dataclass(frozen=True, kw_only=True)
class TargetPlan:
    """A batch's annotations as flat arrays, and the steps to apply to each row's share."""

    ops: np.ndarray  # (n, slots, OP_WIDTH) float32
    object_starts: np.ndarray  # (n + 1,): row i owns objects starts[i]:starts[i + 1]
    boxes: np.ndarray | None = None  # (objects, 4) float32, xyxy
    keypoints: np.ndarray | None = None  # (objects, K, 3) float32
    partners: np.ndarray | None = None  # (K,): the keypoint that a mirror exchanges each with
    vertex_starts: np.ndarray | None = None  # (n + 1,)
    vertices: np.ndarray | None = None  # (vertices, 2) float32
    heatmaps: Heatmaps | None = None
    copied: dict[str, np.ndarray] = field(default_factory=dict)  # delivered as they are
    dense: dict[str, Layout] = field(default_factory=dict)  # (planes, H, W) stacks, by name
    layers: Sequence[Layer] = ()  # one for each plane of those stacks
