"""Everything that the library changes in the user's process, beyond its own objects.

`docs/reference/process.md` lists these effects, and those of `dali_pipes`, which cannot import
this module.
"""

import atexit
import contextlib
import ctypes
import gc
import os
import threading
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch

_KEPT_BYTES = 16 * 2**20

_opencv_lock = threading.Lock()
_opencv_thread_counts: list[int] = []  # what each open `serial_opencv` found, oldest first


@contextlib.contextmanager
def serial_opencv() -> Iterator[None]:
    """Makes OpenCV serial until the last such context ends. It has no setting per thread."""
    with _opencv_lock:
        _opencv_thread_counts.append(cv2.getNumThreads())
        cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _opencv_lock:
            cv2.setNumThreads(_opencv_thread_counts.pop())


def confine_torch() -> None:
    """Makes torch serial in the calling thread. `torch.set_num_threads` would reach others too."""
    # A thread's first call of torch applies the process-wide count, which would undo ours.
    torch.get_num_threads()
    _call_c("omp_set_num_threads", 1)


def keep_temporaries() -> None:
    """Makes glibc keep freed memory, so that each image's temporary arrays cause no page faults.

    glibc returns free memory to the system once it is twice the largest block freed so far. So
    this allocates and frees one large block.
    """
    np.empty(_KEPT_BYTES // 2, np.uint8)


def give_back() -> None:
    """Makes glibc return to the system the free memory that ended threads have left."""
    _call_c("malloc_trim", 0)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Stops the garbage collector: parsing makes millions of containers, and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run_first_at_exit(handler: Callable[[], None]) -> None:
    """Makes `handler` run once at exit, before all handlers that have been registered so far."""
    atexit.unregister(handler)
    atexit.register(handler)


def run_in_forked_child(handler: Callable[[], None]) -> None:
    """Makes `handler` run in each child that this process forks."""
    if hasattr(os, "register_at_fork"):  # Windows does not fork
        os.register_at_fork(after_in_child=handler)


def _call_c(name: str, argument: int) -> None:
    """Calls a function of a C library that is already loaded, on the platforms that have it."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        getattr(ctypes.CDLL(None), name)(argument)
