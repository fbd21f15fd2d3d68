"""Two nudges to glibc's allocator. Elsewhere they do nothing."""

import contextlib
import ctypes

import numpy as np

_KEPT_BYTES = 16 * 2**20


def keep_temporaries() -> None:
    """Keeps each image's temporary arrays from being faulted in anew.

    glibc gives freed memory back to the system once it is twice the largest block freed so far.
    """
    np.empty(_KEPT_BYTES // 2, np.uint8)


def give_back() -> None:
    """Returns to the system what ended threads have left free in their heaps."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
