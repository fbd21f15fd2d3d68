"""The catalog: dataset names, and where their files lie.

Built-in entries lie under the data directory. The accessors take it as `root`; the default is
the variable PET_DATA_DIR, or else "data".
"""

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pet_loader._base import locations
from pet_loader._io import storage
from pet_loader.config._known_datasets import built_in_datasets
from pet_loader.config._tree import data_root

__all__ = [
    "contains",
    "datasets",
    "get_ann_fields",
    "get_ann_fn",
    "get_ann_types",
    "get_im_dir",
    "register_dataset",
]

_IM_DIR = "image_directory"
_ANN_FN = "annotation_file"
_ANN_TYPES = "annotation_types"
_ANN_FIELDS = "annotation_fields"

_Path = str | os.PathLike[str]
_registered: dict[str, dict[str, Any]] = {}


def register_dataset(
    name: str,
    *,
    image_directory: _Path,
    annotation_file: _Path | None = None,
    annotation_types: Iterable[str],
    annotation_fields: Mapping[str, Any] | None = None,
) -> None:
    """Adds a dataset to the catalog, replacing any of that name.

    Args:
        name: What `TRAIN.DATASETS` and `TEST.DATASETS` call it.
        image_directory: The folder that the file names start from.
        annotation_file: A COCO JSON file. Relative paths start at the working directory.
        annotation_types: What it offers, such as "bbox", "mask" and "keypoints".
        annotation_fields: Options by annotation type.
    """
    _registered[name] = _entry(
        image_directory, annotation_file, annotation_types, annotation_fields
    )


def contains(name: str) -> bool:
    """Tells whether the catalog has this name."""
    return name in datasets()


def datasets() -> list[str]:
    """Returns all names."""
    return list(_entries(None))


def get_im_dir(name: str, *, root: _Path | None = None) -> str:
    """Returns a dataset's image directory. Like all accessors, raises KeyError if it is unknown."""
    return _entries(root)[name][_IM_DIR]


def get_ann_fn(name: str, *, root: _Path | None = None) -> str:
    """Returns a dataset's annotation file, or "" if it has none."""
    return _entries(root)[name][_ANN_FN]


def get_ann_types(name: str) -> list[str]:
    """Returns the annotation types that a dataset offers."""
    return list(_entries(None)[name][_ANN_TYPES])


def get_ann_fields(name: str, *, root: _Path | None = None) -> dict[str, Any]:
    """Returns a copy of a dataset's options and counts, by annotation type."""
    return copy.deepcopy(_entries(root)[name][_ANN_FIELDS])


def _entry(
    image_directory: _Path,
    annotation_file: _Path | None,
    annotation_types: Iterable[str],
    annotation_fields: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    types = [annotation_types] if isinstance(annotation_types, str) else list(annotation_types)
    return {
        _IM_DIR: locations.named(image_directory),
        _ANN_FN: locations.named(annotation_file or ""),
        _ANN_TYPES: types,
        _ANN_FIELDS: _plain(annotation_fields or {}),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return copy.deepcopy(value)


def _entries(root: _Path | None) -> dict[str, dict[str, Any]]:
    root = data_root() if root is None else locations.named(root)
    # Pet's guide links data/coco, while its catalog says data/COCO.
    lower = storage.isdir(os.path.join(root, "coco")) and (
        locations.is_web(root) or not storage.isdir(os.path.join(root, "COCO"))
    )
    entries = {}
    for name, (images, file, fields) in built_in_datasets(
        os.fspath(root), "coco" if lower else "COCO"
    ).items():
        types = [key for key in fields if key != "num_images"]
        annotations = os.path.join(root, file) if file else None
        entries[name] = _entry(os.path.join(root, images), annotations, types, fields)
    return entries | _registered
