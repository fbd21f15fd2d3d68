"""The arguments of the colour steps."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.feed._window import Columns
from dali_pipes.program import GREY_RGB, Color, Distort, Jitter


def jitter_slots(enabled: Sequence[Color]) -> list[str]:
    """Returns a fixed sequence of slots in which every order of the enabled steps fits.

    Brightness and saturation are one matrix each. Hue is the costly step, so it comes once.
    """
    matrices = ["matrix"] * len({Color.BRIGHTNESS, Color.SATURATION} & set(enabled))
    side = [*matrices, "contrast", *matrices] if Color.CONTRAST in enabled else matrices
    return [*side, "hue", *side] if Color.HUE in enabled else side


def jitter_columns(step: Jitter, *, bgr: bool) -> Columns:
    """Returns each slot's matrix or factors."""
    grey = GREY_RGB[::-1] if bgr else GREY_RGB
    rows = np.arange(len(step.order))
    pending = np.pad(step.order, ((0, 0), (0, 1)), constant_values=-1)
    done = np.zeros_like(rows)
    result: Columns = {}
    for position, slot in enumerate(jitter_slots(step.enabled)):
        # Each row's next step takes the first slot of its kind. Other rows get an identity there.
        color = pending[rows, done]
        if slot == "matrix":
            taken = (color == Color.BRIGHTNESS) | (color == Color.SATURATION)
        else:
            taken = color == Color[slot.upper()]
        done += taken
        factor = np.where(taken, step.factors[rows, color], 1).astype(np.float32)[:, None, None]
        if slot == "matrix":
            blend = (color == Color.SATURATION)[:, None, None] * (1 - factor) * grey
            result[f"matrix{position}"] = factor * np.eye(3, dtype=np.float32) + blend
        elif slot == "contrast":
            result[f"contrast{position}"] = factor
            result[f"pivot{position}"] = (1 - factor) * grey
        else:
            result["peaks"] = _peaks(step.factors[:, Color.HUE], bgr=bgr)
    return result


def distort_columns(step: Distort, *, bgr: bool) -> Columns:
    """Returns the matrices and factors of SSD's steps."""
    identity = np.eye(3, dtype=np.float32)
    return {
        "brightness": np.repeat(np.floor(step.brightness)[:, None], 3, axis=1).astype(np.float32),
        "contrast": step.contrast[:, None, None].astype(np.float32) * identity,
        "peaks": _peaks(step.hue / 180, bgr=bgr),
        "saturation": step.saturation[:, None, None, None].astype(np.float32),
    }


def _peaks(turns: np.ndarray, *, bgr: bool) -> np.ndarray:
    """Returns each channel's own hue in sixths of a turn, moved against the shift."""
    shift = turns[:, None, None, None] * (-6 if bgr else 6)  # BGR mirrors the hue circle
    return ((np.array([0, 2, 4]) - shift + 3) % 6 - 3).astype(np.float32)
