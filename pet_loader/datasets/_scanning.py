"""The helpers with which Pet's programs scan class folders themselves."""

import os
from collections.abc import Collection, Mapping

from pet_loader._base import locations
from pet_loader._io import storage
from pet_loader._io.image_names import IMAGE_EXTENSIONS
from pet_loader._io.listing import list_images
from pet_loader.datasets._class_map import in_natural_order, read_class_map
from pet_loader.datasets._folder_labels import warn_of_hidden_folders
from pet_loader.datasets._image_folder import Path, existing_folder

IMG_EXTENSIONS = list(IMAGE_EXTENSIONS)


def find_images_and_targets(
    folder: Path,
    types: Collection[str] = IMG_EXTENSIONS,
    class_to_idx: Mapping[str, int] | None = None,
    leaf_name_only: bool = True,
    sort: bool = True,
) -> tuple[list[tuple[str, int]], dict[str, int]]:
    """Returns each image's path with its label, and the label of each class.

    Args:
        folder: What is searched, at any depth. Hidden files and folders are left out.
        types: The extensions, with their dots.
        class_to_idx: The classes to keep. By default all, numbered in natural order.
        leaf_name_only: Whether a class is its folder's name, or its whole path joined by "_".
        sort: Unused; the paths are always in natural order.
    """
    root = existing_folder(folder)
    listing = list_images(locations.absolute(root), [extension.lower() for extension in types])
    warn_of_hidden_folders(root, listing)
    names = list(map(os.fsdecode, listing.names.tolist()))
    classes = [
        os.path.basename(inner) if leaf_name_only else inner.replace(os.sep, "_")
        for inner in map(os.path.dirname, names)
    ]
    labels = dict(in_natural_order(set(classes)).labels if class_to_idx is None else class_to_idx)
    pairs = zip(names, classes, strict=True)
    return [(os.path.join(root, name), labels[of]) for name, of in pairs if of in labels], labels


def load_class_map(filename: Path, root: Path = "") -> dict[str, int]:
    """Returns the labels from a file of one class per line, as given or else under `root`."""
    folders = storage.listdir(root) if storage.isdir(root) else []
    class_map = read_class_map(filename, os.fspath(root), folders)
    return {} if class_map is None else dict(class_map.labels)
