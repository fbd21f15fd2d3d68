"""A long JSON list, whose records become Python objects only a few at a time."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from pet_loader._base import ragged
from pet_loader._io.json_text import (
    NOT_STANDARD,
    Outline,
    decode,
    outline_of,
    read_json_text,
)
from pet_loader._io.records import records
from pet_loader.errors import AnnotationError

S = TypeVar("S", bound=msgspec.Struct)

_CHUNK_BYTES = 1 << 21
_GAPS_AT_ONCE = 1 << 14


class RecordList:
    """A list's place in a JSON text.

    Args:
        data: The whole text.
        outline: The list's own brackets, and between them those of its records.

    Attributes:
        entries: Each record's position in the file's list, where faulty entries count too.
        sizes: The length of each record's text.
    """

    def __init__(self, data: bytes, outline: Outline):
        self._data = data
        self._first, self._last = outline.places[[0, -1]].tolist()
        self._starts = outline.places[1:-1:2]
        self.sizes = outline.places[2::2] + 1 - self._starts
        self.entries: Sequence[int] = range(len(self._starts))

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._decoded(b"[%b]" % self.text(position))[0]

    def text(self, position: int) -> bytes:
        """Returns a record's JSON."""
        return self._data[(start := self._starts[position]) : start + self.sizes[position]]

    def holds_only_objects(self) -> bool:
        """Tells whether all entries are JSON objects. Of other values the outline knows nothing."""
        codes = np.frombuffer(self._data, np.uint8)
        before = np.append(self._first + 1, self._starts + self.sizes)
        gaps = np.append(self._starts, self._last) - before
        for first in range(0, len(gaps), _GAPS_AT_ONCE):
            own = slice(first, first + _GAPS_AT_ONCE)
            offsets = ragged.starts_of(gaps[own])
            places = np.repeat(before[own] - offsets[:-1], gaps[own]) + np.arange(offsets[-1])
            if codes[places].tobytes().strip(b", \t\r\n"):
                return False
        return bool((codes[self._starts] == ord("{")).all())

    def chunks(self, kind: type[S]) -> Iterator[list[S]]:
        """Yields all records in runs, of which there is at least one. `kind` checks no value."""
        decoder = msgspec.json.Decoder(list[kind])  # type: ignore[valid-type]
        cuts = self._starts[np.flatnonzero(np.diff(self._starts // _CHUNK_BYTES)) + 1].tolist()
        for start, stop in pairwise([self._first + 1, *cuts, self._last]):
            inner = stop < self._last  # then it ends in a comma, so give it one more record
            text = b"".join([b"[", memoryview(self._data)[start:stop], b"{}]" if inner else b"]"])
            try:
                run = decoder.decode(text)
            except NOT_STANDARD:
                run = [_as_struct(own, kind) for own in self._decoded(text)]
            yield run[: len(run) - inner]

    def _decoded(self, text: bytes) -> list[dict[str, Any]]:
        return _decode_part(text, self._data)


def read_with_list(path: str, key: str) -> Any:
    """Returns a file's value, in which a top-level list under `key` is a `RecordList`."""
    data, (places, levels) = read_json_text(path)
    named = re.compile(rb'[{,]\s*"%b"\s*:\s*\[\Z' % key.encode())
    edges = np.flatnonzero(np.abs(levels) == 2).tolist()
    text, listed = data, None
    for first, last in reversed([*zip(edges[::2], edges[1::2], strict=False)]):
        if named.search(data, places[first - 1], places[first] + 1):
            own = slice(first, last + 1)
            found = RecordList(data, Outline(places[own], levels[own]))
            if found.holds_only_objects():
                text, listed = data[: places[first] + 1] + data[places[last] :], found
            break
    file = _decode_part(text, data)
    if isinstance(file, dict) and isinstance(file.get(key), list):
        # The search misses a key that is written with escapes.
        file[key] = as_record_list(file[key], key) if file[key] or listed is None else listed
    return file


def as_record_list(values: Any, key: str) -> RecordList:
    """Returns a list that is already decoded as a `RecordList`, and reports its other entries."""
    listed, entries = records(values, key)
    data = json.dumps([listed]).encode()
    places, levels = outline_of(data)
    found = RecordList(data, Outline(places[1:-1], levels[1:-1]))
    found.entries = entries
    return found


def _as_struct(record: dict[str, Any], kind: type[S]) -> S:
    fields = {key: record[key] for key in kind.__struct_fields__ if key in record}
    for key in (key for key in fields if kind.__annotations__[key] is msgspec.Raw):
        fields[key] = msgspec.Raw(json.dumps(fields[key]).encode())
    return kind(**fields)


def _decode_part(text: bytes, whole: bytes) -> Any:
    if text is not whole:
        with contextlib.suppress(AnnotationError):
            return decode(text)
        decode(whole)  # gives the fault's line and column in the file
    return decode(text)
