"""A file that never answers, as on a dead network mount."""

import contextlib
import os
import threading


@contextlib.contextmanager
def stalling(path):
    """Makes a file that does not answer, and lets its reader end afterwards."""
    os.mkfifo(path)
    try:
        yield str(path)
    finally:
        writer = os.open(path, os.O_RDWR)
        path.unlink()
        os.close(writer)
        for thread in threading.enumerate():
            if thread.name.startswith("pet-loader"):
                thread.join(10)
