"""Finds and checks the `data` node of a config."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pet_loader._base.checks import boolean, integer
from pet_loader._io.yaml_files import Keys, read_yaml
from pet_loader.config._lookup import MISSING, lookup
from pet_loader.config._overrides import parse_overrides
from pet_loader.config._tree import Config, assign, nearest
from pet_loader.errors import ConfigError
from pet_loader.tracking._component import checked

_PLACES = "train.track.data", "track.data", "data"
_BLOCKS = "datapipeline", "sampler", "transformer", "target"
_DEFAULTS = {
    "exp_name": "",
    "exp_save": "snapshots",
    "num_epochs": 1,
    "minibatch": 32,
    "num_workers": 4,
    "nr_image_per_epoch": 150000,
    "pin_memory": True,
}
_CHECKS = {
    "num_epochs": integer(1),
    "minibatch": integer(1),
    "num_workers": integer(0),
    "nr_image_per_epoch": integer(1),
    "pin_memory": boolean,
}


def load_config(path: str | os.PathLike[str], overrides: Sequence[Any] | None = None) -> Config:
    """Returns a YAML file's `data` node, which is at its top or at `train.track.data`.

    Args:
        path: The file. Relative paths inside it start at the working directory.
        overrides: Dotted keys within the node and their values, in turn. The block of each key
            must be in the file. Values may be command-line strings.
    """
    tree = read_yaml(Path(path).expanduser(), unread=_is_outside_data)
    try:
        node = data_node("track", tree)
        for key, value in parse_overrides(overrides):
            block = key.rpartition(".")[0]
            if block and lookup(node, block) is MISSING:
                raise ConfigError(f"Unknown block in overrides: {block}.")
            assign(node, key, _copied(value))
        return data_node("track", node)
    except ConfigError as error:
        message = f"Config '{path}': {error}"
        raise ConfigError(message, path=os.fspath(path), record=error.record) from None


def data_node(task: str, cfg: Any) -> Config:
    """Returns a copy of the `data` node with its defaults, given the node or a tree that has it."""
    tree = tree_of(task, cfg)
    candidates = (lookup(tree, key) for key in _PLACES)
    node = next((found for found in candidates if isinstance(found, Config)), tree)
    if "sampler" not in node:
        raise ConfigError(
            "A tracking config has a `data` node with a `sampler`, at its top or at "
            f"train.track.data. Found the keys {list(node)!r:.200}."
        )
    refuse_unknown(node, (*_DEFAULTS, *_BLOCKS), "data")
    return Config(checked(_DEFAULTS | node, _CHECKS, "data."))


def tree_of(task: str, cfg: Any) -> Config:
    """Returns a copy of the config that a builder was given."""
    if task != "track":
        raise ConfigError(f"The only task is 'track', got {task!r}.")
    tree = _copied(cfg)
    if not isinstance(tree, Config):
        raise ConfigError(f"The config should be a tree of keys, got {cfg!r:.60}; see load_config.")
    return tree


def block_at(node: Config, key: str) -> Mapping[str, Any]:
    """Returns the block at a dotted key. One that is absent or null is empty."""
    block = lookup(node, key)
    if block is MISSING or block is None:
        return {}
    if not isinstance(block, Mapping):
        raise ConfigError(f"data.{key} should be a block of keys, got {block!r}.")
    return block


def refuse_unknown(keys: Iterable[Any], known: Iterable[str], where: str) -> None:
    """Raises an error for the first key that is not known."""
    for key in keys:
        if key not in known:
            raise ConfigError(
                f"Unknown key {where}.{key}.{nearest(key, known)}", record=f"{where}.{key}"
            )


def _is_outside_data(keys: Keys) -> bool:
    """Tells whether a key neither leads to the `data` node nor lies in it."""
    if keys[0] in (*_DEFAULTS, *_BLOCKS):  # the file is the node itself
        return False
    places = (tuple(place.split(".")) for place in _PLACES)
    return not any(keys[: len(place)] == place[: len(keys)] for place in places)


def _copied(value: Any) -> Any:
    """Returns nested mappings or namespaces as `Config`s. YAML's aliases become separate."""
    if not isinstance(value, Mapping | os.PathLike) and hasattr(value, "__dict__"):
        is_tree = not callable(value) and not hasattr(value, "__len__")
        value = vars(value) if is_tree else value
    if isinstance(value, Mapping):
        return Config({key: _copied(entry) for key, entry in value.items()})
    return list(value) if isinstance(value, list) else value
