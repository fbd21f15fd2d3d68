"""Image files with the names of their classes, before those are numbered."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pet_loader._base.dropped import Dropped
from pet_loader._base.strings import Strings
from pet_loader._io.records import summary
from pet_loader.errors import DataWarning


@dataclass(frozen=True, kw_only=True)
class Classified:
    """What a folder's layout or a label list says.

    Attributes:
        names: The files, relative to the root.
        classes: The distinct names of classes.
        class_ids: Each file's position in `classes`, or -1 if it is among the `dropped`.
        numbering: "names" are numbered in order. "numbers" are labels as they stand. "identities"
            are so in testing, and are numbered in order for training.
        cameras: Each file's camera, for re-identification.
        unit: What `dropped` counts.
        total: How many of those there are.
        dropped: What has been left out.
        restore_hints: How to get the choices of the first release, if they differ.
    """

    names: Strings
    classes: list[str]
    class_ids: np.ndarray
    numbering: Literal["names", "numbers", "identities"] = "names"
    cameras: np.ndarray | None = None
    unit: str = "files"
    total: int
    dropped: list[Dropped]
    restore_hints: list[str] = field(default_factory=list)


def factorize(values: Iterable[str | None]) -> tuple[list[str], np.ndarray]:
    """Returns the distinct values, and each value's position among them; -1 for None."""
    ids: dict[str, int] = {}
    positions = [-1 if value is None else ids.setdefault(value, len(ids)) for value in values]
    return list(ids), np.array(positions, np.int64)


def warn_about_folder(
    root: str, problem: str, examples: Sequence[str] = (), advice: str = "", kind: str = "folder"
) -> None:
    """Gives a warning that names the folder, with the count and the first of the examples."""
    text = summary(problem, examples) if examples else problem
    message = f"Image folder '{root}': {text}. {advice}".strip()
    warning = DataWarning(message, kind=kind, path=root, count=len(examples) or 1)
    warnings.warn(warning, stacklevel=4)
