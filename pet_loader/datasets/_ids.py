"""The ids of a file's records: how they are matched, stored and handed back."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pet_loader._base.strings import Strings
from pet_loader._io.json_text import decode

IdKey = int | str

_LONGEST_ID = 4096


def id_key(value: object) -> IdKey | None:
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


class IdLookup:
    """Finds ids among keys. Keys that are all numbers must be in ascending order."""

    def __init__(self, keys: Sequence[IdKey | None]):
        self._keys, self._numbers = keys, as_int64(keys)

    def of(self, ids: Sequence[object]) -> np.ndarray:
        """Returns each id's position among the keys, or -1."""
        wanted = as_int64(ids)
        if not self._keys or self._numbers is None or wanted is None:
            return np.array([self._by_key.get(id_key(value), -1) for value in ids], np.int64)
        # Search in ascending order. Otherwise, or in a dict, most look-ups miss the CPU's cache.
        order, positions = np.argsort(wanted), np.empty_like(wanted)
        positions[order] = np.searchsorted(self._numbers, wanted[order])
        return np.where(self._numbers.take(positions, mode="clip") == wanted, positions, -1)

    @cached_property
    def _by_key(self) -> dict[IdKey | None, int]:
        return {key: position for position, key in enumerate(self._keys)}


@dataclass(frozen=True, eq=False)
class Ids:
    """Ids in arrays: as int64 if they all fit, and else as each one's JSON text."""

    packed: np.ndarray | Strings

    @classmethod
    def of(cls, ids: Sequence[Any]) -> Self:
        """Packs the ids."""
        numbers = as_int64(ids)
        if numbers is None:
            return cls(Strings.of(json.dumps(value).encode() for value in ids))
        return cls(numbers)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        """Returns the ids that `to_arrays` has put into a cache entry."""
        return cls(arrays[name] if name in arrays else Strings.from_arrays(arrays, name))

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Returns the arrays for a cache entry."""
        if isinstance(self.packed, Strings):
            return self.packed.to_arrays(name)
        return {name: self.packed}

    def take(self, positions: np.ndarray) -> Self:
        """Returns the ids at these positions."""
        return type(self)(self.packed.take(positions))

    def __getitem__(self, position: int) -> Any:
        return self.at(np.array([position]))[0]

    def at(self, positions: np.ndarray) -> list[Any]:
        """Returns some of the ids, as they were written."""
        if isinstance(self.packed, Strings):
            texts = map(self.packed.__getitem__, positions.tolist())
            return decode(b"[%b]" % b",".join(texts))
        return self.packed[positions].tolist()

    def tolist(self) -> list[Any]:
        """Returns all ids, as they were written."""
        return self.at(np.arange(len(self.packed)))
