"""Finds out whether a test set of images numbers its classes as the training set does."""

import warnings
from collections.abc import Mapping
from typing import Any

from pet_loader._io import storage
from pet_loader._io.on_threads import read_once
from pet_loader._io.records import summary
from pet_loader.datasets._folder_options import PREFIX
from pet_loader.datasets._image_folder import ImageFolderDataset
from pet_loader.errors import AnnotationError, ConfigError, DataWarning


def warn_of_shifted_labels(
    tested: ImageFolderDataset, root: str, ann_file: str, ann_fields: Mapping[str, Any]
) -> None:
    """Warns if the training set, which the other arguments describe, has other labels.

    Sets that share no class are not compared: those of retrieval are meant to differ.
    """
    try:
        if not _could_differ(tested, root, ann_file, ann_fields):
            return
        trained = ImageFolderDataset(root, ann_file, ann_fields=ann_fields, is_train=True)
    except (OSError, RuntimeError, AnnotationError, ConfigError):
        return  # testing needs no training data, and training reports these faults itself
    ours, theirs = tested.class_to_idx, trained.class_to_idx
    shifted = [name for name, label in ours.items() if theirs.get(name) != label]
    if shifted and ours.keys() & theirs.keys():
        path = tested.ann_file or tested.root
        problem = f"Classes of '{path}' have other labels than in training on '{ann_file or root}'"
        message = f"{summary(problem, shifted)}. Give both datasets one {PREFIX}class_map."
        warning = DataWarning(message, kind="class-lists", path=path, count=len(shifted))
        warnings.warn(warning, stacklevel=4)


def _could_differ(
    tested: ImageFolderDataset, root: str, ann_file: str, ann_fields: Mapping[str, Any]
) -> bool:
    """Rules out the usual cases, so that they do not pay for reading the training set."""
    test_options, train_options = tested.ann_fields.get("cls") or {}, ann_fields.get("cls") or {}
    as_written = all(name == str(label) for name, label in tested.class_to_idx.items())
    if test_options.get("class_map") or as_written or tested._labels_are_ids:
        return False
    if train_options.get("class_map") or tested.ann_file != ann_file:
        return True
    return not ann_file and _folders(root) != set(tested.class_to_idx)


def _folders(root: str) -> set[str]:
    def names() -> set[str]:
        return {name for name, is_folder in storage.entries(root) if is_folder}

    return read_once(names, title="Listing classes")
