"""Parses overrides, which are dotted keys and their values in turn, for configs of any system."""

from collections.abc import Sequence
from typing import Any

from pet_loader._base.checks import literal
from pet_loader._io.yaml_files import yaml_value
from pet_loader.config._tree import nearest
from pet_loader.errors import ConfigError

_PATH_ENDINGS = "root", "_file", "_directory", "exp_save"


def parse_overrides(overrides: Sequence[Any] | None) -> list[tuple[str, Any]]:
    """Returns each key with the value that its text spells."""
    words = list(overrides or ())
    if len(words) % 2:
        raise ConfigError(f"Overrides are keys and values in turn, got {words}.")
    pairs = zip(map(str, words[::2]), words[1::2], strict=True)
    return [(key, parse_value(key, value)) for key, value in pairs]


def parse_value(key: str, value: Any) -> Any:
    """Reads text as a Python literal, or else as YAML. A path and empty text stay as they are."""
    if not isinstance(value, str) or not value or names_a_path(key):
        return value
    parsed = literal(value)
    is_literal = parsed is not value
    return parsed if is_literal else yaml_value(value, key)


def names_a_path(key: str) -> bool:
    """Tells whether a key's value is a path, which may look like a number."""
    return key.lower().endswith(_PATH_ENDINGS)


def overridden(
    tree: dict[str, Any], overrides: Sequence[Any], *, may_add: bool = False
) -> dict[str, Any]:
    """Returns a copy of nested dicts and lists with overrides set. A number in a key is an index.

    Every key must exist. With `may_add`, its last part may be new, except at the top level.
    """
    tree = _unshared(tree)
    for key, value in parse_overrides(overrides):
        *path, last = key.split(".")
        node = tree
        for part in path:
            node = node[_entry(node, part, key)]
        is_addable = may_add and path and isinstance(node, dict)
        node[last if is_addable else _entry(node, last, key)] = value
    return tree


def _entry(node: Any, part: str, key: str) -> Any:
    """Returns the key or index under which a node has this part of a dotted key."""
    if isinstance(node, dict) and part in node:
        return part
    if isinstance(node, list) and part in map(str, range(len(node))):
        return int(part)
    hint = nearest(part, node) if isinstance(node, dict) else ""
    raise ConfigError(f"Unknown key in overrides: {key}.{hint}")


def _unshared(value: Any) -> Any:
    """Returns a copy in which YAML's aliases are separate, so that an override changes one key."""
    if isinstance(value, dict):
        return {key: _unshared(entry) for key, entry in value.items()}
    return [_unshared(entry) for entry in value] if isinstance(value, list) else value
