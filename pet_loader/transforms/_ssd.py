"""SSD's transforms, but for its crop. Called directly, they work on (H, W, 3) BGR arrays.

Their order is SSD_Init, SSD_CROP_EXPAND, SSD_Distort, SSD_Mirror, SSD_Resize, SSD_Normalize and
SSD_ToTensor.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dali_pipes.program import TensorFormat
from dali_pipes.steps import SSD_DISTORT, Filter
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.structures._base import partners_of
from pet_loader.transforms._arguments import pixels
from pet_loader.transforms._base import Transform
from pet_loader.transforms._tensor import Normalize


class _SSDTransform(Transform):
    _for_instances = False
    _takes_bgr: ClassVar[bool | None] = True
    _refuses: ClassVar[Sequence[str]] = ("mask", "keypoints", "parsing", "semseg", "uv")


class SSD_Init(_SSDTransform):
    """Turns an RGB image into a BGR array."""

    _takes_bgr = False

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        scene._shared.as_bgr_array = True


class SSD_Distort(_SSDTransform):
    """Changes brightness, contrast, hue and saturation, each in half of the samples."""

    _refuses = ()

    def plan(self, scene: Scene, draws: Draws) -> None:
        def perhaps(values: np.ndarray, neutral: int) -> np.ndarray:
            return np.where(draws.uniform() < 0.5, values, neutral)

        self._distort(
            scene,
            brightness=perhaps(draws.uniform(-32, 32), 0),
            contrast=perhaps(draws.uniform(0.5, 1.5), 1),
            hue=perhaps(draws.integers(-18, 18), 0),
            saturation=perhaps(draws.uniform(0.5, 1.5), 1),
        )

    def _distort(
        self,
        scene: Scene,
        *,
        brightness: np.ndarray,
        contrast: np.ndarray,
        hue: np.ndarray,
        saturation: np.ndarray,
    ) -> None:
        values = np.column_stack([brightness, contrast, hue, saturation]).reshape(-1, 2, 2)
        scene._recolour(SSD_DISTORT, np.tile(SSD_DISTORT, (len(scene), 1)), values)


class SSD_Mirror(_SSDTransform):
    """Mirrors half of the samples, and there exchanges the pairs of labels in `left_right`."""

    def __init__(self, left_right: Sequence[Sequence[int]] = ()):
        self.left_right = [tuple(pair) for pair in left_right]
        partners_of(self.left_right, int(np.max(self.left_right, initial=0)) + 1)

    def plan(self, scene: Scene, draws: Draws) -> None:
        self._mirror(scene, draws.uniform() < 0.5)

    def _mirror(self, scene: Scene, rows: np.ndarray) -> None:
        mirrored = scene.where(rows)
        mirrored._mirror(0, to_remove=0)
        if self.left_right:
            before = after = mirrored.labels
            for left, right in self.left_right:
                after = np.where(np.isin(before, [left, right]), left + right - before, after)
            mirrored._relabel(after)


class SSD_Resize(_SSDTransform):
    """Resizes to `img_size`, (width, height), as OpenCV does. Boxes end up in 0..1.

    Training picks among the linear, cubic, area, nearest and Lanczos filters; testing is linear.
    """

    def __init__(self, img_size: int | Sequence[int], is_train: bool = True):
        self.img_size = tuple(pixels("img_size", np.broadcast_to(img_size, 2)))
        self.is_train = is_train
        if min(self.img_size) < 1:
            raise ConfigError(f"Expected a positive (width, height), got {img_size}.")

    def plan(self, scene: Scene, draws: Draws) -> None:
        self._resize(scene, draws.choice(list(Filter) if self.is_train else [Filter.LINEAR]))

    def _resize(self, scene: Scene, filters: np.ndarray) -> None:
        scene._resize(np.tile(self.img_size, (len(scene), 1)), opencv_filters=filters, to_unit=True)


class SSD_Normalize(Normalize):
    """Gives a float32 BGR array `(x - mean) / std`, for levels in 0..255."""

    _takes_bgr = True

    def __init__(self, mean: Sequence[float], std: Sequence[float] = (1, 1, 1)):
        super().__init__(mean, std, "bgr255")

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        if scene._shared.format is None:
            scene._shared.format, scene._shared.as_bgr_array = TensorFormat(), True
        super().plan(scene, draws)


class SSD_ToTensor(_SSDTransform):
    """Gives a (3, H, W) float32 tensor, without scaling."""

    _refuses = ()

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        shared = scene._shared
        shared.format, shared.as_bgr_array = shared.format or TensorFormat(), False
