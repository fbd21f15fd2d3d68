"""mmpose's encoders of joints, as labels of the core. Their settings for decoding play no part."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from dali_pipes.target_plan import Heatmaps, JointLabels, Regression
from pet_loader._base import checks
from pet_loader._mmcoco.steps import Arguments, arg, only
from pet_loader._plan import profiles
from pet_loader._plan.profiles import Profiles
from pet_loader.transforms import SimCCLabels

_MEGVII_PEAK = 255


class Codec(Arguments, ABC):
    """Says which labels kernels make of joints, and which maps the host gives them axes for."""

    input_size: list[int] = arg(checks.pair)

    label_names: ClassVar[Mapping[str, str]] = {}  # each result's name in `gt_instance_labels`

    @abstractmethod
    def joint_labels(self) -> JointLabels | None:
        """Returns the labels that a kernel makes from the joints alone."""

    def profiles(self, points: np.ndarray) -> Profiles | None:
        """Returns the axes of the heatmaps of (n, K, 3) joints, if those are separable."""
        return None

    @property
    def _image_wh(self) -> tuple[int, int]:
        return self.input_size[0], self.input_size[1]


class _Maps(Codec):
    heatmap_size: list[int] = arg(checks.many(checks.integer(2), 2))

    @property
    def _size_wh(self) -> tuple[int, int]:
        return self.heatmap_size[0], self.heatmap_size[1]

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
        stride = np.divide(self.input_size, self.heatmap_size).astype(np.float32)
        return points[..., :2] / stride, points[..., 2] > 0, self._size_wh


class MSRAHeatmap(_Maps):
    """A Gaussian on the nearest cell, or if `unbiased`, on the joint itself."""

    sigma: float = arg(checks.positive)
    unbiased: bool = arg(checks.boolean, default=False)
    blur_kernel_size: int = arg(checks.integer(1), default=11)

    def joint_labels(self) -> JointLabels | None:
        sizes: dict[str, Any] = {"size_wh": self._size_wh, "image_wh": self._image_wh}
        return (
            None if self.unbiased else Heatmaps(sigma=self.sigma, has_whole_stride=False, **sizes)
        )

    def profiles(self, points: np.ndarray) -> Profiles:
        draw = profiles.gaussians if self.unbiased else profiles.patches
        return draw(*self._cells(points), self.sigma)


class IntegralRegressionLabel(MSRAHeatmap):
    """A `RegressionLabel` with heatmaps, each of which adds up to 1 with `normalize`."""

    normalize: bool = arg(checks.boolean, default=True)

    label_names: ClassVar[Mapping[str, str]] = {"shares": "keypoint_labels"}

    def joint_labels(self) -> JointLabels:
        return Regression(image_wh=self._image_wh)

    def profiles(self, points: np.ndarray) -> Profiles:
        along_x, along_y, drawn = super().profiles(points)
        if self.normalize:
            along_x /= (along_x.sum(axis=-1) * along_y.sum(axis=-1))[..., None] + 1e-24
        return along_x, along_y, drawn


class MegviiHeatmap(_Maps):
    """The joint's cell, blurred."""

    kernel_size: int = only(default=11, also=range(1, 100, 2))

    def joint_labels(self) -> None:
        return None

    def profiles(self, points: np.ndarray) -> Profiles:
        return profiles.blurred_points(*self._cells(points), self.kernel_size, _MEGVII_PEAK)


class UDPHeatmap(_Maps):
    """A Gaussian between cells, on a map whose corners lie on the corner pixels."""

    heatmap_type: str = only(default="gaussian")
    sigma: float = arg(checks.positive, default=2)
    radius_factor: float = arg(checks.positive, default=0.0546875)  # of the other type
    blur_kernel_size: int = arg(checks.integer(1), default=11)

    def joint_labels(self) -> JointLabels:
        return Heatmaps(size_wh=self._size_wh, image_wh=self._image_wh, sigma=self.sigma, udp=True)


class SimCCLabel(Codec):
    """A Gaussian over the bins of each axis."""

    smoothing_type: str = only(default="gaussian")
    sigma: list[float] = arg(checks.many(checks.positive), default=6)
    simcc_split_ratio: float = arg(checks.positive, default=2)
    label_smooth_weight: float = only(default=0)
    normalize: bool = arg(checks.boolean, default=True)
    use_dark: bool = arg(checks.boolean, default=False)
    decode_visibility: bool = arg(checks.boolean, default=False)
    decode_beta: float = arg(checks.number(), default=150)

    label_names: ClassVar[Mapping[str, str]] = {
        "bins_x": "keypoint_x_labels",
        "bins_y": "keypoint_y_labels",
    }

    def joint_labels(self) -> JointLabels:
        labels = SimCCLabels(self.sigma, self.simcc_split_ratio, normalize=self.normalize)
        return labels._labels(*self.input_size)


class RegressionLabel(Codec):
    """The joint as shares of the crop's sides."""

    label_names: ClassVar[Mapping[str, str]] = {"shares": "keypoint_labels"}

    def joint_labels(self) -> JointLabels:
        return Regression(image_wh=self._image_wh)
