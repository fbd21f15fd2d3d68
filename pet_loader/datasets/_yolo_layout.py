"""What a YOLO dataset's data.yaml says, and where the images and labels of a split lie."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pet_loader._base import checks, dropped, locations
from pet_loader._base.dropped import Dropped
from pet_loader._io import storage
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of, image_path
from pet_loader._io.listing import list_images
from pet_loader._io.text import read_lines
from pet_loader._io.yaml_files import read_yaml
from pet_loader.datasets._class_map import MOST_CLASSES
from pet_loader.datasets._listed import checked_flip_idx
from pet_loader.errors import ConfigError, DataWarning, with_kind

_VALIDATION = "val", "valid", "validation"
_SPLITS = "train", *_VALIDATION, "test", "minival"
_PROBED_LINES = 20  # of a list, to find the folder in which its paths start


@dataclass(frozen=True, kw_only=True)
class DataFile:
    """A checked data.yaml. `keypoint_shape` is the count, and the numbers of each."""

    path: str
    keys: Mapping[str, Any]
    classes: list[str]
    keypoint_shape: tuple[int, int] | None
    flip_idx: list[int] | None

    @property
    def splits(self) -> list[str]:
        """The splits that it names."""
        return [split for split in _SPLITS if self.keys.get(split)]


def read_data_file(given: str) -> DataFile:
    """Reads a YAML file, or the one in a folder. Its `download` script is never run."""
    path = locations.absolute(_yaml_in(given) if storage.isdir(given) else given)
    locations.name_its_folder(path)
    keys = read_yaml(path)
    try:
        shape = checks.checked("kpt_shape", keys.get("kpt_shape"), checks.optional(_keypoint_shape))
        flip_idx = checked_flip_idx(keys.get("flip_idx"), shape[0]) if shape else None
        classes = _classes(keys)
    except ConfigError as error:
        message = f"Config file '{path}': {error}"
        raise ConfigError(message, kind=error.kind, path=path, record=error.record) from None
    return DataFile(path=path, keys=keys, classes=classes, keypoint_shape=shape, flip_idx=flip_idx)


def split_images(data: DataFile, split: str, root: str) -> tuple[list[str], list[Dropped]]:
    """Returns the sorted paths of a split's images, and what its folders hold besides."""
    spellings = (split, *_VALIDATION) if split in _VALIDATION else (split,)
    key = next((key for key in spellings if data.keys.get(key)), None)
    if key is None:
        has = ", ".join(data.splits) or "none"
        message = f"Config file '{data.path}' has no split {split!r}. It has {has}."
        raise ConfigError(message, path=data.path, record=split)
    entries = data.keys[key] if isinstance(data.keys[key], list) else [data.keys[key]]
    images, drops = [], []
    for entry in entries:
        source, base = _find(data, key, _path_in(data, key, entry), root)
        if storage.isdir(source):
            listing = list_images(source)
            found = [os.path.join(source, os.fsdecode(name)) for name in listing.names.tolist()]
            unlisted = [drop for drop in listing.dropped("") if drop.count]
            drops += [replace(drop, keep="") for drop in unlisted]
        elif extension_of(source) in IMAGE_EXTENSIONS:
            found = [source]
        else:
            found = _listed_images(source, base)
        if not found:
            message = f"'{source}', the {key} of '{data.path}', has no images."
            message = f"{message} {dropped.summary(drops)}".strip()
            raise with_kind(FileNotFoundError(message), "not-found", path=source)
        images += found
    dropped.announce(data.path, drops)
    return sorted(images), drops


def label_path(image: str) -> str:
    """Returns an image's label file: its last folder "images" becomes "labels", if it has one."""
    return os.path.splitext("/labels/".join(image.rsplit("/images/", 1)))[0] + ".txt"


def _yaml_in(folder: str) -> str:
    names = sorted(name for name in storage.listdir(folder) if name.endswith((".yaml", ".yml")))
    names = ["data.yaml"] if "data.yaml" in names else [n for n in names if n[0] != "."]
    if len(names) != 1:
        message = f"'{folder}' should hold one YAML file, but has {names}. Name the file."
        raise with_kind(FileNotFoundError(message), "not-found", path=folder)
    return os.path.join(folder, names[0])


def _keypoint_shape(value: object) -> tuple[int, int]:
    count, numbers = checks.pair(value)
    if numbers not in (2, 3):
        raise checks.Expected("the number of keypoints, and then 2 or 3")
    return count, numbers


