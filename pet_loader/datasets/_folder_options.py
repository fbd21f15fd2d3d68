"""The options of an image folder, which are the keys of `annotation_fields.cls`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from pet_loader._base import checks
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader._io import image_names
from pet_loader.errors import DataWarning

PREFIX = "annotation_fields.cls."

_LIST_KEYS = "identities", "image_column", "label_column", "split"
_TREE_KEYS = "class_folder", "extensions", "keep_hidden"


@dataclass(frozen=True, kw_only=True)
class FolderOptions:
    """The checked options. None leaves the choice to the loader, which warns if it is unsure."""

    class_map: str | os.PathLike[str] | Mapping[str, int] | Sequence[str] | None = None
    class_folder: str | int | None = None  # "parent", or a depth below the root
    extensions: tuple[str, ...] = image_names.IMAGE_EXTENSIONS
    keep_hidden: bool = False
    identities: bool | None = None
    image_column: str | int | None = None
    label_column: str | int | None = None
    split: list[str] | None = None


def read_options(block: object, *, has_list: bool) -> FolderOptions:
    """Returns the options, with a warning for each that is misspelt or has no effect."""
    block = checks.checked(PREFIX[:-1], block, checks.mapping)
    given = {key: value for key, value in block.items() if value is not None}
    warn_of_near_misses(given, [field.name for field in fields(FolderOptions)], PREFIX)
    for key in _TREE_KEYS if has_list else _LIST_KEYS:
        if key in given:
            given_list = "with" if has_list else "without"
            message = f"{PREFIX}{key} has no effect {given_list} a label list as annotation_file."
            warnings.warn(DataWarning(message, kind="no-effect", record=PREFIX + key), stacklevel=3)
    values = {
        key: checks.checked(PREFIX + key, value, _CHECKS[key])
        for key, value in given.items()
        if key in _CHECKS
    }
    return FolderOptions(**values)


def _class_folder(value: Any) -> str | int:
    if value in ("parent", "top"):
        return 1 if value == "top" else value
    try:
        return checks.integer(1)(value)
    except checks.Expected:
        raise checks.Expected("top, parent, or a depth of at least 1") from None


def _class_map(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike | Mapping | list | tuple):
        raise checks.Expected("a file, a list of names, or a mapping from names to labels")
    return value


def _column(value: Any) -> str | int:
    return value if isinstance(value, str) else checks.integer(1)(value)


_CHECKS: dict[str, checks.Check] = {
    "class_map": _class_map,
    "class_folder": _class_folder,
    "extensions": image_names.extensions,
    "keep_hidden": checks.boolean,
    "identities": checks.boolean,
    "image_column": _column,
    "label_column": _column,
    "split": checks.many(str),
}
