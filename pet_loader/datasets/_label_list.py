"""Gives images their classes from a label list or a CSV file."""

import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from pet_loader._base import faults, locations
from pet_loader._base.dropped import Dropped
from pet_loader._base.strings import Strings
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader._io.listing import list_images
from pet_loader._io.records import summary
from pet_loader.datasets._class_map import spelling
from pet_loader.datasets._classified import Classified, factorize
from pet_loader.datasets._folder_labels import REID_NAME
from pet_loader.datasets._folder_options import PREFIX, FolderOptions
from pet_loader.datasets._label_rows import Row, is_image
from pet_loader.datasets._label_table import LabelTable, read_table
from pet_loader.errors import AnnotationError, ConfigError, DataWarning

LIST_EXTENSIONS = ".txt", ".csv", ".tsv", ".list"

_NUMBER = re.compile(r"\d{1,18}")
_DECIMAL = re.compile(r"\d{1,15}(\.\d+)?([eE]\+?\d{1,2})?")
_NO_LABEL = "", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "NULL", "null"
_VEHICLE_ID_NAME = re.compile(r"\d{7}")
_VEHICLE_ID_LIST = re.compile(r"(train_list|test_list_\d+)\.txt")
_FEWEST_TO_JUDGE = 20  # images; fewer may well have a class each
_NEARLY_ALL = 0.9


def by_list(path: str, root: str, options: FolderOptions, *, is_train: bool) -> Classified:
    """Returns the files that a list names, in its order.

    Classes are those of the whole file, so all its splits number them alike.
    """
    extensions = cache(partial(_extensions_by_stem, root))

    def exists(name: str) -> bool:
        name = name.replace("\\", "/")
        return (os.path.splitext(name)[0] if is_image(name) else name) in extensions()

    table = read_table(path, options, exists)
    is_plain = extension_of(path) == ".txt"
    rows = [row for row in table.rows if _is_sound(path, row, table, needs_label=is_plain)]
    written = [locations.listed(row.cell(table.image).replace("\\", "/")) for row in rows]
    files = _files(path, written, extensions)
    labels = [_label_of(row, name, table) for row, name in zip(rows, written, strict=True)]
    classes, class_ids = factorize(labels)
    numbers = list(filter(None, map(_as_whole_number, classes)))
    are_numbers = len(numbers) == len(classes)
    if are_numbers:
        classes, merged = factorize(numbers)
        class_ids = np.append(merged, -1)[class_ids]
    else:
        _warn_of_odd_labels(path, classes, len(numbers))
    identities = options.identities
    if identities is None:
        could_be = is_plain and are_numbers and not options.class_map
        identities = could_be and all(map(_is_reid_name, written))
        if identities and not _is_vehicle_id(path, root):
            _warn_of_guessed_identities(path, list(map(int, classes)))
    elif identities and not are_numbers:
        odd = next(name for name in classes if not _as_whole_number(name))
        message = f"{PREFIX}identities needs numbers as labels, but '{path}' has {odd!r:.80}."
        raise ConfigError(message, path=path, record=f"{PREFIX}identities")
    if not identities and not options.class_map:
        _warn_if_not_classes(path, classes, int((class_ids >= 0).sum()), table)

    in_split = _in_split(path, rows, table, options.split)
    drop = partial(Dropped, unit="rows", total=len(rows))
    dropped = [
        drop(reason="are of other splits", count=int((~in_split).sum()), asked_for=True),
        drop(reason="have no label", count=int((in_split & (class_ids < 0)).sum())),
    ]
    class_ids[~in_split] = -1
    _warn_of_conflicts(path, written, class_ids)
    hints = [] if is_plain else ["Leave out annotation_file to label by folder, as before."]
    if are_numbers and is_train and not identities and not options.class_map:
        hints += _explain_gaps(path, list(map(int, classes)), quiet=options.identities is False)
    return Classified(
        names=Strings.of(name.encode("utf-8", "surrogateescape") for name in files),
        classes=classes,
        class_ids=class_ids,
        numbering="identities" if identities else "numbers" if are_numbers else "names",
        unit="rows",
        total=len(rows),
        dropped=dropped,
        restore_hints=hints,
    )


