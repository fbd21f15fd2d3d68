"""Holds a transform's arguments to the checks that the same values get in a config."""

import warnings
from typing import Any

import numpy as np

from pet_loader._base.checks import checked, many, number
from pet_loader.errors import DataWarning

SHARE = number(0, 1)


def pixels(name: str, sizes: Any) -> list[int]:
    """Returns one or more lengths as a flat list of whole numbers. Cutting a fraction warns."""
    given = checked(name, np.ravel(sizes), many(number(), empty=True))
    whole = [int(size) for size in given]
    if whole != given:
        message = f"{name} counts whole pixels, so {given} is cut to {whole}."
        warnings.warn(DataWarning(message, kind="config", record=name), stacklevel=3)
    return whole
