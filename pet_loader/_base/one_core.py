"""Keeps OpenCV and torch from starting threads of their own inside the loader's threads."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator

import cv2
import torch

_lock = threading.Lock()
_before: list[int] = []  # OpenCV's setting, once for each user


def confine_torch() -> None:
    """Makes torch serial in the calling thread. `torch.set_num_threads` would reach others too."""
    torch.get_num_threads()  # a thread's first call applies the process-wide setting
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).omp_set_num_threads(1)


@contextlib.contextmanager
def serial_opencv() -> Iterator[None]:
    """Makes OpenCV serial until the last such context ends. It has no setting per thread."""
    with _lock:
        _before.append(cv2.getNumThreads())
        cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _lock:
            cv2.setNumThreads(_before.pop())
