"""A test against `../shared` skips without it, and in CI may not skip with it."""

import os

import paths
import pytest

TEST = """
from marks import needs_shared
from paths import SHARED

@needs_shared(SHARED / "reference/gone")
def test_it():
    pass
"""


@pytest.mark.parametrize(
    ("ci", "has_shared", "outcome"),
    [("true", True, "may not skip in CI"), ("true", False, "1 skipped"), ("", True, "1 skipped")],
)
def test_a_missing_reference_fails_only_in_ci(ci, has_shared, outcome, pytester, monkeypatch):
    pytester.makeconftest((paths.ROOT / "tests/conftest.py").read_text())
    pytester.makeini("[pytest]\nmarkers =\n  gpu\n  reference")
    pytester.makepyfile(TEST)
    monkeypatch.setattr(paths, "SHARED", pytester.path / "shared")
    if has_shared:
        paths.SHARED.mkdir()
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PET_LOADER_CACHE", os.environ["PET_LOADER_CACHE"])  # the run may move it
    done = pytester.runpytest_inprocess("-q", "--import-mode=importlib", "-p", "no:timeout")
    assert outcome in done.stdout.str() and done.ret == (outcome != "1 skipped")
