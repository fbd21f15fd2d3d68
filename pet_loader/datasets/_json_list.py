"""A long JSON list, whose records become Python objects only a few at a time."""

import json
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from pet_loader.datasets._json import records
from pet_loader.datasets._json_text import NOT_STANDARD, decode, read_json_text

_CHUNK_BYTES = 1 << 19  # its objects stay in the processor's cache
_Flat = str | int | float | bool | None
_OUTLINE = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | _Flat])


class RecordList:
    """Holds the text of each record.

    Attributes:
        sizes: The length of each text.
    """

    def __init__(self, texts: list[Raw], key: str):
        self._texts, self._key = texts, key
        self.sizes = np.fromiter(map(len, texts), np.int64, len(texts))

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._decoded(_joined([self._texts[position]]))[0]

    def text(self, position: int) -> bytes:
        """Returns a record's JSON."""
        return bytes(self._texts[position])

    def chunks(self, order: np.ndarray) -> Iterator[tuple[slice, list[dict[str, Any]]]]:
        """Yields runs of `order` with their records; at least one, which may be empty."""
        for run, text in self._runs(order):
            yield run, self._decoded(text)

    def column(self, key: str) -> Iterator[list[Any]]:
        """Yields runs of all records' values for a key, without building the rest."""
        record: Any = msgspec.defstruct("Record", [(key, Any, None)], gc=False)
        decoder = msgspec.json.Decoder(list[record])
        for _, text in self._runs(np.arange(len(self))):
            try:
                yield list(map(attrgetter(key), decoder.decode(text)))
            except NOT_STANDARD:
                yield [own.get(key) for own in self._decoded(text)]

    def _decoded(self, text: bytes) -> list[dict[str, Any]]:
        return records(decode(text), self._key)

    def _runs(self, order: np.ndarray) -> Iterator[tuple[slice, bytes]]:
        cuts = np.flatnonzero(np.diff(np.cumsum(self.sizes[order]) // _CHUNK_BYTES)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(order)]):
            texts = list(map(self._texts.__getitem__, order[start:stop].tolist()))
            yield slice(start, stop), _joined(texts)


def read_with_list(path: str, key: str) -> Any:
    """Returns a file's value, in which a top-level list under `key` is a `RecordList`."""
    data = read_json_text(path)
    try:
        outline: dict[str, Any] = _OUTLINE.decode(data)
    except NOT_STANDARD:
        file = decode(data)
        if isinstance(file, dict) and isinstance(file.get(key), list):
            file[key] = RecordList([Raw(json.dumps(own).encode()) for own in file[key]], key)
        return file
    for name, value in outline.items():
        if isinstance(value, list):
            outline[name] = RecordList(value, key) if name == key else decode(_joined(value))
    return outline


def _joined(texts: list[Any]) -> bytes:
    return b"[%b]" % b",".join(texts)
