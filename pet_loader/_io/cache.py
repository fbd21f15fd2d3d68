"""A cache of arrays derived from files. It is memory-mapped, so processes share its pages.

A cache file is an 8-byte length, a JSON header of that length, the arrays, each aligned, and a
CRC-32 of all that. It is written under another name and then renamed, and never changes.
"""

import contextlib
import hashlib
import json
import logging
import math
import mmap
import os
import re
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from pet_loader._base import faults, limits
from pet_loader.errors import printable

Entry = tuple[dict[str, np.ndarray], dict[str, Any]]  # arrays, and JSON-safe facts
Current = Callable[[Entry], bool]

_ALIGNMENT = 64
_PARTIAL = re.compile(r"([0-9a-f]{32})\.[0-9a-f]{32}\.partial")
_ABANDONED_S = 3600
_LOCK_TIMEOUT_S = 600.0


def shared(
    key: list[Any], stamp: list[Any], build: Callable[[], Entry], *, current: Current | None = None
) -> Entry:
    """Returns the entry with this key and stamp. Of the processes that lack it, one builds it."""

    def stored() -> Entry | None:
        entry = read(key, stamp)
        return entry if entry and (current is None or current(entry)) else None

    if entry := stored():
        return entry
    path = _path(key)
    with _locked(path.with_suffix(".lock")) as is_locked:
        if entry := stored():
            return entry
        _remove_abandoned(path, is_locked=is_locked)
        entry, is_whole = _built(build)
        if not is_whole:
            return entry
        # Another machine, which our lock may not reach, may have stored it meanwhile. Replacing
        # that file would break its memory map.
        return stored() or write(key, stamp, entry)


def read(key: list[Any], stamp: list[Any]) -> Entry | None:
    """Returns the entry under a key, if it is whole and has this stamp."""
    return _read(_path(key), stamp)


def write(key: list[Any], stamp: list[Any], entry: Entry) -> Entry:
    """Stores an entry if it can, and returns it, mapped if so. A key starts with a path."""
    try:
        return _write(_path(key), stamp, entry) or entry
    except OSError as error:
        logging.getLogger("pet_loader").warning(
            "The index of '%s' cannot be cached (%s). Set PET_LOADER_CACHE to another folder.",
            printable(key[0]),
            printable(error),
        )
        return entry


def remove(key: list[Any]) -> None:
    """Deletes an entry, if it can."""
    with contextlib.suppress(OSError):
        _path(key).unlink()


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Waits for a file lock, and tells whether it is held. Without it the work still goes ahead."""
    # A soft lock would outlive a holder that is killed, whereas the kernel frees this one.
    lock = filelock.FileLock(path, timeout=_LOCK_TIMEOUT_S, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        logging.getLogger("pet_loader").warning(
            "Another process has held '%s' for %d s. Going on without it.", path, _LOCK_TIMEOUT_S
        )
    except OSError:
        pass  # the file system has no locks, or the folder is unwritable, which `write` logs
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            with contextlib.suppress(OSError):
                path.unlink()  # filelock leaves it, and another user could not open it
            lock.release()


def _built(build: Callable[[], Entry]) -> tuple[Entry, bool]:
    """Returns a new entry, and whether it was built without leaving out a faulty record."""
    is_whole = True

    def noted(fault: Exception) -> Exception:
        nonlocal is_whole
        is_whole = False
        return fault

    with faults.rewording(noted):
        entry = build()
    return entry, is_whole


def _path(key: list[Any]) -> Path:
    # What was read under one set of limits says nothing about another.
    text = json.dumps([key, [limit.value for limit in limits.ON_DATA]])
    return Path(directory(), f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.index")


def directory() -> str:
    """Returns the cache's folder."""
    home = os.getenv("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.getenv("PET_LOADER_CACHE") or os.path.join(home, "pet-loader"))


def _remove_abandoned(path: Path, *, is_locked: bool) -> None:
    """Deletes partial files: old ones, and this entry's if nobody else can be writing it."""
    if not os.path.isdir(path.parent):
        return
    for partial in path.parent.glob("*.partial"):
        match = _PARTIAL.fullmatch(partial.name)
        if match is None:
            continue
        has_no_writer = is_locked and match[1] == path.stem
        with contextlib.suppress(OSError):
            if has_no_writer or partial.stat().st_mtime < time.time() - _ABANDONED_S:
                partial.unlink()


def _read(path: Path, stamp: list[Any]) -> Entry | None:
    try:
        with path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if zlib.crc32(memoryview(memory)[:-4]).to_bytes(4, "little") != memory[-4:]:
            return None
        position = 8 + int.from_bytes(memory[:8], "little")
        header = json.loads(memory[8:position])
        if header["stamp"] != stamp:
            return None
        arrays = {}
        for name, (dtype, shape) in header["arrays"].items():
            position += -position % _ALIGNMENT
            arrays[name] = np.frombuffer(memory, dtype, math.prod(shape), position).reshape(shape)
            position += arrays[name].nbytes
        return arrays, header["facts"]
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None


def _write(path: Path, stamp: list[Any], entry: Entry) -> Entry | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    checksum = 0
    try:
        with partial.open("wb") as file:  # no fsync: the checksum shows what a crash has lost
            for piece in _pieces(stamp, entry):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
            file.write(checksum.to_bytes(4, "little"))
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    return _read(path, stamp)


def _pieces(stamp: list[Any], entry: Entry) -> Iterator[bytes | memoryview]:
    arrays, facts = entry
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps({"stamp": stamp, "arrays": layout, "facts": facts}).encode()
    yield len(header).to_bytes(8, "little") + header
    size = 8 + len(header)
    for array in arrays.values():
        yield bytes(-size % _ALIGNMENT)
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        size = array.nbytes  # it began aligned, so the next padding depends on this alone
