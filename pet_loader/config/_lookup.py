"""Reads keys from anyone's tree: nested dicts, a yacs node, or objects with attributes."""

import inspect
from collections.abc import Mapping
from typing import Any

from pet_loader._base.checks import boolean, checked
from pet_loader.errors import ConfigError

MISSING: Any = object()


def lookup(tree: Any, key: str) -> Any:
    """Returns the value of a dotted key, or MISSING."""
    parts = key.split(".")
    for depth, part in enumerate(parts):
        if tree is None or tree is MISSING:
            return MISSING
        if isinstance(tree, str | int | float | list | tuple):
            where = ".".join(parts[:depth]) or "The config"
            message = f"{where} should be a block of keys such as {part}, got {tree!r}."
            raise ConfigError(message, record=where)
        tree = (
            tree.get(part, MISSING) if isinstance(tree, Mapping) else getattr(tree, part, MISSING)
        )
    return tree


def has(tree: object, key: str) -> bool:
    """Tells whether a config has a dotted key."""
    return lookup(tree, key) is not MISSING


def is_on(tree: object, key: str) -> bool:
    """Tells whether a switch is there and true."""
    return has(tree, key) and checked(key, lookup(tree, key), boolean)


def switches_on(tree: object, block: str) -> list[str]:
    """Returns the keys in a block that end in _ON and are true."""
    keys = (f"{block}.{name}" for name, _ in entries(lookup(tree, block)))
    return [key for key in keys if key.endswith("_ON") and is_on(tree, key)]


def entries(block: object) -> list[tuple[str, Any]]:
    """Returns the names and values in a block."""
    if isinstance(block, Mapping):
        return [(str(name), value) for name, value in block.items()]
    # Static, so that no property of the user's is run unless it is one of our blocks.
    names = [name for name in dir(block) if name[0] != "_"]
    found = [(name, inspect.getattr_static(block, name, None)) for name in names]
    return [
        (name, getattr(block, name) if isinstance(value, property) and name.isupper() else value)
        for name, value in found
        if not inspect.isroutine(value)
    ]
