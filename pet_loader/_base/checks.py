"""Checks of config values and arguments, which msgspec validates against a type.

A check returns the clean value, or raises `Expected`. `checked` turns that into the user's error:

>>> checked("TRAIN.MOSAIC_PROB", "0.5", number(0, 1))
0.5
"""

import ast
import math
import os
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from pet_loader._base import locations
from pet_loader.errors import ConfigError

T = TypeVar("T")
Check = Callable[[Any], Any]

_LARGEST = sys.float_info.max  # as a bound, it refuses infinity and NaN


class Expected(Exception):
    """Carries a description of the values that a check takes, such as "a number above 0"."""


def checked(name: str, value: object, check: Callable[[Any], T], *, record: str | None = None) -> T:
    """Returns the clean value of a key or argument, or raises an error that names it."""
    try:
        return check(value)
    except Expected as expected:
        message = f"{name} takes {expected}, got {value!r:.200}."
        raise ConfigError(message, record=record or name) from None


def validated(value: object, kind: object, description: str) -> Any:
    """Returns `value` as the type `kind`, or raises `Expected` with the description."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError):  # it cannot encode a lone surrogate
        raise Expected(description) from None


def literal(value: Any) -> Any:
    """Returns what a string such as "(800,)", "1e-4" or "None" spells, or an array's values."""
    if isinstance(value, range):
        return list(value)
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    try:
        return ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def _scalar(value: object) -> object:
    """Returns a `literal`, with other kinds of real number, such as `Fraction`, as a float."""
    value = literal(value)
    if not isinstance(value, Real) or isinstance(value, int):
        return value
    return float(value) if abs(value) <= _LARGEST else math.nan  # type: ignore[operator]


def boolean(value: object) -> bool:
    """Checks a flag, for which 0 and 1 may stand."""
    kind = bool | Annotated[float, Meta(ge=0, le=1, multiple_of=1)]
    return bool(validated(_scalar(value), kind, "true or false"))


def number(least: float = -math.inf, most: float = math.inf) -> Callable[[object], float]:
    """Returns the check of a finite number within inclusive bounds."""
    kind, description = _bounded("a number", least, most)
    return lambda value: validated(_scalar(value), kind, description)


def integer(least: float = -math.inf, most: float = math.inf) -> Callable[[object], int]:
    """Returns the check of a whole number within inclusive bounds. 3.0 counts as 3."""
    kind, description = _bounded("a whole number", least, most, multiple_of=1)

    def check(value: object) -> int:
        value = literal(value)
        as_float = validated(_scalar(value), kind, description)
        return int(value if isinstance(value, Integral) else as_float)  # a seed keeps all digits

    return check


def _bounded(
    noun: str, least: float, most: float, multiple_of: int | None = None
) -> tuple[object, str]:
    """Returns the type of the finite numbers within bounds, and its description."""
    if least > -math.inf:
        noun += f" from {least} to {most}" if most < math.inf else f" of at least {least}"
    bounds = Meta(
        ge=float(max(least, -_LARGEST)), le=float(min(most, _LARGEST)), multiple_of=multiple_of
    )
    return Annotated[float, bounds], noun


def positive(value: object) -> float:
    """Checks a finite number above 0."""
    return validated(_scalar(value), Annotated[float, Meta(gt=0, le=_LARGEST)], "a number above 0")


def optional(check: Callable[[Any], T]) -> Callable[[object], T | None]:
    """Returns a check that also takes None."""
    return lambda value: None if literal(value) is None else check(value)


def choice(*names: str) -> Callable[[object], str]:
    """Returns the check of one of these names."""
    return lambda value: validated(value, Literal[names], "one of " + ", ".join(names))


def text(value: object) -> str:
    """Checks a string."""
    return validated(value, str, "a name")


def path(value: object) -> str:
    """Checks a path, as `locations.named` cleans it. None gives ""."""
    if literal(value) in (None, ""):
        return ""
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    return locations.named(validated(name, Annotated[str, Meta(pattern=r"^[^\0]*$")], "a path"))


def mapping(value: object) -> Mapping[str, Any]:
    """Checks a mapping, and returns it uncopied. None gives an empty one."""
    validated(value, dict | None, "a mapping")
    return value or {}  # type: ignore[return-value]


def many(
    check: Callable[[Any], T], length: int | None = None, *, empty: bool = False
) -> Callable[[object], list[T]]:
    """Returns the check of a list, for which one value may stand."""
    if length is None:
        bounds, description = Meta(min_length=0 if empty else 1), "at least one value"
    else:
        bounds, description = Meta(min_length=length, max_length=length), f"{length} values"

    def check_all(value: object) -> list[T]:
        items = literal(value)
        if not isinstance(items, list | tuple):
            items = [] if items is None else [items]
        return [check(item) for item in validated(items, Annotated[list, bounds], description)]

    return check_all


pair = many(integer(1), 2)


def side_or_size(value: object) -> int | list[int]:
    """Checks one side, or two."""
    sides = many(integer(1))(value)
    return sides[0] if len(sides) == 1 else pair(sides)


def size(value: object) -> list[int]:
    """Checks two sides, for which one may stand."""
    sides = side_or_size(value)
    return [sides] * 2 if isinstance(sides, int) else sides


def pairs(value: object) -> list[list[int]]:
    """Checks a list of sizes, for which one size may stand."""
    value = literal(value)
    is_one_size = isinstance(value, list | tuple) and value and isinstance(value[0], Real)
    return many(pair)([value] if is_one_size else value)


def bins(value: object) -> list[float]:
    """Checks aspect-ratio bins, where true means [1] and false means none."""
    value = literal(value)
    return [1.0] if value is True else many(positive, empty=True)(value or [])


def dataset_names(value: object) -> Any:
    """Reads a tuple of names. Anything else is left for `build_dataset` to refuse."""
    parsed = literal(value)
    return list(parsed) if isinstance(parsed, list | tuple) else value
