"""Numbers classes, in their natural order or as a class map says."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pet_loader._base import checks, faults, locations
from pet_loader._io import storage
from pet_loader._io.image_names import natural_key
from pet_loader._io.records import summary
from pet_loader._io.text import read_lines
from pet_loader.datasets._classified import Classified, warn_about_folder
from pet_loader.datasets._folder_options import PREFIX
from pet_loader.errors import AnnotationError, with_kind

MOST_CLASSES = 1_000_000  # a larger label is an id, and is left out of the list of classes

_SEPARATOR = r"[\s:,;]+"
_NAME_AND_LABEL = re.compile(rf"(?P<name>.*[^\s:,;]){_SEPARATOR}(?P<label>\d{{1,18}})")
_LABEL_AND_NAME = re.compile(rf"(?P<label>\d{{1,18}}){_SEPARATOR}(?P<name>.+)")
_NAME_AND_MEANING = re.compile(rf"(?P<name>[^\s:,;]+)(?:{_SEPARATOR}(?P<meaning>.*))?")


@dataclass(frozen=True)
class ClassMap:
    """The label of each class, and readable names by `spelling`."""

    labels: Mapping[str, int]
    meanings: Mapping[str, str] = field(default_factory=dict)

    def labels_of(self, classes: Sequence[str]) -> list[int]:
        """Returns each class's label, or -1."""
        loosely = {spelling(str(name)): label for name, label in self.labels.items()}
        return [self.labels.get(name, loosely.get(spelling(name), -1)) for name in classes]


def spelling(name: str) -> str:
    """Returns a class name without what editors, file systems and locales change in it."""
    text = name.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    return unicodedata.normalize("NFKC", text).rstrip("/")


def in_natural_order(classes: Collection[str]) -> ClassMap:
    """Numbers the classes from 0."""
    ordered = sorted(classes, key=lambda name: (natural_key(name), name))
    return ClassMap({name: label for label, name in enumerate(ordered)})


def number_classes(
    root: str, found: Classified, given: ClassMap | None, *, is_train: bool
) -> tuple[ClassMap, list[int]]:
    """Returns the class map in use, and the label of each found class; -1 if the map lacks it."""
    if given is None:
        are_test_identities = found.numbering == "identities" and not is_train
        given = in_natural_order(found.classes)
        if found.numbering == "numbers" or are_test_identities:
            given = ClassMap({name: int(name) for name in given.labels})
    labels = given.labels_of(found.classes)
    if found.numbering == "numbers" and max(labels, default=0) < 0:
        numbers = list(map(int, found.classes))
        if set(numbers) <= set(given.labels.values()):  # the map only gives the numbers names
            return given, numbers
    # Either may be a subset of the other. If neither is, a name is probably misspelt.
    if -1 in labels and max(labels) >= 0 and (unmatched := unmatched_names(given, labels)):
        skipped = [name for name, label in zip(found.classes, labels, strict=True) if label < 0]
        problem = "the class map names classes without images, and those that it lacks are skipped"
        warn_about_folder(root, problem, skipped, unmatched, "class-map")
    return given, labels


def unmatched_names(class_map: ClassMap, labels: Collection[int]) -> str:
    """Returns a sentence on the map's names that none of these labels stands for, or ""."""
    used = {*labels, -1}
    names = [name for name, label in class_map.labels.items() if label not in used]
    return summary("These names of the class map match no class", names) + "." if names else ""


def names_by_label(class_map: ClassMap, meanings: Mapping[str, str], *, fill: bool) -> list[str]:
    """Returns the readable names in order. With `fill`, an unused label is its own name."""
    labels = class_map.labels
    ordered = sorted((name for name in labels if labels[name] >= 0), key=labels.__getitem__)
    names = [meanings.get(spelling(str(name)), name) for name in ordered]
    if not fill:
        return names
    named: dict[int, str] = {}
    for name, readable in zip(ordered, names, strict=True):
        named.setdefault(labels[name], readable)  # of classes that share a label, the first
    return [named.get(label, str(label)) for label in range(max(named) + 1)]


def read_class_map(given: Any, root: str, candidates: Collection[str]) -> ClassMap | None:
    """Returns the map of a mapping, a list of names, or a file.

    A file's lines may have two fields. They are read in the way that fits most `candidates`, the
    names that classes may have.
    """
    if not given:
        return None
    if isinstance(given, Mapping):
        check = checks.integer(-1)
        return ClassMap(
            {
                name: checks.checked(f"{PREFIX}class_map[{name!r}]", label, check)
                for name, label in given.items()
            }
        )
    if isinstance(given, list | tuple):
        return _checked([(str(name), label) for label, name in enumerate(given)], "class_map")
    tried = [locations.named(given), os.path.join(root, given)]
    if (path := next(filter(storage.isfile, tried), None)) is None:
        message = f"Class map '{given}' not found, neither as given nor under '{root}'."
        raise with_kind(FileNotFoundError(message), "not-found", path=os.fspath(given))
    lines = read_lines(path)
    if not lines:
        raise AnnotationError(f"Class map '{path}' is empty.", kind="class-map", path=path)
    known = set(map(spelling, candidates))
    entries, meanings = max(
        _readings(lines),
        key=lambda reading: len(known.intersection(spelling(name) for name, _ in reading.entries)),
    )
    return ClassMap(_checked(entries, path).labels, meanings)


def read_meanings(root: str, given: str = "") -> dict[str, str]:
    """Returns readable names by `spelling`: from `given`, or a label_mapping.txt near the root."""
    beside_root = [
        os.path.join(folder, "label_mapping.txt") for folder in (root, os.path.dirname(root))
    ]
    path = next(filter(storage.isfile, [given, *beside_root]), None)
    return _meanings(read_lines(path)) if path else {}


def _meanings(lines: Sequence[str]) -> dict[str, str]:
    matches = filter(None, map(_NAME_AND_MEANING.fullmatch, lines))
    return {spelling(match["name"]): match["meaning"] for match in matches if match["meaning"]}


class _Reading(NamedTuple):
    entries: list[tuple[str, int]]  # each line's name and label
    meanings: dict[str, str]


def _readings(lines: Sequence[str]) -> list[_Reading]:
    """Returns each way in which the lines of a class map can be read."""
    readings = [_Reading([(line, label) for label, line in enumerate(lines)], {})]
    for pattern in _NAME_AND_LABEL, _LABEL_AND_NAME:
        matches = list(filter(None, map(pattern.fullmatch, lines)))
        if len(matches) == len(lines):
            entries = [(match["name"], int(match["label"])) for match in matches]
            readings.append(_Reading(entries, {}))
    first_words = [re.split(_SEPARATOR, line, maxsplit=1)[0] for line in lines]
    entries = [(name, label) for label, name in enumerate(first_words)]
    return [*readings, _Reading(entries, _meanings(lines))]


def _checked(entries: Sequence[tuple[str, int]], path: str) -> ClassMap:
    labels: dict[str, int] = {}
    for number, (name, label) in enumerate(entries, 1):
        if name and name not in labels:
            labels[name] = label
            continue
        fault = f"repeats {name!r}" if name else "is blank, which would shift the labels after it"
        message = f"Line {number} of class map '{path}' {fault}."
        faults.report(
            AnnotationError(message, kind="class-map", path=path, record=f"line {number}")
        )
    return ClassMap(labels)
