"""Random erasing."""

import math

import numpy as np

from dali_pipes.kernels.erase import MODES, NOISE_LENGTH
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._base import Transform

_TRIES = 10


class RandomErasing(Transform):
    """Overwrites a rectangle of the normalised image, as timm does. The target is untouched.

    Args:
        probability: The share of images that get one.
        min_area: Its least share of the image.
        max_area: Its largest share.
        min_aspect: Its height / width lies between this and its inverse.
        mode: A standard normal draw per value ("pixel") or per channel ("rand"), or 0 ("const").
    """

    def __init__(
        self,
        probability: float = 0.5,
        min_area: float = 0.02,
        max_area: float = 1 / 3,
        min_aspect: float = 0.3,
        mode: str = "pixel",
    ):
        self.probability = probability
        self.min_area, self.max_area = min_area, max_area
        self.min_aspect = min_aspect
        self.mode = mode
        if mode not in MODES:
            raise ConfigError(f"mode takes one of {MODES}, got {mode!r}.")
        if not (0 <= probability <= 1 and 0 <= min_area <= max_area and min_aspect > 0):
            raise ConfigError(f"A probability, area or aspect is out of range in {self!r}.")

    def plan(self, scene: Scene, draws: Draws) -> None:
        if scene._shared.format is None or scene._shared.erased is not None:
            raise ConfigError(
                "RandomErasing must come after ToTensor and Normalize, and only once."
            )
        image, tries, bound = scene.size_wh, draws.branch(_TRIES), math.log(self.min_aspect)
        area = image.prod(axis=1)[:, None] * tries.uniform(self.min_area, self.max_area)
        aspect = np.exp(tries.uniform(bound, -bound))
        sides = np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=2))).astype(np.int64)
        fits = (sides < image[:, None]).all(axis=2)
        chosen = fits.any(axis=1) & (draws.uniform() < self.probability)
        size = sides[np.arange(len(scene)), fits.argmax(axis=1)] * chosen[:, None]
        corner = [draws.integers(0, (image - size)[:, i]) for i in (0, 1)]
        noise = np.full(len(scene), MODES.index(self.mode)), draws.integers(0, NOISE_LENGTH - 1)
        untouched = np.zeros((len(scene._recording), 6), np.int32)
        scene._shared.erased = scene._among(untouched, np.column_stack([*corner, size, *noise]))
