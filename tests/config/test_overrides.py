"""Overrides read the same in the configs of every system."""

import pytest

from pet_loader import ConfigError, load_config
from pet_loader.config._overrides import overridden, parse_overrides


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("a", "(800,)", (800,)),
        ("a", "1e-4", 1e-4),
        ("a", "None", None),
        ("a", "null", None),
        ("a", "[x, y]", ["x", "y"]),
        ("a", "'1'", "1"),
        ("a", "", ""),
        ("a", "[unclosed", "[unclosed"),
        ("DATA.ROOT", "2017", "2017"),
        ("dataset.ann_file", "null", "null"),
    ],
)
def test_text_is_a_python_literal_or_yaml_unless_it_is_a_path(key, text, value):
    assert parse_overrides([key, text]) == [(key, value)]


def test_empty_text_unsets_one_of_pets_keys():
    assert load_config(overrides=["MISC.SEED", ""]).MISC.SEED is None


def test_a_key_without_a_value_is_refused():
    with pytest.raises(ConfigError, match=r"keys and values in turn, got \['a'\]"):
        parse_overrides(["a"])


def test_an_override_changes_one_use_of_a_shared_block_and_not_the_original():
    step = {"size": 1}
    changed = overridden({"steps": [step, step]}, ["steps.1.size", "2"])
    assert (changed, step) == ({"steps": [{"size": 1}, {"size": 2}]}, {"size": 1})


@pytest.mark.parametrize("key", ["new", "block.new.a", "steps.1", "steps.-1", "block.a.b"])
def test_only_a_blocks_last_key_may_be_added(key):
    tree = {"block": {"a": 1}, "steps": [0]}
    assert overridden(tree, ["block.b", "2"], may_add=True)["block"] == {"a": 1, "b": 2}
    with pytest.raises(ConfigError, match=f"Unknown key in overrides: {key}"):
        overridden(tree, [key, "2"], may_add=True)
