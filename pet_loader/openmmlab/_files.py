"""Reads configs and annotation files as plain data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pet_loader._base import limits
from pet_loader._io import storage
from pet_loader._io.json_text import read_json
from pet_loader._io.pickles import read_plain_pickle
from pet_loader._io.yaml_files import read_yaml
from pet_loader.errors import AnnotationError, ConfigError, with_kind
from pet_loader.openmmlab._scope import PLANNED_SCOPES, is_installed, toolbox_class

_SUFFIXES = ".pkl", ".pickle", ".json", ".yaml", ".yml"


class _NotADict(AnnotationError, TypeError):
    """Upstream raises `TypeError` for such a file."""


def load_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns a YAML config as nested dicts. Relative paths in it start at the working folder."""
    if Path(path).suffix == ".py":
        raise ConfigError(
            f"Config file '{path}' is Python, which is never run here. Read it with mmengine's "
            "Config.fromfile and pass its blocks, or save it as YAML.",
            path=os.fspath(path),
        )
    return read_yaml(Path(path).expanduser())


def read_named_config(path: Path) -> dict[str, Any]:
    """Returns the config that a command names. mmengine runs a Python file, as a trainer would."""
    if path.suffix != ".py":
        return load_config(path)
    if not is_installed("mmengine"):
        message = (
            f"Config file '{path}' is Python. Install mmengine to read it, or save it as YAML."
        )
        raise ConfigError(message, path=os.fspath(path))
    cfg = toolbox_class("mmengine.Config").fromfile(os.fspath(path))
    return cfg.to_dict()


def scope_of(cfg: Mapping[str, Any]) -> str | None:
    """Returns a config's `default_scope`, if its blocks cannot be built without one."""
    scope = cfg.get("default_scope")
    return scope if scope in PLANNED_SCOPES else None


def read_annotations(path: str) -> tuple[dict[str, Any], list[Any]]:
    """Returns a file's `metainfo` and `data_list`."""
    content = file_content(path)
    if not isinstance(content, dict):
        raise _NotADict(
            f"Annotation file '{path}' holds a {type(content).__name__}, but should hold a dict "
            "with metainfo and data_list.",
            path=path,
        )
    metainfo, entries = content.get("metainfo"), content.get("data_list")
    if not isinstance(metainfo, dict) or not isinstance(entries, list):
        found = {key: type(value).__name__ for key, value in content.items()}
        raise AnnotationError(
            f"Annotation file '{path}' needs a dict metainfo and a list data_list, but has "
            f"{found!r:.120}.",
            path=path,
        )
    return metainfo, entries


def file_content(path: str) -> Any:
    """Returns what an annotation file holds, as plain data."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        message = f"ann_file must end in one of {', '.join(_SUFFIXES)}, got '{path}'."
        raise ConfigError(message, path=path, record="ann_file")
    if not storage.isfile(path):
        message = f"Annotation file '{path}' not found. Check data_root and ann_file."
        raise with_kind(FileNotFoundError(message), "not-found", path=path)
    if (size := storage.status(path).st_size) > limits.ANNOTATION_BYTES.value:
        message = f"Annotation file '{path}' {limits.ANNOTATION_BYTES.refusal(size)}"
        raise AnnotationError(message, kind="limit", path=path)
    if suffix in (".pkl", ".pickle"):
        return read_plain_pickle(path)
    try:
        return read_json(path) if suffix == ".json" else read_yaml(path)
    except AnnotationError as error:
        message = f"Annotation file '{path}' cannot be read: {error}."
        raise AnnotationError(message, kind=error.kind, path=path) from None
    except ConfigError as error:
        raise _NotADict(f"An annotation file must hold a dict. {error}", path=path) from None
