"""The `images` and `categories` of a COCO file."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from pet_loader._base import faults, limits, locations
from pet_loader._base.strings import Strings
from pet_loader._io import storage
from pet_loader._io.cache import Entry
from pet_loader._io.findings import Refusals
from pet_loader._io.headers import read_sizes, spot_stamp
from pet_loader._io.image_names import image_path
from pet_loader._io.images import read_size
from pet_loader._io.records import records
from pet_loader.datasets._ids import IdKey, Ids, as_int64, id_key
from pet_loader.datasets._objects import Arrays
from pet_loader.errors import AnnotationError, ImageError

_LARGEST_SIDE = 2**31 - 1
_LONGEST_NAME = 4096  # no path is longer


class Identified(NamedTuple):
    """The records of a list that have a usable id, which no earlier record has."""

    records: list[dict[str, Any]]  # in file order
    order: np.ndarray  # their positions, by ascending id
    keys: list[IdKey]  # ascending


def identify(value: object, key: str) -> Identified:
    """Sorts out the ids of the list `key`, and reports each that is unusable or repeated."""
    listed, positions = records(value, key)
    numbers = as_int64([record.get("id") for record in listed])
    if numbers is not None:
        order = np.argsort(numbers)
        if np.diff(numbers[order]).all():
            return Identified(listed, order, numbers[order].tolist())
    found: dict[IdKey, dict[str, Any]] = {}
    for position, record in zip(positions, listed, strict=True):
        entry = f"entry {position} of '{key}'"
        if (name := id_key(record.get("id"))) is None:
            message = f"{entry} has no usable id: {record!r:.80}"
            faults.report(AnnotationError(message, kind="record", record=entry))
        elif found.setdefault(name, record) is not record:
            message = f"the id {record['id']!r} is repeated in '{key}', by entry {position}"
            faults.report(AnnotationError(message, kind="repeated-id", record=entry))
    keys = list(found)
    ascending = sorted(range(len(keys)), key=lambda i: (isinstance(keys[i], str), keys[i]))
    return Identified(
        [*found.values()], np.array(ascending, np.int64), [keys[i] for i in ascending]
    )


def by_id(value: object, key: str) -> dict[IdKey, dict[str, Any]]:
    """Returns the records of the list `key` by their ids' keys, in ascending order."""
    listed, order, keys = identify(value, key)
    return dict(zip(keys, (listed[i] for i in order.tolist()), strict=True))


def parse_images(
    identified: Identified, root: str, *, exif_orientation: bool
) -> tuple[Entry, list[IdKey]]:
    """Returns the sound images' ids, file names and sizes by ascending id, and the ids' keys.

    A size that is absent comes from the file; "measured" lists those images. The entry's facts are
    for `fits_the_disk`.
    """
    # Records are read in file order, as they lie in memory. Only the arrays are sorted.
    images, order, keys = identified
    refusals = Refusals(lambda row: f"image {images[row]['id']!r}")
    folders: dict[str, bool] = {}

    def has_folder(folder: str) -> bool:
        if folder not in folders:
            folders[folder] = storage.isdir(os.path.join(root, folder))
        return folders[folder]

    written = [image.get("file_name") or _name_in_url(image, has_folder) for image in images]
    names = packed_names(written, refusals)
    sizes = np.stack([_sides(images, key, refusals) for key in ("width", "height")], axis=1)
    pixels = sizes.prod(axis=1, dtype=np.int64)
    for row in np.flatnonzero(pixels > limits.IMAGE_PIXELS.value).tolist():
        refusals.add(row, "limit", "", limits.IMAGE_PIXELS.problem(int(pixels[row])))
    measured = order[(pixels[order] == 0) & refusals.sound(order)]
    paths = [image_path(root, names[row]) for row in measured.tolist()]
    facts = {"folders": folders, "measured": spot_stamp(len(paths), paths.__getitem__)}
    if paths:
        sizes[measured], errors = _read_sizes(paths, exif_orientation)
        for i in sorted(errors):
            refusals.add_error(int(measured[i]), errors[i])

    is_sound = refusals.sound(order)
    sound = order[is_sound]
    arrays = {
        **Ids.of([image["id"] for image in images]).take(sound).to_arrays("image_ids"),
        **Strings.of(names).take(sound).to_arrays("file_names"),
        "sizes_wh": sizes[sound],
        "image_positions": sound,
        "measured": np.flatnonzero(pixels[sound] == 0),
    }
    return (arrays, facts), list(compress(keys, is_sound.tolist()))


