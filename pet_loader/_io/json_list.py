"""A long JSON list, whose records become Python objects only a chunk at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from pet_loader._base import ragged
from pet_loader._io.json_outline import Outline, outline_of
from pet_loader._io.json_text import MSGSPEC_ERRORS, decode, read_json_text
from pet_loader._io.records import records
from pet_loader.errors import AnnotationError

S = TypeVar("S", bound=msgspec.Struct)

_CHUNK_BYTES = 1 << 21
_GAPS_AT_ONCE = 1 << 14


class RecordList:
    """A list of JSON objects that is still text.

    Args:
        data: The whole text that holds the list.
        brackets: The offsets of the list's two brackets, and between them those of its records.

    Attributes:
        entries: Each record's position in the file's list, where faulty entries count too.
        sizes: The length of each record's text.
    """

    def __init__(self, data: bytes, brackets: np.ndarray):
        self._data = data
        self._opening, self._closing = brackets[[0, -1]].tolist()
        self._starts = brackets[1:-1:2]
        self.sizes = brackets[2::2] + 1 - self._starts
        self.entries: Sequence[int] = range(len(self._starts))

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: int) -> dict[str, Any]:
        return _decode_part(self.text(position), self._data)

    def text(self, position: int) -> bytes:
        """Returns a record's JSON."""
        start = self._starts[position]
        return self._data[start : start + self.sizes[position]]

    def holds_only_objects(self) -> bool:
        """Tells whether all entries are objects. Numbers and strings would lie between brackets."""
        codes = np.frombuffer(self._data, np.uint8)
        gap_starts = np.append(self._opening + 1, self._starts + self.sizes)
        gap_sizes = np.append(self._starts, self._closing) - gap_starts
        for first in range(0, len(gap_sizes), _GAPS_AT_ONCE):
            gaps = slice(first, first + _GAPS_AT_ONCE)
            _, offsets = ragged.spans(gap_starts[gaps], gap_sizes[gaps])
            if codes[offsets].tobytes().strip(b", \t\r\n"):
                return False
        return bool((codes[self._starts] == ord("{")).all())

    def chunks(self, usual: type[S], general: type[S]) -> Iterator[list[S]]:
        """Yields all records, in at least one chunk. A chunk's records are of one class.

        Args:
            usual: A small struct that forbids unknown keys. It is used until it fails.
            general: A struct that takes any object.
        """
        kind = usual
        for text, is_padded in self._chunk_texts():
            chunk = _decode_structs(text, kind)
            if chunk is None and kind is usual:
                kind = general
                chunk = _decode_structs(text, kind)
            if chunk is None:
                chunk = [_as_struct(record, kind) for record in _decode_part(text, self._data)]
            yield chunk[:-1] if is_padded else chunk

    def _chunk_texts(self) -> Iterator[tuple[bytes, bool]]:
        """Yields each chunk as a JSON list, and whether an empty record was added to it."""
        cuts = self._starts[np.flatnonzero(np.diff(self._starts // _CHUNK_BYTES)) + 1].tolist()
        for start, stop in pairwise([self._opening + 1, *cuts, self._closing]):
            ends_in_comma = stop < self._closing
            end = b"{}]" if ends_in_comma else b"]"
            yield b"".join([b"[", memoryview(self._data)[start:stop], end]), ends_in_comma


def read_with_list(path: str, key: str) -> Any:
    """Returns a file's value, in which a top-level list under `key` is a `RecordList`."""
    data, outline = read_json_text(path)
    brackets = _brackets_of_list(data, outline, key)
    rest, listed = data, None
    if brackets is not None and (found := RecordList(data, brackets)).holds_only_objects():
        rest, listed = data[: brackets[0] + 1] + data[brackets[-1] :], found
    file = _decode_part(rest, data)
    if isinstance(file, dict) and isinstance(file.get(key), list):
        # The list that was cut out decodes as []. One whose key has escapes is not found.
        was_cut_out = listed is not None and not file[key]
        file[key] = listed if was_cut_out else as_record_list(file[key], key)
    return file


def as_record_list(values: object, key: str) -> RecordList:
    """Returns a list that is already decoded as a `RecordList`, and reports its other entries."""
    listed, entries = records(values, key)
    data = json.dumps([listed]).encode()  # at the second level, as in a file
    found = RecordList(data, outline_of(data).offsets[1:-1])
    found.entries = entries
    return found


def _brackets_of_list(data: bytes, outline: Outline, key: str) -> np.ndarray | None:
    """Returns the brackets of the list under a top-level key. Of repeated keys, the last counts."""
    offsets, levels = outline
    key_and_bracket = re.compile(rb'[{,]\s*"%b"\s*:\s*\[\Z' % key.encode())
    edges = np.flatnonzero(np.abs(levels) == 2).tolist()
    for opening, closing in reversed([*zip(edges[::2], edges[1::2], strict=False)]):
        if key_and_bracket.search(data, offsets[opening - 1], offsets[opening] + 1):
            return offsets[opening : closing + 1]
    return None


def _decode_structs(text: bytes, kind: type[S]) -> list[S] | None:
    try:
        return msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]
    except MSGSPEC_ERRORS:
        return None


def _as_struct(record: dict[str, Any], kind: type[S]) -> S:
    """Returns the struct that msgspec would give if it could read the record's text."""
    fields = {key: record[key] for key in kind.__struct_fields__ if key in record}
    for key, default in zip(kind.__struct_fields__, kind.__struct_defaults__, strict=True):
        if key in fields and isinstance(default, msgspec.Raw):
            fields[key] = msgspec.Raw(json.dumps(fields[key]).encode())
    return kind(**fields)


def _decode_part(part: bytes, whole: bytes) -> Any:
    """Decodes a part of a text. An error gives the line and column in the whole."""
    try:
        return decode(part)
    except AnnotationError:
        if part is not whole:
            decode(whole)
        raise
