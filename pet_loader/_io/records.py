"""Turns the values of JSON records into arrays, and refuses those that are faulty."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pet_loader._base import faults
from pet_loader.errors import AnnotationError

Refuse = Callable[[int, str], None]  # takes a value's number, and what is wrong with it

_NOT_NUMBERS = (TypeError, ValueError, OverflowError)


def records(value: object, key: str) -> tuple[list[dict[str, Any]], Sequence[int]]:
    """Returns the JSON objects of the list `key` with their positions, and reports all else."""
    needed = f"'{key}' should be a list of objects"
    if not isinstance(value, list):
        raise AnnotationError(f"{needed}, got {value!r:.60}")
    if set(map(type, value)) <= {dict}:
        return value, range(len(value))
    positions = []
    for position, entry in enumerate(value):
        if type(entry) is dict:
            positions.append(position)
        else:
            message = f"{needed}, but entry {position} is {entry!r:.60}"
            record = f"entry {position} of '{key}'"
            faults.report(AnnotationError(message, kind="record", record=record))
    return [value[position] for position in positions], positions


def is_blank(value: object) -> bool:
    """Tells whether a value stands for no number: null, NaN or an empty string."""
    return value is None or value == "" or (type(value) is float and math.isnan(value))


def finite(lists: Sequence[Any]) -> np.ndarray | None:
    """Returns all lists' values as one float32 array, if they are finite numbers."""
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


def numbers(lists: Sequence[Any], refuse: Refuse) -> tuple[np.ndarray, np.ndarray]:
    """Returns all lists' values as one float32 array, and their counts. A refused list has none."""
    if (values := finite(lists)) is not None:
        return values, np.fromiter(map(len, lists), np.int64, len(lists))
    sound = list(lists)
    for i, row in enumerate(lists):
        if finite([row]) is None:
            refuse(i, f"should hold finite numbers, got {_shown(row)}")
            sound[i] = []
    return numbers(sound, refuse)


def rows_of(lists: Sequence[Any], width: int, refuse: Refuse) -> np.ndarray:
    """Returns lists of `width` numbers as an (n, width) float32 array; zeros where refused."""
    values, lengths = numbers(lists, refuse)
    whole = lengths == width
    for bad in np.flatnonzero(~whole).tolist():
        refuse(bad, f"should hold {width} numbers, got {lengths[bad]}: {lists[bad]!r:.80}")
    rows = np.zeros((len(lists), width), np.float32)
    rows[whole] = values[np.repeat(whole, lengths)].reshape(whole.sum(), width)
    return rows


def scalars(values: list[Any], refuse: Refuse) -> np.ndarray:
    """Returns finite numbers as a float32 array; zeros where refused."""
    if (found := finite([values])) is not None:
        return found

    def refuse_value(i: int, _: str) -> None:
        refuse(i, f"should be a finite number, got {values[i]!r:.80}")

    return rows_of([[value] for value in values], 1, refuse_value)[:, 0]


def summary(what: str, examples: Sequence[Any], name: Callable[[Any], Any] | None = None) -> str:
    """Returns one sentence for a kind of problem, with its count and a few examples, by `name`."""
    few = examples[:5] if name is None else map(name, examples[:5])
    shown = ", ".join(map(repr, few)) + (", ..." if len(examples) > 5 else "")
    return f"{what} ({len(examples)}: {shown})"


def _shown(values: object) -> str:
    """Returns a faulty list as text. Of a long one it gives the first faulty value."""
    if len(text := repr(values)) <= 80 or type(values) is not list:
        return text[:80]
    index = next(i for i, value in enumerate(values) if finite([[value]]) is None)
    return f"{values[index]!r:.60} at index {index}"
