"""The transforms of top-down models, which see one warped crop per object.

Their order is Xy2Xyz, Box2CS, Scale, Rotate, Flip, Affine, InstanceOperate, BGR_Normalize and
ExtractTargetTensor. All sizes are (width, height).
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from dali_pipes.target_plan import Heatmaps
from pet_loader._base.checks import boolean, checked, number, positive
from pet_loader._base.draws import Draws
from pet_loader._plan.recording import Instances
from pet_loader._plan.scene import Scene
from pet_loader.errors import AnnotationError, ConfigError
from pet_loader.structures._heatmaps import check_heatmaps
from pet_loader.transforms._arguments import pixels
from pet_loader.transforms._base import Transform

_BOX_PADDING = 1.25
_ROTATION_PROBABILITY = 0.6


class _InstanceTransform(Transform):
    _for_instances = True

    def _framed(self, scene: Scene) -> tuple[Instances, np.ndarray, np.ndarray]:
        """Returns the plan's objects, with their centres and scales."""
        objects = cast(Instances, scene._shared.instances)
        if objects.center is None or objects.scale is None:
            raise ConfigError(f"{type(self).__name__} must come after Box2CS.")
        return objects, objects.center, objects.scale

    def _region(self, scene: Scene) -> tuple[Instances, np.ndarray, np.ndarray]:
        """Returns the same for a step that changes them, while they still decide the crop."""
        if cast(Instances, scene._shared.instances).matrix is not None:
            raise ConfigError(f"{type(self).__name__} must come before Affine.")
        return self._framed(scene)


def _size(size: Sequence[int]) -> tuple[int, int]:
    if len(size) != 2 or min(size) < 1:
        raise ConfigError(f"Expected a positive (width, height), got {size}.")
    width, height = pixels("size", size)
    return width, height


class Xy2Xyz(_InstanceTransform):
    """Pet's step that makes `joints` and `joints_vis`. Here every instance starts with them."""

    def plan(self, scene: Scene, draws: Draws) -> None:
        pass


class Box2CS(_InstanceTransform):
    """Sets `center`, and `scale`: the box grown to `aspect_ratio`, times 1.25, over `pixel_std`."""

    def __init__(self, aspect_ratio: float, pixel_std: float = 200):
        self.aspect_ratio = checked("aspect_ratio", aspect_ratio, positive)
        self.pixel_std = checked("pixel_std", pixel_std, positive)

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        objects = cast(Instances, scene._shared.instances)
        corner, sides = np.hsplit(objects.boxes_xywh.astype(np.float64), 2)
        width = np.maximum(sides[:, :1], sides[:, 1:] * self.aspect_ratio)
        objects.center = corner + sides / 2
        objects.scale = width / [1, self.aspect_ratio] * _BOX_PADDING / self.pixel_std
        objects.extent = sides * _BOX_PADDING
        objects.rotation = np.zeros(len(scene))
        objects.pixel_std = self.pixel_std


class Scale(_InstanceTransform):
    """Multiplies `scale` by a normal draw about 1, clipped to within `scale_factor` of it."""

    def __init__(self, scale_factor: float):
        if not 0 <= scale_factor < 1:
            raise ConfigError(f"scale_factor takes a number from 0 to under 1, got {scale_factor}.")
        self.scale_factor = scale_factor

    def plan(self, scene: Scene, draws: Draws) -> None:
        scale = self._region(scene)[2]
        scale[scene._rows] *= (1 + self.scale_factor * np.clip(draws.normal(), -1, 1))[:, None]


class Rotate(_InstanceTransform):
    """Sets `rotation` in 60% of samples to `rotation_factor` times a normal draw clipped at 2."""

    def __init__(self, rotation_factor: float):
        self.rotation_factor = checked("rotation_factor", rotation_factor, number(0))

    def plan(self, scene: Scene, draws: Draws) -> None:
        angles = self.rotation_factor * np.clip(draws.normal(), -2, 2)
        is_turned = draws.uniform() < _ROTATION_PROBABILITY
        self._region(scene)[0].rotation[scene._rows] = np.where(is_turned, angles, 0)


