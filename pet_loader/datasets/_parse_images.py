"""The `images` and `categories` of a COCO file."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader import _limits
from pet_loader.datasets._cache import Entry
from pet_loader.datasets._headers import read_sizes, spot_stamp
from pet_loader.datasets._json import as_int64, id_key, pack_ids, records, unpack_ids
from pet_loader.datasets._objects import Arrays
from pet_loader.datasets._text import past_limit
from pet_loader.engine._images import read_size
from pet_loader.errors import AnnotationError

_LARGEST_SIDE = 2**31 - 1
_LONGEST_NAME = 4096  # no path is longer, and all names are stored as wide as the longest

_ENCODING, _ERRORS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def by_id(value: Any, key: str) -> dict[Any, dict[str, Any]]:
    """Returns the records of the list `key` by their ids, in ascending order."""
    keys, order = id_order(value, key)
    return {name: value[position] for name, position in zip(keys, order.tolist(), strict=True)}


def id_order(value: Any, key: str) -> tuple[list[Any], np.ndarray]:
    """Returns the ids' keys of the list `key` in ascending order, and their records' positions."""
    ids = [record.get("id") for record in records(value, key)]
    if (numbers := as_int64(ids)) is not None:
        order = np.argsort(numbers)
        if np.diff(numbers[order]).all():
            return numbers[order].tolist(), order
    found: dict[Any, int] = {}
    for position, name in enumerate(map(id_key, ids)):
        if name is None:
            shown = f"{value[position]!r:.80}"
            raise AnnotationError(f"entry {position} of '{key}' has no usable id: {shown}")
        if found.setdefault(name, position) != position:
            raise AnnotationError(f"the id {ids[position]!r} is repeated in '{key}'")
    keys = sorted(found, key=lambda name: (isinstance(name, str), name))
    return keys, np.array([found[name] for name in keys], np.int64)


def image_path(root: str, name: bytes) -> str:
    """Returns where an indexed file name lies. Names are UTF-8 on disk, whatever the locale."""
    text = name.decode(_ENCODING, _ERRORS)
    if os.sep == "/" and text[:1] != "/" and root[-1:] not in ("", "/"):
        return f"{root}/{text}"  # `join` would be a tenth of the host's time per image
    return os.path.join(root, text)


def parse_images(
    images: list[dict[str, Any]], order: np.ndarray, root: str, *, exif_orientation: bool
) -> Entry:
    """Returns the images' ids, file names and sizes in `order`, with facts for `fits_the_disk`.

    A size that is absent comes from the file; "measured" lists those images.
    """
    folders: dict[str, bool] = {}

    def has_folder(folder: str) -> bool:
        if folder not in folders:
            folders[folder] = os.path.isdir(os.path.join(root, folder))
        return folders[folder]

    names = [
        pack_name(image.get("file_name") or _name_in_url(image, has_folder), image["id"])
        for image in images
    ]
    sizes = np.stack([_sides(images, "width"), _sides(images, "height")], axis=1)
    pixels = sizes.prod(axis=1, dtype=np.int64)
    for row in np.flatnonzero(pixels > _limits.IMAGE_PIXELS.value).tolist():
        raise past_limit(f"image {images[row]['id']!r}", _limits.IMAGE_PIXELS, int(pixels[row]))
    arrays = {
        "image_ids": pack_ids([image["id"] for image in images])[order],
        "file_names": np.array(names, bytes)[order],
        "sizes_wh": sizes.take(order, axis=0),
        "measured": np.flatnonzero(pixels[order] == 0),
    }
    count, path_of = _measured(arrays, root)
    facts = {"folders": folders, "measured": spot_stamp(count, path_of)}
    if count:
        arrays["sizes_wh"][arrays["measured"]] = read_sizes(
            count, lambda i: read_size(path_of(i), exif_orientation=exif_orientation)
        )
    return arrays, facts


def fits_the_disk(root: str, entry: Entry) -> bool:
    """Tells whether what `parse_images` learnt from the image directory still holds."""
    arrays, facts = entry
    return facts["measured"] == spot_stamp(*_measured(arrays, root)) and all(
        os.path.isdir(os.path.join(root, folder)) == was for folder, was in facts["folders"].items()
    )


def check_object_counts(counts: np.ndarray, image_ids: np.ndarray) -> None:
    """Refuses an image with too many objects. The ids are packed."""
    for row in np.flatnonzero(counts > _limits.OBJECTS_PER_IMAGE.value).tolist():
        (image_id,) = unpack_ids(image_ids[row : row + 1])
        raise past_limit(f"image {image_id!r}", _limits.OBJECTS_PER_IMAGE, int(counts[row]))


def pack_name(name: Any, image_id: Any) -> bytes:
    """Returns a record's `file_name` as the index holds it."""
    if not name or not isinstance(name, str) or "\0" in name or len(name) > _LONGEST_NAME:
        raise AnnotationError(f"image {image_id!r} has no usable file_name, got {name!r:.80}")
    name = name.replace("\\", "/")
    try:
        return name.encode("utf-8", "surrogateescape")  # as Python lists names that are not UTF-8
    except UnicodeError:
        return name.encode("utf-8", "surrogatepass")


def _measured(arrays: Arrays, root: str) -> tuple[int, Callable[[int], str]]:
    rows = arrays["measured"]
    return len(rows), lambda i: image_path(root, arrays["file_names"][rows[i]])


def _name_in_url(image: dict[str, Any], has_folder: Callable[[str], bool]) -> Any:
    if not isinstance(url := image.get("coco_url"), str):
        return image.get("file_name")
    # LVIS gives only a URL that ends in <split>/<name>, and mixes the splits.
    split, name = ["", *re.split(r"[/\\]", url)][-2:]
    folders = (folder for folder in (split, f"../{split}") if split and has_folder(folder))
    return f"{next(folders, '.')}/{name}"


def _sides(images: list[dict[str, Any]], key: str) -> np.ndarray:
    sides: list[Any] = [image.get(key) for image in images]
    if set(map(type, sides)) != {int} or min(sides) < 0 or max(sides) > _LARGEST_SIDE:
        sides = [_side(image, key) for image in images]
    return np.array(sides, np.int32)


def _side(image: dict[str, Any], key: str) -> int:
    try:
        side = float(image.get(key) or 0)
    except (TypeError, ValueError, OverflowError):
        side = -1.0
    if not (0 <= side <= _LARGEST_SIDE and side.is_integer()):
        raise AnnotationError(
            f"the {key} of image {image['id']!r} should be a whole number, got {image[key]!r}"
        )
    return int(side)
