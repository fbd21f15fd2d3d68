"""MMPose's labels for the joints in a crop. Each takes the place of `InstanceOperate`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import cast

import numpy as np

from dali_pipes.target_plan import Heatmaps, JointLabels, Regression, SimCC
from pet_loader._base.checks import (
    boolean,
    integer,
    many,
    positive,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.recording import Instances
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import setting
from pet_loader.transforms._instance import _InstanceTransform


class _Labels(_InstanceTransform):
    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses the labels, which the back end then makes."""
        scene._fix_geometry()
        sizes = np.unique(scene.size_wh, axis=0).tolist() or [[1, 1]]
        if len(sizes) > 1:
            raise ConfigError(f"{type(self).__name__} must come after Affine.")
        cast(Instances, scene._shared.instances).joint_labels = self._labels(*sizes[0])

    @abstractmethod
    def _labels(self, width: int, height: int) -> JointLabels:
        """Returns the labels for crops of a size."""


class UDPHeatmaps(_Labels):
    """Gives (K, h, w) `keypoints` whose peaks lie between cells. It goes with `Affine(udp=True)`.

    Args:
        heatmap_size: The (width, height) of a map.
        sigma: Standard deviation, in cells.
    """

    heatmap_size = setting(many(integer(2), 2))
    sigma = setting(positive)

    def __init__(self, heatmap_size: Sequence[int], sigma: float = 2):
        self.heatmap_size, self.sigma = heatmap_size, sigma

    def _labels(self, width: int, height: int) -> JointLabels:
        size_wh = self.heatmap_size[0], self.heatmap_size[1]
        return Heatmaps(size_wh=size_wh, image_wh=(width, height), sigma=self.sigma, udp=True)


class SimCCLabels(_Labels):
    """Gives `keypoints_x` and `keypoints_y`: for each joint, a Gaussian over each axis's bins.

    Args:
        sigma: Standard deviation in bins: one number, or x and y.
        split_ratio: The bins to a pixel.
        normalize: Whether a Gaussian sums to 1. If not, its peak is 1.
    """

    sigma = setting(many(positive))
    split_ratio = setting(positive)
    normalize = setting(boolean)

    def __init__(
        self,
        sigma: float | Sequence[float] = (4.9, 5.66),
        split_ratio: float = 2,
        *,
        normalize: bool = False,
    ):
        self.sigma, self.split_ratio, self.normalize = sigma, split_ratio, normalize
        if len(self.sigma) > 2:
            raise ConfigError(f"SimCCLabels's sigma takes one number or two, got {sigma!r}.")

    def _labels(self, width: int, height: int) -> JointLabels:
        sigma, ratio = np.resize(self.sigma, 2), self.split_ratio
        peak = 1 / (sigma * np.sqrt(2 * np.pi)) if self.normalize else np.ones(2)
        return SimCC(
            bins_xy=(round(width * ratio), round(height * ratio)),
            split_ratio=ratio,
            sigma_xy=(sigma[0], sigma[1]),
            peak_xy=(peak[0], peak[1]),
        )


class RegressionLabels(_Labels):
    """Gives (K, 2) `keypoints` as shares of the crop's sides. One outside it has the weight 0."""

    def _labels(self, width: int, height: int) -> JointLabels:
        return Regression(image_wh=(width, height))
