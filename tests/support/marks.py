"""Marks for the tests that need DALI, or the shared reference material."""

from importlib.util import find_spec

import pytest

HAS_DALI = find_spec("nvidia") is not None and find_spec("nvidia.dali") is not None
NEEDS_DALI = pytest.mark.skipif(not HAS_DALI, reason="DALI is not installed")
DALI_BACKENDS = [
    pytest.param("dali-cpu", marks=NEEDS_DALI),
    pytest.param("dali-gpu", marks=[pytest.mark.gpu, NEEDS_DALI]),
]


def needs_shared(path):
    """Marks a reference test, which skips if its file or folder of `../shared` is absent."""
    return pytest.mark.reference.with_args(needs=path)
