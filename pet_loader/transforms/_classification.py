"""The crops of classification, as torchvision defines them."""

from collections.abc import Sequence

import numpy as np

from pet_loader._base.checks import checked, many, positive
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import height_and_width
from pet_loader.transforms._base import Transform

_TRIES = 10
_PER_OBJECT = "bbox", "mask", "keypoints", "parsing", "uv"


class RandomResizedCrop(Transform):
    """Cuts a window of random area and shape, and resizes it. Only that window is decoded.

    Args:
        size: The output's side, or (height, width).
        scale: The range of the window's share of the area.
        ratio: The range of its width / height.
        interpolation: Pillow's "bilinear", "bicubic", "nearest" or "lanczos".
    """

    _for_instances = False
    _refuses = _PER_OBJECT

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ):
        self.size = height_and_width(size)
        self.scale = tuple(checked("scale", scale, many(positive, 2)))
        self.ratio = tuple(checked("ratio", ratio, many(positive, 2)))
        self.interpolation = getattr(interpolation, "value", interpolation)
        if self.interpolation not in FILTERS:
            raise ConfigError(f"interpolation takes one of {list(FILTERS)}, got {interpolation!r}.")
        for limits in self.scale, self.ratio:
            if limits[0] > limits[1]:
                raise ConfigError(f"scale and ratio take a positive (low, high), got {limits}.")

    def plan(self, scene: Scene, draws: Draws) -> None:
        self._cut(scene, *random_window(scene.size_wh, draws, self.scale, self.ratio))

    def _cut(self, scene: Scene, origin_xy: np.ndarray, size_wh: np.ndarray) -> None:
        scene._crop(origin_xy, size_wh, None)
        scene.resize(self.size[::-1], self.interpolation)


class CenterCrop(Transform):
    """Cuts the centre, of one side or (height, width). A smaller image is padded with black."""

    _for_instances = False
    _refuses = _PER_OBJECT

    def __init__(self, crop_sizes: int | Sequence[int]):
        self.crop_sizes = height_and_width(crop_sizes)

    def plan(self, scene: Scene, draws: Draws) -> None:
        crop_centre(scene, self.crop_sizes, (0, 0, 0))


def random_window(
    image_wh: np.ndarray, draws: Draws, scale: Sequence[float], ratios: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the corner and the size of each row's window, for a `RandomResizedCrop`."""
    tries = draws.branch(_TRIES)
    area = image_wh.prod(axis=1)[:, None] * tries.uniform(*scale)
    ratio = np.exp(tries.uniform(*np.log(ratios)))
    sides = np.rint(np.sqrt(np.stack([area * ratio, area / ratio], axis=2))).astype(np.int64)
    fits = ((sides > 0) & (sides <= image_wh[:, None])).all(axis=2)
    size = sides[np.arange(len(image_wh)), fits.argmax(axis=1)]
    # If none fits, take the largest central window of an allowed shape.
    widest = np.rint(image_wh[:, ::-1] * [ratios[1], 1 / ratios[0]]).astype(np.int64)
    found = fits.any(axis=1)[:, None]
    size = np.where(found, size, np.clip(widest, 1, image_wh))
    corner = np.stack([draws.integers(0, (image_wh - size)[:, i]) for i in (0, 1)], axis=1)
    return np.where(found, corner, (image_wh - size) // 2), size


def crop_centre(scene: Scene, size_hw: Sequence[int], fill_rgb: tuple[int, ...]) -> None:
    """Cuts the centre out of each row, with torchvision's rounding."""
    size = np.tile(size_hw[::-1], (len(scene), 1))
    spare = scene.size_wh - size
    origin = np.where(spare < 0, -(-spare // 2), np.rint(spare / 2)).astype(np.int64)
    scene._crop(origin, size, fill_rgb)
