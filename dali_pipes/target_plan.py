"""Target plans: a batch's annotations, and the ops that move them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from dali_pipes.layers import Layer

Layout = tuple[tuple[int, ...], np.dtype]


class Op(IntEnum):
    """A step on coordinates, with its parameters. The kernels are compiled with these codes."""

    NONE = 0
    # x ratio, y ratio, new width, new height, 1 if the ratios lead to 0..1 instead, and 1 if label
    # maps pick their pixels with OpenCV's rounding errors
    SCALE = 1
    FLIP_X = 2  # width, to_remove
    FLIP_Y = 3  # height, to_remove
    CROP = 4  # left, top, right, bottom
    CLIP = 5  # largest x, largest y; boxes only
    AFFINE = 6  # a 2 x 3 matrix; labelled keypoints only
    # Only torchvision's boxes get these, and the host moves those.
    TRUNCATE = 7  # to whole numbers
    ZERO_OFF_CENTRE = 8  # left, top, right, bottom: a box whose centre is not inside becomes 0


OP_WIDTH = 7  # the code and up to six parameters


@dataclass(frozen=True, kw_only=True)
class Heatmaps:
    """One Gaussian map for each transformed keypoint."""

    size_wh: tuple[int, int]
    image_wh: tuple[int, int]
    sigma: float
    udp: bool = False  # the corner cells lie on the corner pixels, and a peak between cells
    has_whole_stride: bool = True  # without UDP: rounded down, as in Pet

    @property
    def stride_xy(self) -> np.ndarray:
        """The distance between cells, in pixels."""
        image, cells = np.array([self.image_wh, self.size_wh])
        if self.udp:
            return (image - 1) / (cells - 1)
        return np.floor(image / cells) if self.has_whole_stride else image / cells


@dataclass(frozen=True, kw_only=True)
class SimCC:
    """A Gaussian over the bins of each axis, for each transformed keypoint."""

    bins_xy: tuple[int, int]
    split_ratio: float  # bins to a pixel
    sigma_xy: tuple[float, float]
    peak_xy: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Regression:
    """Each transformed keypoint's position as a share of the crop."""

    image_wh: tuple[int, int]


JointLabels = Heatmaps | SimCC | Regression


def label_shapes(labels: JointLabels) -> dict[str, tuple[int, ...]]:
    """Returns the name of each result, and its shape for one keypoint."""
    if isinstance(labels, Heatmaps):
        return {"heatmaps": labels.size_wh[::-1], "weights": (1,)}
    if isinstance(labels, SimCC):
        return {"bins_x": labels.bins_xy[:1], "bins_y": labels.bins_xy[1:], "weights": (1,)}
    return {"shares": (2,), "weights": (1,)}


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
    joint_labels: JointLabels | None = None
    # Maps that are the products of (..., W) values along x and (..., H) along y, by name.
    separable: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    copied: dict[str, np.ndarray] = field(default_factory=dict)  # delivered as they are
    dense: dict[str, Layout] = field(default_factory=dict)  # (planes, H, W) stacks, by name
    layers: Sequence[Layer] = ()  # one for each plane of those stacks