class Flip(_InstanceTransform):
    """If `flip` is true, mirrors half of the source images, with `center` and the joints."""

    def __init__(self, flip: bool = True):
        self.flip = checked("flip", flip or False, boolean)

    def plan(self, scene: Scene, draws: Draws) -> None:
        if self.flip:
            self._mirror(scene, draws.uniform() < 0.5)

    def _mirror(self, scene: Scene, rows: np.ndarray) -> None:
        center, mirrored = self._framed(scene)[1], scene.where(rows)
        center[mirrored._rows, 0] = mirrored.size_wh[:, 0] - center[mirrored._rows, 0] - 1
        mirrored._mirror(0, to_remove=1)


class Affine(_InstanceTransform):
    """Warps the region given by `center`, `scale` and `rotation` onto a crop of `train_size`.

    With `udp` (unbiased data processing) the region's corners fall on the corner pixels' centres.
    """

    def __init__(self, train_size: Sequence[int], *, udp: bool = False):
        self.train_size = _size(train_size)
        self.udp = checked("udp", udp, boolean)

    def plan(self, scene: Scene, draws: Draws) -> None:
        objects, center, scale = self._framed(scene)
        scene._require_all_rows()
        has_size = scale[:, 0] > 0
        if not has_size.all():
            row = has_size.argmin()
            raise AnnotationError(
                f"The box {objects.boxes_xywh[row].tolist()} in image {objects.image_ids[row]!r} "
                "has zero size, so it cannot be cropped.",
                kind="empty-box",
                record=f"image {objects.image_ids[row]!r}",
            )
        zoom = self._zoom(scale, objects.pixel_std)
        angle = np.radians(objects.rotation)
        cos, sin = np.cos(angle), np.sin(angle)
        linear = zoom[:, :, None] * np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
        shift = self._middle()[:, None] - linear @ center[:, :, None]
        objects.matrix = np.concatenate([linear, shift], axis=2)
        scene._frame(objects.matrix, self.train_size)

    def _middle(self) -> np.ndarray:
        """Returns where the region's centre lies in the crop."""
        return (np.array(self.train_size) - self.udp) / 2

    def _zoom(self, scale: np.ndarray, pixel_std: float) -> np.ndarray:
        """Returns the (n, 2) pixels of the crop to one of the source, along each axis."""
        if self.udp:
            return 2 * self._middle() / (scale * pixel_std)
        return np.tile(self.train_size[0] / (scale[:, :1] * pixel_std), 2)


class InstanceOperate(_InstanceTransform):
    """Draws a Gaussian heatmap, with its weight, for each joint in the crop.

    Args:
        target_type: "gaussian".
        sigma: Standard deviation, in heatmap cells.
        heatmap_size: The size of a map.
        train_size: The size of the crop.
    """

    def __init__(
        self, target_type: str, sigma: float, heatmap_size: Sequence[int], train_size: Sequence[int]
    ):
        self.target_type = target_type
        self.sigma = sigma
        checked("sigma", sigma, positive)
        self.heatmap_size = _size(heatmap_size)
        self.train_size = _size(train_size)
        check_heatmaps(target_type, sigma, self.heatmap_size, self.train_size)

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._fix_geometry()
        maps = Heatmaps(size_wh=self.heatmap_size, image_wh=self.train_size, sigma=self.sigma)
        cast(Instances, scene._shared.instances).joint_labels = maps


class ExtractTargetTensor(_InstanceTransform):
    """Reduces the instance to an `ImageContainer` of plain tensors.

    They are `label`, `image_id`, `center`, `scale`, `score` and the original xywh `bbox`, and
    after `InstanceOperate` the (K, h, w) `keypoints` and the (K, 1) `keypoints_weight`. As
    annotated, it also has the (K, 3) `joints` in the crop, `mask` (float32), `parsing` and
    `uv_mask` (int64) in the crop's size, and `uv`: (5, 196) rows of x and y in the crop, I, U and
    V, padded with 0.
    """

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        self._framed(scene)[0].extracted = True
