"""Reads JSON files and the columns of their records, with errors that name the record."""

import contextlib
import json
import operator
import struct
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from pet_loader.datasets._json_text import collector_paused, decode, read_json_text
from pet_loader.errors import AnnotationError

_NOT_NUMBERS = (TypeError, ValueError, OverflowError)
_LONGEST_ID = 4096  # all ids are stored as wide as the longest


def read_json(path: str) -> Any:
    """Returns a UTF-8 file's value. A byte order mark is allowed."""
    with collector_paused():
        return decode(read_json_text(path)[0])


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
    flat: list[Any] = reduce(operator.iadd, lists, [])
    try:
        doubles = np.frombuffer(struct.Struct(f"{len(flat)}d").pack(*flat))  # twice NumPy's speed
    except (struct.error, OverflowError):
        try:
            doubles = np.fromiter(flat, np.float64, len(flat))  # it also reads "1.5"
        except _NOT_NUMBERS:
            return None
    with np.errstate(over="ignore"):
        values = doubles.astype(np.float32)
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


def as_int64(ids: Sequence[Any]) -> np.ndarray | None:
    """Returns ids as an array, if all are whole numbers that fit."""
    with contextlib.suppress(OverflowError):
        if set(map(type, ids)) <= {int}:
            return np.fromiter(ids, np.int64, len(ids))
    return None


class Places:
    """Finds ids among keys, which are in the order of `by_id`."""

    def __init__(self, keys: list[Any]):
        self._keys, self._numbers = keys, as_int64(keys)

    def of(self, ids: list[Any]) -> np.ndarray:
        """Returns each id's place, or -1."""
        # In a dict of all images, or out of order, most look-ups would miss the CPU's cache.
        if self._keys and self._numbers is not None and (own := as_int64(ids)) is not None:
            order, places = np.argsort(own), np.empty_like(own)
            places[order] = np.searchsorted(self._numbers, own[order])
            return np.where(self._numbers.take(places, mode="clip") == own, places, -1)
        return np.array([self._by_key.get(id_key(value), -1) for value in ids], np.int64)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(self._keys)}


def pack_ids(ids: Sequence[Any]) -> np.ndarray:
    """Returns ids as an array: int64 if they all fit, and else each one's JSON text."""
    packed = as_int64(ids)
    return np.array([json.dumps(value).encode() for value in ids]) if packed is None else packed


def unpack_ids(ids: np.ndarray) -> list[Any]:
    """Returns packed ids as they were written."""
    return ids.tolist() if ids.dtype == np.int64 else [json.loads(text) for text in ids.tolist()]


def summary(what: str, examples: Sequence[Any], name: Callable[[Any], Any] | None = None) -> str:
    """Returns one sentence for a kind of problem, with its count and a few examples, by `name`."""
    few = examples[:5] if name is None else map(name, examples[:5])
    shown = ", ".join(map(repr, few)) + (", ..." if len(examples) > 5 else "")
    return f"{what} ({len(examples)}: {shown})"
