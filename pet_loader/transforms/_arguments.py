"""Holds a transform's arguments to the checks that the same values get in a config."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from pet_loader._base.checks import checked, many, number
from pet_loader.errors import ConfigError, DataWarning

T = TypeVar("T")

SHARE = number(0, 1)


def pixels(name: str, sizes: Any) -> list[int]:
    """Returns one or more lengths as a flat list of whole numbers. Cutting a fraction warns."""
    given = checked(name, np.ravel(sizes), many(number(), empty=True))
    whole = [int(size) for size in given]
    if whole != given:
        message = f"{name} counts whole pixels, so {given} is cut to {whole}."
        warnings.warn(DataWarning(message, kind="config", record=name), stacklevel=3)
    return whole


def height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    """Returns the two sides of a size, for which one may stand."""
    sides = pixels("size", size)
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise ConfigError(f"Expected a positive size or (height, width), got {size}.")
    return sides[0], sides[-1]


class Setting(Generic[T]):
    """A transform's attribute that is checked whenever it is set, as a schedule may do.

    `clean` takes the name for its errors and the value, and returns what is stored.
    """

    def __init__(self, clean: Callable[[str, Any], T]):
        self._clean = clean

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, step: object, owner: type | None = None) -> T:
        return self if step is None else vars(step)[self._name]  # type: ignore[return-value]

    def __set__(self, step: object, value: object) -> None:
        vars(step)[self._name] = self._clean(f"{type(step).__name__}'s {self._name}", value)


def setting(check: Callable[[Any], T]) -> Setting[T]:
    """Returns a setting that has a config's check."""
    return Setting(lambda name, value: checked(name, value, check))


def size_setting() -> Setting[tuple[int, int]]:
    """Returns a setting of one side, or (height, width)."""
    return Setting(lambda _, size: height_and_width(size))


def limits(least: float = -math.inf, most: float = math.inf) -> Setting[tuple[float, float]]:
    """Returns a setting of a low and a high number."""

    def clean(name: str, value: object) -> tuple[float, float]:
        low, high = checked(name, value, many(number(least, most), 2))
        if low > high:
            raise ConfigError(f"{name} takes a low number and then a high one, got {value!r}.")
        return low, high

    return Setting(clean)


def share(name: str, value: object) -> float:
    """Returns a probability."""
    return checked(name, value, SHARE)
