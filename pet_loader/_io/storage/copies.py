"""Keeps what is read from URLs on the local disk, if `PET_LOADER_COPIES_BYTES` allows any.

A copy is its content and a CRC-32. The processes of a node share the folder, and a file that counts
its bytes. When it is full, the oldest copies go.
"""

import contextlib
import fcntl
import hashlib
import logging
import os
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from pet_loader._base.limits import COPIES_BYTES
from pet_loader._io import cache as index_cache
from pet_loader.errors import printable

_AFTER_EVICTION = 0.9  # of the limit, so that the folder is seldom listed
_COUNTER = "bytes"


def through(key: Sequence[object], fetch: Callable[[], bytes]) -> bytes:
    """Returns the copy under a key, or else what `fetch` gives, of which it keeps one."""
    if not (most := COPIES_BYTES.value):
        return fetch()
    name = hashlib.sha256(ascii(key).encode()).hexdigest()
    folder = Path(index_cache.directory(), "copies")
    path = folder / name[:2] / name[2:40]
    with contextlib.suppress(OSError):
        copy = path.read_bytes()
        if _checksum(data := copy[:-4]) == copy[-4:]:
            return data
    data = fetch()
    try:
        if len(data) + 4 <= _AFTER_EVICTION * most:
            _keep(folder, path, data + _checksum(data), most)
    except OSError as error:
        _warn_once(str(folder), error.strerror)
    return data


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _keep(folder: Path, path: Path, copy: bytes, most: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(
        os.open(folder / _COUNTER, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0
    ) as counter:
        fcntl.flock(counter, fcntl.LOCK_EX)  # until it is closed
        used = int.from_bytes(counter.read(8), "little") + len(copy)
        if used > most:
            used = _evict(folder, _AFTER_EVICTION * most - len(copy)) + len(copy)
        os.pwrite(counter.fileno(), used.to_bytes(8, "little"), 0)
        path.write_bytes(copy)  # a reader that comes too early finds a wrong checksum


def _evict(folder: Path, room: float) -> int:
    """Deletes all but the newest copies that fit, and returns their size."""
    statuses = {path: path.stat() for path in folder.glob("??/*")}
    used = sum(status.st_size for status in statuses.values())
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns):
        if used <= room:
            break
        path.unlink()
        used -= statuses[path].st_size
    return used


@cache
def _warn_once(folder: str, cause: str) -> None:
    message = "Files cannot be copied to '%s' (%s). Set PET_LOADER_CACHE to another folder."
    logging.getLogger("pet_loader").warning(message, printable(folder), cause)
