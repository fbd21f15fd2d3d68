"""Reads JSON files and the columns of their records, with errors that name the record."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from pet_loader.datasets._json_text import collector_paused, decode, read_json_text
from pet_loader.errors import AnnotationError

_NOT_NUMBERS = (TypeError, ValueError, OverflowError)
_LONGEST_ID = 4096  # all ids are stored as wide as the longest


def read_json(path: str) -> Any:
    """Returns a UTF-8 file's value. A byte order mark is allowed."""
    with collector_paused():
        return decode(read_json_text(path))


def records(value: Any, key: str) -> list[dict[str, Any]]:
    """Returns a list of JSON objects."""
    if not isinstance(value, list) or not set(map(type, value)) <= {dict}:
        raise AnnotationError(f"'{key}' should be a list of objects, got {value!r:.60}")
    return value


def numbers(lists: Sequence[Any], describe: Callable[[int], str]) -> np.ndarray:
    """Returns all lists' values as one float32 array. They must be finite numbers.

    Args:
        lists: Lists of numbers.
        describe: Names list i, for the error.
    """
    values = _finite(lists)
    if values is None:
        bad = next(i for i, one in enumerate(lists) if _finite([one]) is None)
        raise AnnotationError(f"{describe(bad)} should hold finite numbers, got {lists[bad]!r:.80}")
    return values


def _finite(lists: Sequence[Any]) -> np.ndarray | None:
    if not set(map(type, lists)) <= {list}:
        return None
    try:
        with np.errstate(over="ignore"):
            values = np.fromiter(chain.from_iterable(lists), np.float32, sum(map(len, lists)))
    except _NOT_NUMBERS:
        return None
    return values if np.isfinite(values).all() else None


def rows_of(lists: Sequence[Any], width: int, describe: Callable[[int], str]) -> np.ndarray:
    """Returns lists of `width` finite numbers each as an (n, width) float32 array."""
    values = numbers(lists, describe)
    for bad in np.flatnonzero(np.fromiter(map(len, lists), int, len(lists)) != width).tolist():
        raise AnnotationError(f"{describe(bad)} should hold {width} numbers, got {len(lists[bad])}")
    return values.reshape(len(lists), width)


def scalars(values: list[Any], describe: Callable[[int], str]) -> np.ndarray:
    """Returns finite numbers as a float32 array."""
    found = _finite([values])
    return numbers([[value] for value in values], describe) if found is None else found


def id_key(value: Any) -> int | str | None:
    """Returns what an id is matched and sorted by, or None. 7, 7.0 and "7" are one id."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and len(value) <= _LONGEST_ID:
        return int(value) if value.isdecimal() and len(value) < 100 else value
    return None


def id_keys(ids: list[Any]) -> list[Any]:
    """Returns the `id_key` of each id."""
    return ids if set(map(type, ids)) <= {int} else list(map(id_key, ids))


def places_of(ids: list[Any], place_of: Mapping[Any, int]) -> np.ndarray:
    """Looks ids up by their keys. An unknown one gives -1."""
    return np.fromiter(map(place_of.get, id_keys(ids), repeat(-1)), np.int64, len(ids))


def pack_ids(ids: Sequence[Any]) -> np.ndarray:
    """Returns ids as an array: int64 if they all fit, and else each one's JSON text."""
    if (
        set(map(type, ids)) <= {int}
        and -(2**63) <= min(ids, default=0) <= max(ids, default=0) < 2**63
    ):
        return np.array(ids, np.int64)
    return np.array([json.dumps(value).encode() for value in ids])


def unpack_ids(ids: np.ndarray) -> list[Any]:
    """Returns packed ids as they were written."""
    return ids.tolist() if ids.dtype == np.int64 else [json.loads(text) for text in ids.tolist()]


def summary(what: str, examples: Sequence[Any], name: Callable[[Any], Any] | None = None) -> str:
    """Returns one sentence for a kind of problem, with its count and a few examples, by `name`."""
    few = examples[:5] if name is None else map(name, examples[:5])
    shown = ", ".join(map(repr, few)) + (", ..." if len(examples) > 5 else "")
    return f"{what} ({len(examples)}: {shown})"
