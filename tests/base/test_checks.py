"""The values that each check takes, and what a refusal says."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

from pet_loader import ConfigError
from pet_loader._base import checks
from pet_loader._base.checks import checked, choice, integer, many, number, optional


@pytest.mark.parametrize(
    ("check", "given", "clean"),
    [
        (number(0, 1), 1, 1.0),
        (number(0, 1), np.float32(0.5), 0.5),
        (number(0, 1), Fraction(1, 4), 0.25),
        (number(0, 1), "1e-4", 1e-4),
        (integer(1), 3.0, 3),
        (integer(1), torch.tensor(3), 3),
        (integer(), 2**63 + 1, 2**63 + 1),
        (checks.boolean, np.bool_(True), True),
        (checks.boolean, 0, False),
        (optional(integer()), "None", None),
        (choice("a", "b"), np.str_("b"), "b"),
        (checks.path, Path("a/\udc80"), "a/\udc80"),
        (checks.path, None, ""),
        (many(integer()), 5, [5]),
        (many(integer()), "(800,)", [800]),
        (many(integer()), range(2), [0, 1]),
        (many(integer(), empty=True), None, []),
        (checks.pair, np.array([3, 4]), [3, 4]),
        (checks.pairs, (3, 4), [[3, 4]]),
    ],
)
def test_a_value_comes_back_in_plain_form(check, given, clean):
    assert repr(checked("KEY", given, check)) == repr(clean)


@pytest.mark.parametrize(
    ("check", "given", "wanted"),
    [
        (number(0, 1), 1.01, "a number from 0 to 1"),
        (number(0), float("inf"), "a number of at least 0"),
        (number(), float("nan"), "a number"),
        (number(), True, "a number"),
        (number(), "\udc80", "a number"),
        (integer(1), 1.5, "a whole number of at least 1"),
        (checks.positive, 0, "a number above 0"),
        (checks.boolean, 2, "true or false"),
        (choice("a", "b"), ["a"], "one of a, b"),
        (checks.text, 1, "a name"),
        (checks.path, "a\0", "a path"),
        (checks.mapping, [1], "a mapping"),
        (many(integer()), [], "at least one value"),
        (checks.pair, (1, 2, 3), "2 values"),
        (checks.pair, (1, 0), "a whole number of at least 1"),
    ],
)
def test_a_refusal_names_the_key_what_it_takes_and_what_was_given(check, given, wanted):
    with pytest.raises(ConfigError) as caught:
        checked("KEY", given, check)
    assert str(caught.value) == f"KEY takes {wanted}, got {given!r}."
    assert caught.value.record == "KEY"
