"""A cache of arrays derived from files. It is memory-mapped, so processes share its pages.

A cache file is an 8-byte length, a JSON header of that length, and the arrays, each aligned.
"""

import contextlib
import hashlib
import json
import logging
import math
import mmap
import os
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Entry = tuple[dict[str, np.ndarray], dict[str, Any]]  # arrays, and JSON-safe facts

_ALIGNMENT = 64
_HASHED_BYTES = 1 << 22


def cached(source: str, variant: Sequence[Any], version: int, build: Callable[[], Entry]) -> Entry:
    """Returns what `build` makes of `source`, from the cache if that is current and whole.

    Args:
        source: The file that `build` reads.
        variant: Whatever else the result depends on.
        version: The version of `build`; entries of any other are rebuilt.
        build: Makes the entry.
    """
    key, stamp = [os.path.realpath(source), *variant], [version, *_stamp(source)]
    return read(key, stamp) or write(key, stamp, build())


def read(key: list[Any], stamp: list[Any]) -> Entry | None:
    """Returns the entry under a key, if it is whole and has this stamp."""
    return _read(_path(key), stamp)


def write(key: list[Any], stamp: list[Any], entry: Entry) -> Entry:
    """Stores an entry if it can, and returns it, mapped if so. A key starts with a path."""
    try:
        _write(_path(key), stamp, entry)
    except OSError as error:
        logging.getLogger("pet_loader").warning(
            "The index of '%s' cannot be cached (%s). Set PET_LOADER_CACHE to another folder.",
            key[0],
            error,
        )
    return read(key, stamp) or entry


def remove(key: list[Any]) -> None:
    """Deletes an entry, if it can."""
    with contextlib.suppress(OSError):
        _path(key).unlink()


def _path(key: list[Any]) -> Path:
    return Path(_directory(), f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.index")


def _directory() -> str:
    home = os.getenv("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.getenv("PET_LOADER_CACHE") or os.path.join(home, "pet-loader"))


def _stamp(source: str) -> list[Any]:
    # A small file can be rewritten within one tick of the file system's clock, so hash it too.
    with open(source, "rb") as file:
        status = os.fstat(file.fileno())
        digest = hashlib.sha256(file.read(_HASHED_BYTES)).hexdigest()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, digest]


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _read(path: Path, stamp: list[Any]) -> Entry | None:
    try:
        with path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        position = 8 + int.from_bytes(memory[:8], "little")
        header = json.loads(memory[8:position])
        if header["stamp"] != stamp:
            return None
        arrays = {}
        for name, (dtype, shape) in header["arrays"].items():
            position = _aligned(position)
            arrays[name] = np.frombuffer(memory, dtype, math.prod(shape), position).reshape(shape)
            position += arrays[name].nbytes
        return arrays, header["facts"]
    except (OSError, ValueError, KeyError, TypeError, OverflowError):
        return None


def _write(path: Path, stamp: list[Any], entry: Entry) -> None:
    arrays, facts = entry
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps({"stamp": stamp, "arrays": layout, "facts": facts}).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for array in arrays.values():
                file.write(bytes(_aligned(file.tell()) - file.tell()))
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
