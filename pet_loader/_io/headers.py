"""Reads the sizes of many image files, and notices when files have been rewritten since."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from pet_loader._base.monitor import waiting_for
from pet_loader._io import storage
from pet_loader._io.on_threads import read_each

_THREADS = 8
_RUN = 64
_SPOT_CHECKS = 256


def read_sizes(count: int, size_of: Callable[[int], tuple[int, int]]) -> np.ndarray:
    """Returns the (count, 2) results of `size_of`, which is called on threads."""
    sizes = np.zeros((count, 2), np.int32)

    def read(position: int) -> None:
        sizes[position] = size_of(position)

    title = "Reading image sizes, once"
    read_each(
        read, range(count), title=title, threads=storage.reading_threads(_THREADS), per_task=_RUN
    )
    return sizes


def spot_stamp(count: int, path_of: Callable[[int], str]) -> str:
    """Returns a hash of the lengths and times of evenly spaced files; of all, if they are few.

    Asking for each of a million files would take minutes on a network file system.
    """
    step = math.ceil(count / _SPOT_CHECKS) or 1
    paths = [path_of(position) for position in range(0, count, step)]
    threads, title = storage.reading_threads(1), "Looking for changed files"
    stamps = read_each(
        _stamp, paths, title=title, threads=threads, per_task=_SPOT_CHECKS // threads
    )
    return hashlib.sha256(b"".join(stamps)).hexdigest()


def _stamp(path: str) -> bytes:
    try:
        with waiting_for(path):
            status = storage.status(path)
    except (OSError, ValueError):
        return b"none,"
    return b"%d %d," % (status.st_size, status.st_mtime_ns)
