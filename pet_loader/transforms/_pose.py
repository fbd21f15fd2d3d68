"""MMPose's ways to frame a person, which come between `Box2CS` and `Affine`."""

from collections.abc import Sequence

import numpy as np

from pet_loader._base.checks import (
    integer,
    many,
    number,
    optional,
)
from pet_loader._base.draws import Draws
from pet_loader._cpu.targets import move_keypoints
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, limits, setting, share
from pet_loader.transforms._instance import _BOX_PADDING, _InstanceTransform

_COCO_JOINTS = 17
_COCO_UPPER = range(11)
_HALF_PADDING = 1.5


class HalfBody(_InstanceTransform):
    """Frames only the labelled joints of the upper body, in 7 cases of 10, or those of the lower.

    Args:
        p: The share of the samples with enough joints that are cropped so.
        min_joints: How many labelled joints are enough.
        upper: The numbers of the upper body's joints. The default is for COCO's 17.
    """

    p = Setting(share)
    min_joints = setting(integer(0))
    upper = setting(optional(many(integer(0))))

    def __init__(self, p: float = 0.3, min_joints: int = 9, upper: Sequence[int] | None = None):
        self.p, self.min_joints, self.upper = p, min_joints, upper

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Chooses each sample's half, and sets `center` and `scale`."""
        objects, center, scale = self._region(scene)
        if objects.keypoints is None:
            raise ConfigError("HalfBody needs a dataset with keypoints.")
        # A mirror exchanges joints within each half, so their order plays no part.
        starts, ops = np.arange(len(center) + 1), scene._recording.ops
        points = move_keypoints(objects.keypoints, starts, ops, None)[scene._rows]
        is_upper = self._is_upper(points.shape[1])
        chosen, middle, extent = half_bodies(
            points, is_upper, ~is_upper, draws, p=self.p, min_joints=self.min_joints
        )
        has_size = scale[scene._rows[chosen]].all(axis=1)
        rows, extent = scene._rows[chosen][has_size], extent[has_size] * _HALF_PADDING
        center[rows] = middle[has_size]
        scale[rows] *= (extent / objects.pixel_std / scale[rows]).max(axis=1, keepdims=True)
        if objects.extent is not None:
            objects.extent[rows] = extent

    def _is_upper(self, count: int) -> np.ndarray:
        if count != _COCO_JOINTS if self.upper is None else max(self.upper) >= count:
            raise ConfigError(
                f"This dataset has {count} joints. Give HalfBody the numbers of the upper body's "
                "among them, as upper or TRAIN.HALF_BODY.UPPER."
            )
        return np.isin(np.arange(count), self.upper or _COCO_UPPER)


class RandomBox(_InstanceTransform):
    """Shifts, scales and turns the region. Each draw is normal, and cut off at one sigma.

    Args:
        shift: The largest shift, as a share of the padded box's sides.
        shift_p: The share of samples that are shifted.
        scale: The range of the factor on the region's size.
        degrees: The largest turn.
        degrees_p: The share of samples that are turned.
    """

    shift = setting(number(0))
    shift_p = Setting(share)
    scale = limits(1e-3)
    degrees = setting(number(0))
    degrees_p = Setting(share)

    def __init__(
        self,
        shift: float = 0.16,
        shift_p: float = 0.3,
        scale: Sequence[float] = (0.5, 1.5),
        degrees: float = 80,
        degrees_p: float = 0.6,
    ):
        self.shift, self.shift_p, self.scale = shift, shift_p, scale
        self.degrees, self.degrees_p = degrees, degrees_p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's `center`, `scale` and `rotation`."""
        (objects, center, scale), rows = self._region(scene), scene._rows
        extent = objects.extent
        if extent is None:  # Box2CS ran in an earlier call
            extent = objects.boxes_xywh[:, 2:] * _BOX_PADDING
        shift, factor, objects.rotation[rows] = box_changes(
            draws, self.shift, self.shift_p, self.scale, self.degrees, self.degrees_p
        )
        center[rows] += shift * extent[rows]
        scale[rows] *= factor


def half_bodies(
    points: np.ndarray,
    is_upper: np.ndarray,
    is_lower: np.ndarray,
    draws: Draws,
    *,
    p: float,
    min_joints: int,
    least_upper: int = 2,
    least_lower: int = 3,
    upper_share: float = 0.7,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chooses among (n, K, 3) joints. Returns those rows, and each half's mean and its extent."""
    is_labelled = points[..., 2] > 0
    has_upper = (is_labelled & is_upper).sum(axis=1) >= least_upper
    has_lower = (is_labelled & is_lower).sum(axis=1) >= least_lower
    takes_upper = has_upper & (~has_lower | (draws.uniform() < upper_share))
    chosen = (draws.uniform() < p) & (is_labelled.sum(axis=1) >= min_joints)
    rows = np.flatnonzero(chosen & (has_upper | has_lower))

    is_framed = is_labelled & np.where(takes_upper[:, None], is_upper, is_lower)
    xy = np.where(is_framed[rows, :, None], points[rows, :, :2], np.nan)
    extent = np.nanmax(xy, axis=1) - np.nanmin(xy, axis=1)
    has_size = extent.any(axis=1)
    return rows[has_size], np.nanmean(xy[has_size], axis=1), extent[has_size]


def box_changes(
    draws: Draws,
    shift: float,
    shift_p: float,
    scale: Sequence[float],
    degrees: float,
    degrees_p: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns (n, 2) shifts as shares of a box's sides, (n, 1) factors on them, and turns."""
    from scipy.special import ndtr, ndtri

    normal = ndtri(draws.branch(4).uniform(ndtr(-1), ndtr(1)))
    is_shifted, is_turned = draws.uniform() < shift_p, draws.uniform() < degrees_p
    factor = np.interp(normal[:, 2:3], (-1, 1), scale)
    return is_shifted[:, None] * normal[:, :2] * shift, factor, is_turned * normal[:, 3] * degrees
