"""From 8-bit pixels to normalised tensors."""

import warnings
from collections.abc import Sequence

import numpy as np

from dali_pipes.program import TensorFormat
from pet_loader._base.checks import checked, many, number, positive
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError, DataWarning
from pet_loader.transforms._base import Transform

_MODES = "rgb", "bgr", "rgb255", "bgr255"


def check_mode(mode: str) -> str:
    """Returns a valid pixel format."""
    if mode not in _MODES:
        raise ConfigError(f"mode takes one of {_MODES}, got {mode!r}.")
    return mode


def rgb_levels(colour: Sequence[float], mode: str) -> tuple[int, ...]:
    """Returns a colour that is given in a pixel format, as rounded RGB levels."""
    levels = np.clip(np.rint(np.array(colour) * (1 if mode.endswith("255") else 255)), 0, 255)
    return tuple(levels.astype(int).tolist()[:: -1 if mode.startswith("bgr") else 1])


def _warn_of_range(mean: Sequence[float], mode: str) -> None:
    largest, wide = max(mean), mode.endswith("255")
    if largest > 0 and wide == (largest <= 1):
        message = (
            f"The mean (DATA.PIXEL_MEAN) is {list(mean)}, but the mode (DATA.FORMAT.IMAGE) is "
            f"{mode}, which has pixels in 0..{255 if wide else 1}."
        )
        warnings.warn(DataWarning(message, kind="config", record="DATA.PIXEL_MEAN"), stacklevel=3)


def _make_tensor(scene: Scene) -> None:
    scene._require_all_rows()
    if scene._shared.format is not None:
        raise ConfigError("The image is a tensor already: use ToTensor or BGR_Normalize only once.")
    scene._shared.format, scene._shared.as_bgr_array = TensorFormat(), False


class ToTensor(Transform):
    """Gives a (3, H, W) float32 tensor in BGR order, 0..255."""

    def plan(self, scene: Scene, draws: Draws) -> None:
        _make_tensor(scene)


class Normalize(Transform):
    """Converts `ToTensor`'s result to `mode`, then computes `(x - mean) / std`.

    Args:
        mean: Three values, in the order and range of `mode`.
        std: Likewise.
        mode: "rgb" or "bgr" for 0..1; "rgb255" or "bgr255" for 0..255.
        to_bgr255: The older spelling: true means "bgr255", and false "rgb".
    """

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        mode: str = "bgr255",
        *,
        to_bgr255: bool | None = None,
    ):
        self.mean = tuple(checked("mean", [*map(float, mean)], many(number(), 3)))
        self.std = tuple(checked("std", [*map(float, std)], many(positive, 3)))
        self.mode = check_mode(mode if to_bgr255 is None else "bgr255" if to_bgr255 else "rgb")
        _warn_of_range(self.mean, self.mode)

    def plan(self, scene: Scene, draws: Draws) -> None:
        scene._require_all_rows()
        shared = scene._shared
        if shared.format is None:
            raise ConfigError("Normalize works on a tensor, so it must come after ToTensor.")
        if shared.erased is not None:
            raise ConfigError("Normalize must come before RandomErasing.")
        reverses = self.mode.startswith("rgb")
        mean, std = np.array([shared.format.mean, shared.format.std])[:, :: -1 if reverses else 1]
        unit = std * (1 if self.mode.endswith("255") else 255)
        shared.format = TensorFormat(
            bgr=shared.format.bgr != reverses,
            mean=tuple((mean + unit * self.mean).tolist()),
            std=tuple((unit * self.std).tolist()),
        )


class BGR_Normalize(Normalize):
    """Makes a crop a (3, H, W) float32 tensor in 0..1, then computes `(x - mean) / std`.

    Args:
        mean: Three values, in the output's order and range.
        std: Likewise.
        to_rgb: Whether the output is RGB, not BGR.
        mode: Any of `Normalize`'s modes, in place of `to_rgb`.
    """

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        to_rgb: bool = False,
        *,
        mode: str | None = None,
    ):
        super().__init__(mean, std, mode or ("rgb" if to_rgb else "bgr"))

    def plan(self, scene: Scene, draws: Draws) -> None:
        _make_tensor(scene)
        super().plan(scene, draws)
