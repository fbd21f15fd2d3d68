"""The changes that RandAugment and its kin choose among, and how a magnitude sets each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dali_pipes.steps import Colour, Filter, Touch
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._affine import matrices_of

_MOVES = "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"
_COLOURS = {
    "Brightness": Colour.BRIGHTNESS,
    "Color": Colour.SATURATION,
    "Contrast": Colour.CONTRAST,
    "Solarize": Colour.SOLARIZE,
    "SolarizeAdd": Colour.SOLARIZE_ADD,
    "Posterize": Colour.POSTERIZE,
    "AutoContrast": Colour.AUTOCONTRAST,
    "Equalize": Colour.EQUALIZE,
}


class Op(NamedTuple):
    """A change, and its amount from a magnitude about 0..1, a sign, and the side along its axis."""

    change: str
    amount: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray | float] = lambda *_: 0


_PLAIN = {
    "AutoContrast": Op("AutoContrast"),
    "Equalize": Op("Equalize"),
    "Invert": Op("Solarize"),  # from 0 up
}
_ENHANCED = "Color", "Contrast", "Brightness", "Sharpness"


def timm_ops(translate_share: float = 0.45, translate_pixels: float = 250) -> dict[str, Op]:
    """Returns timm's ops by their names."""
    rising = {
        f"{name}Increasing": Op(name, lambda m, sign, _: np.maximum(1 + 0.9 * m * sign, 0.1))
        for name in _ENHANCED
    }
    ops = _PLAIN | rising | {n: Op(n, lambda m, *_: 1.8 * m + 0.1) for n in _ENHANCED}
    for axis in "XY":
        shift = f"Translate{axis}"
        ops[f"Shear{axis}"] = Op(f"Shear{axis}", lambda m, sign, _: 0.3 * m * sign)
        ops[shift] = Op(shift, lambda m, sign, _: -translate_pixels * m * sign)
        ops[f"{shift}Rel"] = Op(shift, lambda m, sign, side: -translate_share * m * sign * side)
    return ops | {
        "Rotate": Op("Rotate", lambda m, sign, _: 30 * m * sign),
        "Posterize": Op("Posterize", lambda m, *_: np.minimum(4 * m // 1, 8)),
        "PosterizeIncreasing": Op("Posterize", lambda m, *_: np.maximum(4 - 4 * m // 1, 0)),
        "PosterizeOriginal": Op("Posterize", lambda m, *_: np.minimum(4 + 4 * m // 1, 8)),
        "Solarize": Op("Solarize", lambda m, *_: 256 * m // 1),
        "SolarizeIncreasing": Op("Solarize", lambda m, *_: 256 - 256 * m // 1),
        "SolarizeAdd": Op("SolarizeAdd", lambda m, *_: np.minimum(110 * m // 1, 128)),
    }


def torchvision_ops(*, wide: bool) -> dict[str, Op]:
    """Returns torchvision's ops by their names: those of TrivialAugmentWide, or the others'."""
    shear, degrees, gain, lost_bits = (0.99, 135, 0.99, 6) if wide else (0.3, 30, 0.9, 4)

    def shifted(m: np.ndarray, sign: np.ndarray, side: np.ndarray) -> np.ndarray:
        return np.trunc(m * sign * (32 if wide else 150 / 331 * side))

    ops = _PLAIN | {name: Op(name, lambda m, sign, _: 1 + gain * m * sign) for name in _ENHANCED}
    for axis in "XY":
        ops[f"Shear{axis}"] = Op(f"Shear{axis}", lambda m, sign, _: shear * m * sign)
        ops[f"Translate{axis}"] = Op(f"Translate{axis}", shifted)
    return ops | {
        "Identity": Op("Identity"),
        "Rotate": Op("Rotate", lambda m, sign, _: degrees * m * sign),
        "Posterize": Op("Posterize", lambda m, *_: np.rint(8 - lost_bits * m)),
        "Solarize": Op("Solarize", lambda m, *_: (255 * (1 - m)).round(4)),
    }


class Canvas(NamedTuple):
    """How the geometric changes sample: with one of `filters`, and a fill outside the picture."""

    filters: Sequence[Filter]
    fill: tuple[int, ...]


def apply_ops(
    scene: Scene,
    draws: Draws,
    ops: Sequence[Op],
    picked: np.ndarray,
    magnitudes: np.ndarray,
    canvas: Canvas,
) -> None:
    """Gives each row the op that it has `picked`, or for -1 none, with a random sign."""
    signs, amounts = draws.choice([-1, 1]), np.zeros(len(scene))
    changes = np.array([op.change for op in ops] + ["Identity"])[picked]
    sides = np.where(changes == "TranslateY", *scene.size_wh.T[::-1])
    for number in set(picked.tolist()) - {-1}:
        rows = picked == number
        amounts[rows] = ops[number].amount(magnitudes[rows], signs[rows], sides[rows])

    filters, moves = draws.choice(canvas.filters), np.isin(changes, _MOVES)
    for kind in canvas.filters:
        rows = moves & (filters == kind)
        moved = scene.where(rows)
        matrices = _matrices(changes[rows], amounts[rows], moved.size_wh)
        moved._warp(matrices, moved.size_wh, canvas.fill, kind=kind)
    codes = np.array([_COLOURS.get(change, Colour.NONE) for change in changes.tolist()], np.int64)
    scene._recolour(tuple(_COLOURS.values()), codes[:, None], amounts[:, None, None])
    rows = changes == "Sharpness"
    scene.where(rows)._retouch(Touch.SHARPNESS, amounts[rows])


def _matrices(changes: np.ndarray, amounts: np.ndarray, size_wh: np.ndarray) -> np.ndarray:
    """Returns shears about the top left corner, shifts, and left turns about the centre."""
    shear_x, shear_y, shift_x, shift_y, degrees = ((changes == name) * amounts for name in _MOVES)
    cos, sin, one = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.ones(len(amounts))
    turn, centre = matrices_of(cos, sin, -sin, cos), size_wh[:, :, None] / 2
    shift = (centre - turn @ centre)[:, :, 0] + np.column_stack([shift_x, shift_y])
    return np.dstack([turn @ matrices_of(one, -shear_x, -shear_y, one), shift])
