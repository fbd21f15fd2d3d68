"""Random mirrors."""

from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._base import Transform

_METHODS = "horizontal", "vertical"


class RandomFlip(Transform):
    """Mirrors image and target with probability `prob`; `method` is "horizontal" or "vertical"."""

    _for_instances = False

    def __init__(self, method: str = "horizontal", prob: float = 0.5):
        if method not in _METHODS:
            raise ConfigError(f"method takes one of {_METHODS}, got {method!r}.")
        if not 0 <= prob <= 1:
            raise ConfigError(f"prob takes a number from 0 to 1, got {prob!r}.")
        self.method = method
        self.prob = prob

    def plan(self, scene: Scene, draws: Draws) -> None:
        if self.prob:
            scene.where(draws.uniform() < self.prob).mirror(vertically=self.method == "vertical")


class RandomHorizontalFlip(RandomFlip):
    """Mirrors left to right with probability `prob`."""

    def __init__(self, prob: float = 0.5):
        super().__init__("horizontal", prob)


class RandomVerticalFlip(RandomFlip):
    """Mirrors top to bottom with probability `prob`. Keypoints do not allow it."""

    def __init__(self, prob: float = 0.5):
        super().__init__("vertical", prob)
