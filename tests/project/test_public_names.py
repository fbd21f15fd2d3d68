"""A public name is a promise, so none appears, changes or goes by accident."""

import difflib

from public_names import PINNED, public_names


def test_the_public_names_and_signatures_are_as_pinned():
    pinned = PINNED.read_text().splitlines()
    changes = "\n".join(difflib.unified_diff(pinned, public_names(), n=0, lineterm=""))
    assert not changes, f"If this is meant, run tests/support/public_names.py\n{changes}"
