"""The arguments of the colour steps."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.feed._window import Columns
from dali_pipes.steps import GREY_RGB, Colour, Recolour


def jitter_slots(enabled: Sequence[Colour]) -> list[str]:
    """Returns a fixed sequence of slots in which every order of the enabled steps fits.

    Brightness and saturation are one matrix each. Hue is the costly step, so it comes once.
    """
    matrices = ["matrix"] * len({Colour.BRIGHTNESS, Colour.SATURATION} & set(enabled))
    side = [*matrices, "contrast", *matrices] if Colour.CONTRAST in enabled else matrices
    return [*side, "hue", *side] if Colour.HUE in enabled else side


def jitter_columns(step: Recolour, *, bgr: bool) -> Columns:
    """Returns each slot's matrix or factors."""
    grey = GREY_RGB[::-1] if bgr else GREY_RGB
    rows = np.arange(len(step.codes))
    pending = np.pad(step.codes, ((0, 0), (0, 1)), constant_values=Colour.NONE)
    factors = np.zeros((len(rows), Colour.HUE + 1))
    factors[rows[:, None], step.codes] = step.values[..., 0]
    done = np.zeros_like(rows)
    result: Columns = {}
    for position, slot in enumerate(jitter_slots(step.uses)):
        # Each row's next step takes the first slot of its kind. Other rows get an identity there.
        colour = pending[rows, done]
        if slot == "matrix":
            taken = (colour == Colour.BRIGHTNESS) | (colour == Colour.SATURATION)
        else:
            taken = colour == Colour[slot.upper()]
        done += taken
        factor = np.where(taken, factors[rows, colour], 1).astype(np.float32)[:, None, None]
        if slot == "matrix":
            blend = (colour == Colour.SATURATION)[:, None, None] * (1 - factor) * grey
            result[f"matrix{position}"] = factor * np.eye(3, dtype=np.float32) + blend
        elif slot == "contrast":
            result[f"contrast{position}"] = factor
            result[f"pivot{position}"] = (1 - factor) * grey
        else:
            result["peaks"] = _peaks(factors[:, Colour.HUE], bgr=bgr)
    return result


def distort_columns(step: Recolour, *, bgr: bool) -> Columns:
    """Returns the matrices and factors of SSD's steps."""
    identity = np.eye(3, dtype=np.float32)
    brightness, contrast, hue, saturation = step.values[..., :2].reshape(-1, 4).T
    return {
        "brightness": np.repeat(np.floor(brightness)[:, None], 3, axis=1).astype(np.float32),
        "contrast": contrast[:, None, None].astype(np.float32) * identity,
        "peaks": _peaks(hue / 180, bgr=bgr),
        "saturation": saturation[:, None, None, None].astype(np.float32),
    }


def _peaks(turns: np.ndarray, *, bgr: bool) -> np.ndarray:
    """Returns each channel's own hue in sixths of a turn, moved against the shift."""
    shift = turns[:, None, None, None] * (-6 if bgr else 6)  # BGR mirrors the hue circle
    return ((np.array([0, 2, 4]) - shift + 3) % 6 - 3).astype(np.float32)
