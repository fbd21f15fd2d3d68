"""Reads the sizes of many image files, and notices when files have been rewritten since."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from pet_loader._progress import Progress
from pet_loader.engine._pool import Pool

_THREADS = 8
_RUN = 64
_GRACE_S = 0.5
_SPOT_CHECKS = 256


def read_sizes(count: int, size_of: Callable[[int], tuple[int, int]]) -> np.ndarray:
    """Returns the (count, 2) results of `size_of`, which is called on threads."""
    sizes, stop = np.zeros((count, 2), np.int32), threading.Event()

    def read(run: range) -> None:
        for position in run:
            if not stop.is_set():
                sizes[position] = size_of(position)

    pool, runs = Pool(_THREADS), (range(count)[i : i + _RUN] for i in range(0, count, _RUN))
    try:
        with Progress(desc="Reading image sizes, once", total=count, delay=2, disable=None) as bar:
            for run, group in pool.run_ahead((run, [partial(read, run)]) for run in runs):
                group.results()
                bar.update(len(run))
    finally:
        stop.set()
        # A read that never returns must not hold up an error or Ctrl-C.
        closer = threading.Thread(target=pool.__exit__, daemon=True)
        closer.start()
        closer.join(_GRACE_S)
    return sizes


def spot_stamp(count: int, path_of: Callable[[int], str]) -> str:
    """Returns a hash of the lengths and times of evenly spaced files; of all, if they are few.

    Asking for each of a million files would take minutes on a network file system.
    """
    digest = hashlib.sha256()
    for position in range(0, count, -(-count // _SPOT_CHECKS) or 1):
        try:
            status = os.stat(path_of(position))
            digest.update(b"%d %d," % (status.st_size, status.st_mtime_ns))
        except (OSError, ValueError):
            digest.update(b"none,")
    return digest.hexdigest()
