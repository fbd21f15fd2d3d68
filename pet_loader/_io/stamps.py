"""Caches what is derived from one file, until that file changes."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from pet_loader._base import locations
from pet_loader._base.monitor import waiting_for
from pet_loader._io import storage
from pet_loader._io.cache import Current, Entry, shared
from pet_loader._io.on_threads import read_once

_HASHED_BYTES = 1 << 22


def cached(
    source: str,
    variant: Sequence[object],
    version: int,
    build: Callable[[], Entry],
    *,
    current: Current | None = None,
) -> Entry:
    """Returns what `build` makes of `source`, from the cache if that is current and whole.

    Args:
        source: The file that `build` reads.
        variant: Whatever else the result depends on.
        version: The version of `build`; entries of any other are rebuilt.
        build: Makes the entry.
        current: Tells whether an entry still fits any other files that `build` looked at.
    """
    return shared(key_of(source, variant), [version, *stamp_of(source)], build, current=current)


def key_of(source: str, variant: Sequence[object]) -> list[Any]:
    """Returns the key under which `cached` keeps an entry."""
    return [locations.real(source), *variant]


def stamp_of(source: str) -> list[Any]:
    """Returns what changes when a file does."""

    def read_stamp() -> list[Any]:
        # A small file can be rewritten within one tick of the file system's clock, so hash it too.
        with waiting_for(source):
            status = storage.status(source)
            head = storage.head(source, _HASHED_BYTES) if status.st_size else b""
        return [
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
            hashlib.sha256(head).hexdigest(),
        ]

    return read_once(read_stamp, title="Looking for changes")
