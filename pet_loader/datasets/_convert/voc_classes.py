"""Chooses the categories of VOC XML files, alike for all splits of a dataset."""

import contextlib
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pet_loader._io.image_names import natural_key
from pet_loader._io.records import summary
from pet_loader._io.text import read_lines
from pet_loader._io.xml_files import read_xml
from pet_loader.datasets._convert.source import AnyPath
from pet_loader.datasets._convert.voc_layout import Layout
from pet_loader.errors import AnnotationError, ConfigError, DataWarning

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)

Classes = AnyPath | Sequence[str] | None

_CVAT_LIST = "labelmap.txt"  # name:colour:parts:actions
_LISTS = _CVAT_LIST, "classes.txt", "labels.txt"
_BACKGROUNDS = "background", "__background__", "_background_", "__ignore__"


class Categories:
    """Names with ids from 1. `origin` says where they are from."""

    def __init__(self, names: Sequence[str], origin: str):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ConfigError(f"The classes of {origin} repeat {repeated[0]!r}.", record="classes")
        self.names, self.origin = list(names), origin
        exact = {name: category_id for category_id, name in enumerate(names, 1)}
        self._ids = {name.lower(): exact[name] for name in reversed(names)} | exact

    def id_of(self, name: str) -> int | None:
        """Returns a name's id. Its case matters only where it tells two classes apart."""
        return self._ids.get(name, self._ids.get(name.lower()))


def choose_categories(root: Path, layout: Layout, given: Classes) -> Categories:
    """Returns those given; else VOC's, if they suffice; else a tool's list; else all names."""
    if given == "voc":
        return Categories(VOC_CLASSES, "VOC")
    if isinstance(given, str | os.PathLike):
        return _from_file(Path(os.path.expanduser(given)), ())
    if given is not None:
        return Categories([str(name) for name in given], "the argument")
    names = _names_in({*layout.every_file, *layout.files})
    others = [name for name in names if name.lower() not in VOC_CLASSES]
    if not others:
        return Categories(VOC_CLASSES, "VOC")
    for path in (folder / name for folder in (root, layout.xml_directory) for name in _LISTS):
        if path.is_file():
            return _from_file(path, names)
    cases = Counter(name.lower() for name in names)
    if alike := [name for name in names if cases[name.lower()] > 1 and len(name) > 1]:
        _warn(root, "names that differ only in case are separate classes", alike)
    if 2 * (len(names) - len(others)) > len(VOC_CLASSES):
        _warn(root, "names beside VOC's give the classes other ids than in VOC", others)
    return Categories(names, "the XML files")


def _names_in(files: Iterable[Path]) -> list[str]:
    names: set[str] = set()
    for path in files:
        # A fault matters only in the split that is converted, and is raised then.
        with contextlib.suppress(AnnotationError, OSError):
            names.update(
                element.findtext("name", "").strip() for element in read_xml(path).findall("object")
            )
    return sorted(names - {""}, key=lambda name: (natural_key(name), name))


def _from_file(path: Path, used: Collection[str]) -> Categories:
    names = [line for line in read_lines(str(path)) if line and not line.startswith("#")]
    if path.name == _CVAT_LIST:
        names = [line.rsplit(":", 3)[0] for line in names]
    names = [name for name in names if name not in _BACKGROUNDS or name in used]
    return Categories(names, f"'{path}'")


def _warn(root: Path, problem: str, names: Sequence[str]) -> None:
    message = f"In '{root}', {summary(problem, names)}. Correct them, or give the classes."
    warning = DataWarning(message, kind="class-lists", path=str(root), count=len(names))
    warnings.warn(warning, stacklevel=5)