def fits_the_disk(root: str, entry: Entry) -> bool:
    """Tells whether what `parse_images` learnt from the image directory still holds."""
    arrays, facts = entry
    return facts["measured"] == spot_stamp(*_measured(arrays, root)) and all(
        storage.isdir(os.path.join(root, folder)) == was for folder, was in facts["folders"].items()
    )


def check_object_counts(counts: np.ndarray, image_ids: Sequence[Any]) -> None:
    """Reports each image with too many objects."""
    refusals = Refusals(lambda row: f"image {image_ids[row]!r}")
    for row in np.flatnonzero(counts > limits.OBJECTS_PER_IMAGE.value).tolist():
        refusals.add(row, "limit", "", limits.OBJECTS_PER_IMAGE.problem(int(counts[row])))


def packed_names(written: list[Any], refusals: Refusals) -> list[bytes]:
    """Returns records' `file_name`s as the index holds them; b"" where refused."""
    names = []
    for position, name in enumerate(written):
        if not name or not isinstance(name, str) or "\0" in name or len(name) > _LONGEST_NAME:
            refusals.add(position, "record", "", f"has no usable file_name, got {name!r:.80}")
            name = ""
        name = name.replace("\\", "/")
        if locations.has_secret(name):
            refusals.add(position, "record", "", locations.LISTED_SECRET)
            name = ""
        name = locations.listed(name)
        try:
            # This is how Python lists names that are not UTF-8.
            names.append(name.encode("utf-8", "surrogateescape"))
        except UnicodeError:
            names.append(name.encode("utf-8", "surrogatepass"))
    return names


def _read_sizes(
    paths: list[str], exif_orientation: bool
) -> tuple[np.ndarray, dict[int, Exception]]:
    """Returns the files' sizes and, if faults are collected, the error of each that has none."""
    errors: dict[int, Exception] = {}
    goes_on = faults.is_collecting()

    def size_of(i: int) -> tuple[int, int]:
        try:
            return read_size(paths[i], exif_orientation=exif_orientation)
        except ImageError as error:
            if not goes_on:
                raise
            errors[i] = error
            return 0, 0

    return read_sizes(len(paths), size_of), errors


def _measured(arrays: Arrays, root: str) -> tuple[int, Callable[[int], str]]:
    rows, names = arrays["measured"], Strings.from_arrays(arrays, "file_names")
    return len(rows), lambda i: image_path(root, names[rows[i]])


def _name_in_url(image: dict[str, Any], has_folder: Callable[[str], bool]) -> Any:
    if not isinstance(url := image.get("coco_url"), str):
        return image.get("file_name")
    # LVIS gives only a URL that ends in <split>/<name>, and mixes the splits.
    split, name = ["", *re.split(r"[/\\]", url)][-2:]
    folders = (folder for folder in (split, f"../{split}") if split and has_folder(folder))
    return f"{next(folders, '.')}/{name}"


def _sides(images: list[dict[str, Any]], key: str, refusals: Refusals) -> np.ndarray:
    sides: list[Any] = [image.get(key) for image in images]
    if set(map(type, sides)) != {int} or min(sides) < 0 or max(sides) > _LARGEST_SIDE:
        for row, written in enumerate(sides):
            if (side := _side(written)) is None:
                problem = f"should be a whole number, got {written!r:.80}"
                refusals.add(row, "record", f"the {key} of", problem)
            sides[row] = side or 0
    return np.array(sides, np.int32)


def _side(written: Any) -> int | None:
    try:
        side = float(written or 0)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(side) if 0 <= side <= _LARGEST_SIDE and side.is_integer() else None
