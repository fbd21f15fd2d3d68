"""Marks for the tests that need DALI, the extension, or the shared reference material."""

from importlib.util import find_spec

import pytest

from pet_loader._cpu.native.library import why_missing

HAS_DALI = find_spec("nvidia") is not None and find_spec("nvidia.dali") is not None
NEEDS_DALI = pytest.mark.skipif(not HAS_DALI, reason="DALI is not installed")
NEEDS_NATIVE = pytest.mark.skipif(why_missing() is not None, reason=f"native: {why_missing()}")
NATIVE = pytest.param("native", marks=NEEDS_NATIVE)
HOST_BACKEND = "opencv" if why_missing() else "native"  # what `auto` picks without a GPU
DALI_BACKENDS = [
    pytest.param("dali-cpu", marks=NEEDS_DALI),
    pytest.param("dali-gpu", marks=[pytest.mark.gpu, NEEDS_DALI]),
]


def needs_shared(path):
    """Marks a reference test, which skips if its file or folder of `../shared` is absent."""
    return pytest.mark.reference.with_args(needs=path)
