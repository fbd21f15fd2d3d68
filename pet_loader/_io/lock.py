"""Lets one process at a time do a piece of work, as far as the file system allows."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_POLL_S = 0.02
_PATIENCE_S = 600.0


@contextlib.contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Waits for the lock of this name, and tells whether it is held.

    The kernel frees the lock of a process that dies. Where there are no locks, or the holder takes
    over ten minutes, the work goes ahead without one.
    """
    descriptor = _acquire(path)
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            with contextlib.suppress(OSError):
                path.unlink()  # so a child that was forked meanwhile holds up nobody
            os.close(descriptor)


def _acquire(path: Path) -> int | None:
    if sys.platform == "win32":
        return None
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if (descriptor := _try(path)) is not None:
                return descriptor
        except OSError:
            return None
        time.sleep(_POLL_S)
    logging.getLogger("pet_loader").warning(
        "Another process has held '%s' for %d s. Going on without it.", path, _PATIENCE_S
    )
    return None


def _try(path: Path) -> int | None:
    with contextlib.ExitStack() as cleanup:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        cleanup.callback(os.close, descriptor)
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.stat()):  # else its holder removed it
                cleanup.pop_all()
                return descriptor
    return None
