"""A test against `../shared` skips without it, and in CI may not skip with it."""

import os
import shutil
import subprocess
import sys

import pytest
from paths import ROOT

TEST = """
from paths import SHARED
from marks import needs_shared

@needs_shared(SHARED / "reference/gone")
def test_it():
    pass
"""


@pytest.mark.parametrize(
    ("ci", "has_shared", "outcome"),
    [("true", True, "may not skip in CI"), ("true", False, "1 skipped"), ("", True, "1 skipped")],
)
def test_a_missing_reference_fails_only_in_ci(ci, has_shared, outcome, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "tests", checkout / "tests")
    shutil.copy(ROOT / "pyproject.toml", checkout)
    (checkout / "tests/test_it.py").write_text(TEST)
    if has_shared:
        (tmp_path / "shared").mkdir()
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_it.py"]
    environment = os.environ | {"CI": ci}
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    assert outcome in done.stdout and done.returncode == (outcome != "1 skipped")
