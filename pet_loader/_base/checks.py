"""Checks of single config values. Each returns the clean value, or says what it expected."""

import ast
import math
import os
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

Check = Callable[[Any], Any]

_LARGEST: Any = sys.float_info.max


class Expected(Exception):
    """Carries a description of the value that a key takes."""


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


def boolean(value: Any) -> bool:
    if literal(value) not in (True, False):
        raise Expected("true or false")
    return bool(literal(value))


def number(least: float = -math.inf, most: float = math.inf, *, whole: bool = False) -> Check:
    wanted = "a whole number" if whole else "a number"
    if least > -math.inf:
        wanted += f" from {least} to {most}" if most < math.inf else f" of at least {least}"

    def check(value: Any) -> int | float:
        value = literal(value)
        if isinstance(value, bool) or not isinstance(value, Real) or abs(value) > _LARGEST:
            raise Expected(wanted)
        real = float(value)
        if not (least <= real <= most and math.isfinite(real)) or (whole and real % 1):
            raise Expected(wanted)
        return int(value if isinstance(value, Integral) else real) if whole else real

    return check


def integer(least: float = -math.inf, most: float = math.inf) -> Check:
    return number(least, most, whole=True)


def positive(value: Any) -> float:
    if number()(value) <= 0:
        raise Expected("a number above 0")
    return number()(value)


def optional(check: Check) -> Check:
    return lambda value: None if literal(value) is None else check(value)


def choice(*names: str) -> Check:
    def check(value: Any) -> str:
        if not isinstance(value, str) or value not in names:
            raise Expected("one of " + ", ".join(names))
        return str(value)

    return check


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise Expected("a name")
    return value


def path(value: Any) -> str:
    if literal(value) is None:
        return ""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise Expected("a path")
    return "" if literal(value) == "" else os.path.expanduser(value)


def mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise Expected("a mapping")
    return value or {}


def many(check: Check, length: int | None = None, *, empty: bool = False) -> Check:
    """Checks a list, for which one value may stand."""

    def check_all(value: Any) -> list[Any]:
        value = literal(value)
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if length is not None and len(items) != length:
            raise Expected(f"{length} values")
        if not items and not empty:
            raise Expected("at least one value")
        return [check(item) for item in items]

    return check_all


pair = many(integer(1), 2)


def side_or_size(value: Any) -> int | list[int]:
    """Checks one side, or two."""
    sides = many(integer(1))(value)
    return sides[0] if len(sides) == 1 else pair(sides)


def size(value: Any) -> list[int]:
    """Checks two sides, for which one may stand."""
    sides = side_or_size(value)
    return [sides] * 2 if isinstance(sides, int) else sides


def pairs(value: Any) -> list[Any]:
    """Checks a list of sizes, for which one size may stand."""
    value = literal(value)
    single = isinstance(value, list | tuple) and value and isinstance(value[0], Real)
    return many(pair)([value] if single else value)


def bins(value: Any) -> list[float]:
    """Checks aspect-ratio bins, where true means [1] and false means none."""
    value = literal(value)
    return [1.0] if value is True else many(positive, empty=True)(value or [])


def dataset_names(value: Any) -> Any:
    """Reads a tuple of names. Anything else is left for `build_dataset` to refuse."""
    parsed = literal(value)
    return list(parsed) if isinstance(parsed, list | tuple) else value