def _classes(keys: Mapping[str, Any]) -> list[str]:
    count = checks.checked("nc", keys.get("nc"), checks.optional(checks.integer(1, MOST_CLASSES)))
    names = keys.get("names")
    if names is None and count is not None:
        return [f"class_{label}" for label in range(count)]
    if isinstance(names, dict):
        by_text = {str(label): name for label, name in names.items()}
        if by_text.keys() != set(map(str, range(len(names)))):
            needed = f"the labels 0 to {len(names) - 1}"
            raise ConfigError(f"names should have {needed}, got {[*names]!r:.200}.", record="names")
        names = [by_text[str(label)] for label in range(len(names))]
    if not isinstance(names, list) or not names or None in names:
        message = f"names takes a list of classes, or one for each label, got {names!r:.200}."
        raise ConfigError(message, record="names")
    if count not in (None, len(names)):
        raise ConfigError(f"nc is {count}, but names has {len(names)} classes.", record="nc")
    return list(map(str, names))


def _path_in(data: DataFile, key: str, value: object) -> str:
    if not isinstance(value, str | int) or "\0" in str(value):  # a folder may be called 2024
        message = f"Config file '{data.path}': {key} takes a path, got {value!r:.200}."
        raise ConfigError(message, path=data.path, record=key)
    return os.path.expanduser(str(value).replace("\\", "/"))


def _find(data: DataFile, key: str, entry: str, root: str) -> tuple[str, str]:
    """Returns the folder or file that a split's entry names, and the dataset's root."""
    folder, stated = os.path.dirname(data.path), _path_in(data, "path", data.keys.get("path") or "")
    # Tools differ in where relative paths start: at the file, above it, or where they were run.
    elsewhere = [os.path.dirname(folder), os.getcwd()]
    if root:
        tiers = [[root]]
    elif stated:
        tiers = [[os.path.join(start, stated) for start in (folder, *elsewhere)], [folder]]
    else:
        tiers = [[folder], elsewhere if entry.startswith((f"{Path(folder).name}/", "../")) else []]
    # Roboflow writes ../train/images for a folder beside the file.
    spellings = dict.fromkeys([entry, entry.removeprefix("../")])
    tried: dict[str, str] = {}
    for tier, bases in enumerate(tiers):
        paths = {locations.absolute(os.path.join(b, s)): b for b in bases for s in spellings}
        if tier and not stated:  # only if it leads back to this dataset
            paths = {path: base for path, base in paths.items() if path.startswith(f"{folder}/")}
        found = _distinct(filter(storage.exists, paths))
        if len(found) > 1:
            message = (
                f"Config file '{data.path}': {key} may mean '{found[0]}' or '{found[1]}'. Write "
                "its full path there."
            )
            raise ConfigError(message, path=data.path, record=key)
        if found and tier and stated:
            message = (
                f"Config file '{data.path}': its path '{stated}' has no '{entry}', so "
                f"'{found[0]}' is read."
            )
            warning = DataWarning(message, kind="no-effect", path=data.path, record="path")
            warnings.warn(warning, stacklevel=4)
        if found:
            return found[0], locations.absolute(paths[found[0]])
        tried |= paths
    message = (
        f"The {key} of '{data.path}' was not found. Tried {', '.join(map(repr, tried))}. Correct "
        "the file, or pass the dataset's folder as root."
    )
    raise with_kind(FileNotFoundError(message), "not-found", path=data.path, record=key)


def _distinct(paths: Iterable[str]) -> list[str]:
    """Returns the first of the paths to each place."""
    firsts: dict[str, str] = {}
    for path in paths:
        firsts.setdefault(locations.real(path), path)
    return list(firsts.values())


def _listed_images(path: str, root: str) -> list[str]:
    """Returns the images of a list. Its paths start at the list, the root or the working folder."""
    lines = [line.replace("\\", "/") for line in read_lines(path)]
    names = [_listed_image(path, number, line) for number, line in enumerate(lines, 1) if line]
    folder = os.path.dirname(path)
    probes = [name for name in names if not name.startswith(("/", "./"))][:_PROBED_LINES]
    start = max(
        (folder, root, os.getcwd()),
        key=lambda start: sum(storage.exists(os.path.join(start, name)) for name in probes),
    )
    paths = (image_path(folder if n[:2] == "./" else start, os.fsencode(n)) for n in names)
    return list(map(locations.absolute, paths))


def _listed_image(path: str, number: int, line: str) -> str:
    name = locations.listed(os.path.expanduser(line))
    if locations.has_secret(line):
        fault = locations.LISTED_SECRET
    elif extension_of(name) not in IMAGE_EXTENSIONS:
        fault = f"should be an image's path, got {line!r:.80}"
    else:
        return name
    message = f"Line {number} of '{path}' {fault}."
    raise ConfigError(message, kind="label-list", path=path, record=f"line {number}")
