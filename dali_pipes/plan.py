"""Plans: the numbers from which executors make a batch's pixels and targets.

A plan has one row per source image. Array fields hold one entry per row and vary from batch to
batch. All other fields, and the sequence of steps, are the same for every plan of a loader, so
the first plan fixes the DALI graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np


class _PerRow:
    def rows(self, rows: slice) -> Self:
        """Returns the record for a run of rows, as views."""
        fields = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        return type(self)(**fields)


@dataclass(frozen=True, kw_only=True)
class Window(_PerRow):
    """Resizes the picture as Pillow's bilinear filter does, mirrors it, and cuts a window out."""

    input_wh: np.ndarray  # (n, 2) int
    scaled_wh: np.ndarray  # (n, 2) int
    mirror_xy: np.ndarray  # (n, 2) bool
    origin_xy: np.ndarray  # (n, 2) int, in the scaled and mirrored picture; may lie outside it
    output_wh: np.ndarray  # (n, 2) int
    resizes: bool = False
    mirrors: bool = False
    fill_rgb: tuple[int, ...] | None = None  # None: the window is the whole picture

    def visible(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the corners of the part of the scaled, mirrored picture that the window shows.

        A window that misses the picture gets the nearest pixel, so the part is never empty.
        """
        start = np.clip(self.origin_xy, 0, self.scaled_wh - 1)
        return start, np.clip(self.origin_xy + self.output_wh, start + 1, self.scaled_wh)


@dataclass(frozen=True, kw_only=True)
class Warp(_PerRow):
    """Samples the picture bilinearly through a matrix, with black outside."""

    input_wh: np.ndarray  # (n, 2) int
    matrix: np.ndarray  # (n, 2, 3), input to output; whole coordinates are pixel centres
    size_wh: tuple[int, int]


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


Step = Window | Warp | Jitter


@dataclass(frozen=True, kw_only=True)
class TensorFormat:
    """Planar float32 output `(pixel - mean) / std`, for pixels in 0..255 in the output's order."""

    bgr: bool = True
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class PixelPlan:
    """How files become one batch, which is padded with zeros at the right and bottom."""

    paths: Sequence[str]
    source_wh: np.ndarray  # (n, 2) int; executors check it against the files
    steps: tuple[Step, ...]
    output_wh: np.ndarray  # (n, 2) int, before padding
    format: TensorFormat
    size_divisible: int = 0
    exif_orientation: bool = False

    def rows(self, rows: slice) -> Self:
        """Returns the plan of a run of rows."""
        return replace(
            self,
            paths=self.paths[rows],
            source_wh=self.source_wh[rows],
            steps=tuple(step.rows(rows) for step in self.steps),
            output_wh=self.output_wh[rows],
        )

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the padded batch."""
        unit = max(self.size_divisible, 1)
        width, height = (-(-side // unit) * unit for side in self.output_wh.max(axis=0).tolist())
        return len(self.paths), 3, height, width


class Op(IntEnum):
    """A step on coordinates, with its parameters. The kernels are compiled with these codes."""

    NONE = 0
    SCALE = 1  # x ratio, y ratio, new width, new height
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
