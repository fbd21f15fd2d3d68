"""Random erasing."""

from collections.abc import Sequence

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
        aspects = self.min_aspect, 1 / self.min_aspect
        erase(scene, draws, self.probability, (self.min_area, self.max_area), aspects, self.mode)


def erase(
    scene: Scene,
    draws: Draws,
    probability: float,
    areas: Sequence[float],
    aspects: Sequence[float],
    mode: str,
    values: Sequence[float] = (0, 0, 0),
) -> None:
    """Draws a rectangle for some rows, and fills it with `values` plus the noise of a mode."""
    image, tries = scene.size_wh, draws.branch(_TRIES)
    area = image.prod(axis=1)[:, None] * tries.uniform(*areas)
    aspect = np.exp(tries.uniform(*np.log(aspects)))
    sides = np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=2))).astype(np.int64)
    fits = (sides < image[:, None]).all(axis=2)
    chosen = fits.any(axis=1) & (draws.uniform() < probability)
    size = sides[np.arange(len(scene)), fits.argmax(axis=1)] * chosen[:, None]
    corner = [draws.integers(0, (image - size)[:, i]) for i in (0, 1)]
    noise = np.full(len(scene), MODES.index(mode)), draws.integers(0, NOISE_LENGTH - 1)
    table = np.column_stack([*corner, size, *noise, np.tile([*values, 1, 1, 1], (len(scene), 1))])
    untouched = np.zeros((len(scene._recording), table.shape[1]), np.float32)
    scene._shared.erased = scene._among(untouched, table)
