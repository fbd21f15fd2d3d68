"""Builds a config from a file, its bases and overrides."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pet_loader._base.checks import literal
from pet_loader._io.yaml_files import read_yaml
from pet_loader.config._keys import KEYS
from pet_loader.config._lookup import has, lookup
from pet_loader.config._overrides import names_a_path, parse_overrides, parse_value
from pet_loader.config._recognise import relative_of
from pet_loader.config._relatives import MASKRCNN_BENCHMARK, PARSING_RCNN, PET, QANET, Relative
from pet_loader.config._tree import Config, assign, checked_values, nearest, warn_of_unread_keys
from pet_loader.config._unread import KNOWN
from pet_loader.errors import ConfigError, with_kind

_CATALOG = "DATA.CATALOG"
_DESCENDANTS_KEYS = PARSING_RCNN.names() | QANET.names()


def load_config(
    path: str | os.PathLike[str] | None = None, overrides: Sequence[Any] | None = None
) -> Config:
    """Returns a checked config with every default filled in. Other sections stay as they are.

    >>> load_config(overrides=["TRAIN.BATCH_SIZE", 4]).TRAIN.BATCH_SIZE
    4

    Args:
        path: A YAML file. Its `_BASE_` key may name another, relative to it, to start from. All
            other relative paths in a config start at the working directory.
        overrides: Dotted keys and their values in turn. Values may be command-line strings.
    """
    cfg = Config() if path is None else _read(Path(os.path.expanduser(path)), ())
    file = None if path is None else os.fspath(path)
    try:
        pairs = parse_overrides(overrides)
        for key, value in pairs:
            _override(cfg, key, value)
        relative, values = relative_of(cfg), checked_values(cfg)
        warn_of_unread_keys(cfg, values, file)
        for key, _ in pairs:
            if (name := relative.name_of(key)) != key:
                message = f"In a {relative.name} config, set {name}, not {key}."
                raise ConfigError(message, record=key)
        _fill_in(cfg, relative, values)
    except ConfigError as error:
        where = "" if file is None else f"Config '{file}': "
        raise ConfigError(
            f"{where}{error}", kind=error.kind, path=file, record=error.record
        ) from None
    return cfg


def _fill_in(cfg: Config, relative: Relative, values: Mapping[str, Any]) -> None:
    """Writes the checked values under the config's own names, so that it reads the same again."""
    is_descendant = relative not in (PET, MASKRCNN_BENCHMARK)
    for key, value in values.items():
        name = relative.name_of(key)
        if is_descendant and name == "MODEL.HAS_BOX":  # it would make the config Pet's
            continue
        if key in relative.checks:  # its value is spelt otherwise than ours
            value = literal(lookup(cfg, name)) if has(cfg, name) else relative.renamed[key][1]
        assign(cfg, name, value)


def _read(path: Path, children: tuple[Path, ...]) -> Config:
    if (real := Path(os.path.realpath(path))) in children:
        raise ConfigError(f"Config file '{path}' is its own _BASE_.", path=str(path))
    tree = read_yaml(path)
    base = tree.pop("_BASE_", None)
    cfg = Config()
    if base is not None:
        if not isinstance(base, str) or not base.isprintable():
            raise ConfigError(
                f"Config file '{path}': _BASE_ takes one file, got {base!r:.80}.",
                path=str(path),
                record="_BASE_",
            )
        if not os.path.isfile(file := path.parent / os.path.expanduser(base)):
            message = f"Config file '{file}', the _BASE_ of '{path}', not found."
            raise with_kind(FileNotFoundError(message), "not-found", path=str(file))
        cfg = _read(file, (*children, real))
    _merge(cfg, tree)
    return cfg


def _merge(cfg: Config, tree: Mapping[str, Any]) -> None:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            if not isinstance(cfg.get(key), Config):
                cfg[key] = Config()
            _merge(cfg[key], value)
        elif value is not None or not isinstance(cfg.get(key), Config):  # an empty block adds none
            cfg[key] = value


def _override(cfg: Config, key: str, value: Any) -> None:
    is_read = key in KNOWN or key in _DESCENDANTS_KEYS or key.startswith(f"{_CATALOG}.")
    if not is_read and not has(cfg, key):
        raise ConfigError(f"Unknown key in overrides: {key}.{nearest(key, KEYS)}", record=key)
    if isinstance(value, str) and not value and not names_a_path(key):
        value = None
    if isinstance(value, Mapping) and key in KNOWN - KEYS.keys():
        for inner, inner_value in value.items():
            inner_key = f"{key}.{inner}"
            _override(cfg, inner_key, parse_value(inner_key, inner_value))
        return
    for part in reversed(key.split(".")):
        value = {part: value}
    _merge(cfg, value)