def _is_sound(path: str, row: Row, table: LabelTable, *, needs_label: bool) -> bool:
    """Reports a row that cannot be used."""
    name = row.cell(table.image)
    if table.label is None:
        has_label = "/" in name.replace("\\", "/")
    else:
        has_label = bool(row.cell(table.label)) or not needs_label
    if has_secret := locations.has_secret(name.replace("\\", "/")):
        fault = locations.LISTED_SECRET
    elif not name or not has_label:
        fault = "should be an image name and a label"
    elif any(row.cells[table.width :]):
        fault = f"has more than the {table.width} fields of the others"
    elif "\n" in name or "\n" in row.cell(table.label):
        fault = "has a line break in a field, or a quotation mark that is not closed"
    else:
        return True
    shown = "" if has_secret else f", got {row.cells!r:.80}"
    message = f"Line {row.line} of '{path}' {fault}{shown}."
    faults.report(AnnotationError(message, kind="label-list", path=path, record=f"line {row.line}"))
    return False


def _label_of(row: Row, name: str, table: LabelTable) -> str | None:
    if table.label is None:
        return name.split("/")[-2]
    label = unicodedata.normalize("NFC", row.cell(table.label)).replace("\xa0", " ")
    return None if label in _NO_LABEL else label


def _as_whole_number(label: str) -> str | None:
    """Returns a whole number's digits. pandas and NumPy may write 3 as 3.0 or 3.00e+00."""
    if _NUMBER.fullmatch(label):
        return label
    if not _DECIMAL.fullmatch(label):
        return None
    value = float(label)
    return str(int(value)) if value.is_integer() and value < 2**53 else None


def _is_reid_name(name: str) -> bool:
    """Tells whether a name is as in VehicleID, Market-1501 or DukeMTMC."""
    return bool(_VEHICLE_ID_NAME.fullmatch(name) or REID_NAME.match(os.path.basename(name)))


def _is_vehicle_id(path: str, root: str) -> bool:
    """Tells whether a list and its image folder have the names that VehicleID publishes."""
    folder = os.path.basename(locations.absolute(root))
    return folder == "image" and bool(_VEHICLE_ID_LIST.fullmatch(os.path.basename(path)))


def _warn_of_guessed_identities(path: str, labels: list[int]) -> None:
    if sorted(labels) != list(range(len(labels))):
        problem = (
            "has image names like those of re-identification, so training renumbers its labels "
            "from 0 and testing does not"
        )
        advice = (
            f"Set {PREFIX}identities to false to use them as written in both, or to true if they "
            "are identities."
        )
        _warn(path, problem, (), advice)


def _in_split(
    path: str, rows: Sequence[Row], table: LabelTable, wanted: Sequence[str] | None
) -> np.ndarray:
    """Returns which rows are of the wanted splits."""
    splits, ids = factorize(row.cell(table.split).lower() for row in rows)
    if wanted is None:
        if len(splits) > 1:
            advice = f"Set {PREFIX}split to one or more of them."
            _warn(path, "mixes splits, which are all loaded", splits, advice)
        return np.ones(len(rows), bool)
    for name in wanted:
        if name.lower() not in splits:
            found = "no column called split" if table.split is None else f"only {splits!r:.200}"
            message = f"{PREFIX}split is {name!r}, but '{path}' has {found}."
            raise ConfigError(message, path=path, record=f"{PREFIX}split")
    return np.isin(ids, [splits.index(name.lower()) for name in wanted])


def _extensions_by_stem(root: str) -> dict[str, str]:
    """Returns the extension of each image under the root, by preference .jpg."""
    by_stem: dict[str, str] = {}
    for file in list_images(root).names.tolist():
        stem, extension = os.path.splitext(file.decode("utf-8", "surrogateescape"))
        if extension == ".jpg" or stem not in by_stem:
            by_stem[stem] = extension
    return by_stem


