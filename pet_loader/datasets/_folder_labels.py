"""Gives image files their classes: by folder, by re-identification names, or from a list."""

import os
import re
import unicodedata
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pet_loader.datasets._json import summary
from pet_loader.datasets._listing import natural_key
from pet_loader.datasets._text import as_text, read_bytes
from pet_loader.errors import AnnotationError, DataWarning

_REID_NAME = re.compile(rb"(-?\d+)_c(\d+)")  # 0002_c1s1_000451_03.jpg, 0001_c2_f0046182.jpg
_JUNK_IDENTITY = -1
_SPLITS = {"train", "val", "test", "training", "validation", "query", "bounding_box_train"}


class Classified(NamedTuple):
    """Files with the names of their classes."""

    names: np.ndarray  # bytes, relative to the root
    classes: np.ndarray  # bytes
    identities: bool = False  # the classes are published numbers
    cameras: np.ndarray | None = None


def read_lines(path: str) -> list[str]:
    """Returns a UTF-8 text file's lines, stripped, without blank ones at the end."""
    try:
        text = as_text(read_bytes(path))
    except AnnotationError as error:
        raise AnnotationError(f"'{path}' cannot be read: {error}.") from None
    return [line.strip() for line in text.rstrip().splitlines()]


def by_layout(root: str, names: np.ndarray, facts: Mapping[str, Any]) -> Classified:
    """Returns the files' classes, from their folders, or from their names if there is no folder."""
    if facts["junk"]:
        warn(root, summary("tools' folders are not classes", facts["junk"]))
    if facts["empty"]:
        warn(root, summary("folders without images get no label", sorted(facts["empty"])))
    if not len(names):
        return Classified(names, names)
    folders = np.char.rpartition(names, b"/")[:, 0]
    loose = folders == b""
    if loose.all():
        return _by_name(root, names)
    if loose.any():
        warn(
            root,
            summary("images outside a class folder are skipped", [*map(os.fsdecode, names[loose])]),
        )
    if len(splits := sorted(_SPLITS & {folder.lower() for folder in facts["folders"]})) > 1:
        warn(root, f"it holds the splits {splits}, so the root is probably one level too high")
    kept = ~loose if loose.any() else slice(None)  # a view shares the cache's pages
    return Classified(names[kept], np.char.rpartition(folders[kept], b"/")[:, 2])


def by_list(path: str) -> Classified:
    """Returns the files of a VehicleID list, whose lines are an image's stem and its identity."""
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        match = re.fullmatch(r"(.+?)\s+(\d{1,18})", line)
        if line and match is None:
            raise AnnotationError(
                f"Line {number} of '{path}' should be an image name and a number, got {line!r:.80}."
            )
        if match:
            name = match[1].replace("\\", "/")
            rows.append(
                ((name if os.path.splitext(name)[1] else f"{name}.jpg").encode(), match[2].encode())
            )
    if not rows:
        raise AnnotationError(f"'{path}' lists no images.")
    names, classes = np.array(rows, bytes).reshape(-1, 2).T
    return Classified(names, classes, identities=True)


def number_classes(
    root: str, found: Classified, class_map: Mapping[str, int] | None, renumber: bool
) -> tuple[dict[str, int], np.ndarray]:
    """Returns each class's label, and each file's; -1 for a class that the map leaves out."""
    unique, positions = np.unique(found.classes, return_inverse=True)
    classes = [os.fsdecode(name) for name in unique.tolist()]
    if class_map is None:
        ordered = sorted(classes, key=lambda name: (natural_key(name), name))
        published = found.identities and not renumber
        class_map = {name: int(name) if published else label for label, name in enumerate(ordered)}
    loosely = {spelling(str(name)): label for name, label in class_map.items()}
    labels = [class_map.get(name, loosely.get(spelling(name), -1)) for name in classes]
    # Either may be a subset of the other. If neither is, a name is probably misspelt.
    if -1 in labels and not set(class_map.values()) <= set(labels):
        skipped = [name for name, label in zip(classes, labels, strict=True) if label < 0]
        problem = (
            "the class map names classes without a folder, and folders that it lacks are skipped"
        )
        warn(root, summary(problem, skipped))
    return dict(class_map), np.array(labels, np.int64)[positions]


def spelling(name: str) -> str:
    """Returns a class name without what editors, file systems and locales change in it."""
    text = name.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    return unicodedata.normalize("NFKC", text).rstrip("/")


def read_class_map(class_map: Any, root: str) -> Mapping[str, int] | None:
    """Returns the labels that a file of one folder name per line gives."""
    if isinstance(class_map, Mapping) or not class_map:
        return class_map or None
    tried = [os.path.expanduser(class_map), os.path.join(root, class_map)]
    path = next(filter(os.path.isfile, tried), None)
    if path is None:
        raise FileNotFoundError(
            f"Class map '{class_map}' not found, neither as given nor under '{root}'."
        )
    labels: dict[str, int] = {}
    for label, name in enumerate(read_lines(path)):
        if not name or name in labels:
            problem = (
                f"repeats {name!r}" if name else "is blank, which would shift the labels after it"
            )
            raise AnnotationError(f"Line {label + 1} of class map '{path}' {problem}.")
        labels[name] = label
    if not labels:
        raise AnnotationError(f"Class map '{path}' is empty.")
    return labels


def readable_names(root: str) -> dict[str, str]:
    """Returns meanings by `spelling`, from a label_mapping.txt in the root or beside it."""
    places = (os.path.join(folder, "label_mapping.txt") for folder in (root, os.path.dirname(root)))
    path = next(filter(os.path.isfile, places), None)
    pairs = (re.split(r"[\s:,]+", line, maxsplit=1) for line in (read_lines(path) if path else ()))
    return {spelling(pair[0]): pair[1] for pair in pairs if len(pair) == 2}


def warn(root: str, problem: str) -> None:
    """Gives a warning that names the folder."""
    warnings.warn(f"Image folder '{root}': {problem}.", DataWarning, stacklevel=4)


def _by_name(root: str, names: np.ndarray) -> Classified:
    matches = []
    for name in names.tolist():
        if (match := _REID_NAME.match(name)) is None:
            raise RuntimeError(
                f"Found 0 images in subfolders of {root}, only loose ones such as "
                f"{os.fsdecode(name)!r}. Expected <root>/<class>/<image>, or re-identification "
                "names such as 0002_c1s1_000451_03.jpg."
            )
        matches.append(match.groups())
    classes, cameras = np.array(matches, bytes).T
    kept = classes.astype(np.int64) != _JUNK_IDENTITY
    return Classified(names[kept], classes[kept], True, cameras[kept].astype(np.int64))
