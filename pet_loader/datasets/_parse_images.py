"""The `images` and `categories` of a COCO file."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from pet_loader.datasets._json import id_key, pack_ids, records
from pet_loader.engine._images import read_size
from pet_loader.errors import AnnotationError

_LARGEST_SIDE = 2**31 - 1


def by_id(value: Any, key: str) -> dict[Any, dict[str, Any]]:
    """Returns the records of the list `key` by their ids, in ascending order."""
    found: dict[Any, dict[str, Any]] = {}
    for position, record in enumerate(records(value, key)):
        name = id_key(record.get("id"))
        if name is None:
            raise AnnotationError(f"entry {position} of '{key}' has no usable id: {record!r:.80}")
        if name in found:
            raise AnnotationError(f"the id {record['id']!r} is repeated in '{key}'")
        found[name] = record
    return {name: found[name] for name in sorted(found, key=lambda k: (isinstance(k, str), k))}


def image_path(root: str, name: bytes) -> str:
    """Returns where an indexed file name lies. Names are UTF-8 on disk, whatever the locale."""
    return os.path.join(root, os.fsdecode(name))


def parse_images(
    images: list[dict[str, Any]], root: str, *, exif_orientation: bool
) -> dict[str, np.ndarray]:
    """Returns the images' ids, file names and sizes. A size that is absent comes from the file."""
    has_folder = cache(lambda folder: os.path.isdir(os.path.join(root, folder)))
    names = [_file_name(image, has_folder) for image in images]
    sizes = np.array([(_side(i, "width"), _side(i, "height")) for i in images], np.int32)
    sizes = sizes.reshape(-1, 2)
    if unknown := np.flatnonzero(sizes.min(axis=1) == 0).tolist():
        read = partial(read_size, exif_orientation=exif_orientation)
        with ThreadPoolExecutor(8) as pool:
            sizes[unknown] = list(pool.map(read, [image_path(root, names[i]) for i in unknown]))
    return {
        "image_ids": pack_ids([image["id"] for image in images]),
        "file_names": np.array(names, bytes),
        "sizes_wh": sizes,
    }


def _file_name(image: dict[str, Any], has_folder: Any) -> bytes:
    name, url = image.get("file_name"), image.get("coco_url")
    if not name and isinstance(url, str):
        # LVIS gives only a URL that ends in <split>/<name>, and mixes the splits.
        split, name = ["", *re.split(r"[/\\]", url)][-2:]
        folders = (folder for folder in (split, f"../{split}") if split and has_folder(folder))
        name = f"{next(folders, '.')}/{name}"
    if not name or not isinstance(name, str) or "\0" in name:
        raise AnnotationError(f"image {image['id']!r} has no usable file_name, got {name!r}")
    return name.replace("\\", "/").encode("utf-8", "surrogatepass")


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