def _files(path: str, names: list[str], extensions: Callable[[], Mapping[str, str]]) -> list[str]:
    """Returns the names with extensions. A stem gets that of its file."""
    if all(map(is_image, names)):
        return names
    by_stem = extensions()
    stems = [name for name in names if extension_of(name) not in IMAGE_EXTENSIONS]
    strays = [name for name in stems if name not in by_stem and not extension_of(name)]
    if strays and 2 * len(stems) < len(names):  # such as a row of totals
        _warn(path, "has rows that name no image, and whose labels count as classes", strays)

    def completed(name: str) -> str:
        if extension_of(name) in IMAGE_EXTENSIONS:
            return name
        return name + by_stem.get(name, "" if extension_of(name) else ".jpg")

    return list(map(completed, names))


def _explain_gaps(path: str, labels: list[int], *, quiet: bool) -> list[str]:
    """Warns if the labels do not count from 0, and returns how to have them renumbered."""
    if not labels or max(labels) + 1 == len(labels):
        return []
    if not quiet:
        problem = (
            f"has {len(labels):,} labels from {min(labels)} to {max(labels)}. They are used as "
            f"written, so a model needs {max(labels) + 1:,} outputs"
        )
        advice = f"To number them from 0, list them in {PREFIX}class_map."
        _warn(path, problem, (), advice)
    return [f"Set {PREFIX}identities to true to renumber a list's labels in training, as before."]


def _warn_of_odd_labels(path: str, classes: list[str], numbers: int) -> None:
    """Warns of names among numbers, and of names that are nearly the same."""
    if 2 * numbers > len(classes):
        odd = [name for name in classes if not _as_whole_number(name)]
        _warn(path, "has labels that are not whole numbers, so all are taken as names", odd)
    spellings: dict[str, list[str]] = {}
    for name in classes:
        key = spelling(name).casefold().rstrip(".")
        spellings.setdefault(key, []).append(name)
    # Single letters are classes in their own right, as in handwriting.
    alike = [
        " / ".join(names) for key, names in spellings.items() if len(names) > 1 and len(key) > 1
    ]
    if alike:
        _warn(
            path, "has labels that differ only in case or spelling, and are separate classes", alike
        )


def _warn_if_not_classes(path: str, classes: list[str], images: int, table: LabelTable) -> None:
    """Warns if what was taken for the labels does not sort the images into classes."""
    if compound := _compound_labels(classes):
        problem = "has labels that hold several values, and each such label is one class"
    elif images >= _FEWEST_TO_JUDGE and len(classes) > _NEARLY_ALL * images:
        problem = f"gives nearly each of its {images:,} images a class of its own"
    elif table.label is None and len(classes) == 1:
        problem = "has no labels, and its paths give all images one class"
    else:
        return
    advice = (
        f"Name a column with one class for each image in {PREFIX}label_column. If these are the "
        f"classes, list them in {PREFIX}class_map."
    )
    _warn(path, problem, compound or classes, advice)


def _compound_labels(classes: list[str]) -> list[str]:
    """Returns the labels such as "dog 0 1 4 2", "7 1", "cat|dog" and "[3]", or "cat dog"."""
    parts = {name: re.findall(r"[^\s,;|]+", name) for name in classes}
    # Combinations of tags outnumber their distinct words, whereas names of classes do not.
    are_tags = len(classes) > len({part for words in parts.values() for part in words})

    def is_compound(name: str) -> bool:
        ends_in_numbers = all(_DECIMAL.fullmatch(part.lstrip("-")) for part in parts[name][-2:])
        is_list = name.startswith("[") and name.endswith("]")
        return is_list or (len(parts[name]) > 1 and (are_tags or ends_in_numbers or "|" in name))

    return list(filter(is_compound, classes))


def _warn_of_conflicts(path: str, names: list[str], class_ids: np.ndarray) -> None:
    first: dict[str, int] = {}
    pairs = zip(names, class_ids.tolist(), strict=True)
    conflicts = []
    for name, class_id in pairs:
        if class_id >= 0 and first.setdefault(name, class_id) != class_id:
            conflicts.append(name)
    if conflicts:
        problem = "gives images several labels, and each row is a sample of its own"
        _warn(path, problem, list(dict.fromkeys(conflicts)))


def _warn(path: str, problem: str, examples: Sequence[str], advice: str = "") -> None:
    message = f"Label list '{path}' {summary(problem, examples) if examples else problem}. {advice}"
    warning = DataWarning(message.strip(), kind="label-list", path=path, count=len(examples) or 1)
    warnings.warn(warning, stacklevel=5)
