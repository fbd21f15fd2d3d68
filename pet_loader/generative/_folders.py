"""What the datasets that list image folders share."""

import os
from collections.abc import Sequence
from typing import Any

from pet_loader._base import checks, dropped
from pet_loader._io import image_names, storage
from pet_loader._io.listing import list_images
from pet_loader._io.text import read_lines
from pet_loader.errors import with_kind
from pet_loader.openmmlab import BaseDataset
from pet_loader.openmmlab._toolbox import checked

_SETTINGS = "the dataset's "
_FIRST_EXTENSIONS = ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".tif", ".tiff"


class FolderDataset(BaseDataset):
    """A `BaseDataset` that finds its files by listing folders, or in a text file."""

    _layout = "Check data_root and data_prefix."  # the advice if a folder is missing

    def __init__(self, extensions: Sequence[str] | None, keep_hidden: bool, **arguments: Any):
        self._extensions = checked(self, "extensions", extensions, image_names.extensions)
        self._keep_hidden = checked(self, "keep_hidden", keep_hidden, checks.boolean)
        super().__init__(**arguments)

    def scan_folder(self, path: str) -> list[str]:
        """Returns the sorted paths of the images under a folder. Subclasses may override it."""
        return [os.path.join(path, name) for name in self._names_in(path)]

    def _names_in(self, folder: str) -> list[str]:
        """Returns the sorted paths of the images under a folder, relative to it."""
        if not storage.isdir(folder):
            message = f"Folder '{folder}' not found. {self._layout}"
            raise with_kind(FileNotFoundError(message), "not-found", path=folder)
        listing = list_images(folder, self._extensions, keep_hidden=self._keep_hidden)
        drops = listing.dropped(_SETTINGS)
        if not len(listing.names):
            message = f"Folder '{folder}' has no image ({' '.join(self._extensions)}). "
            error = FileNotFoundError((message + dropped.summary(drops)).strip())
            raise with_kind(error, "not-found", path=folder)
        self._note_dropped(folder, drops)
        self._restore_hints += (*listing.restore_hints(_SETTINGS, _FIRST_EXTENSIONS),)
        return sorted(map(os.fsdecode, listing.names.tolist()))

    def _annotation_lines(self) -> dict[int, str]:
        """Returns the lines of `ann_file` that are not blank, by their numbers."""
        require_annotation_file(self.ann_file)
        return {number: line for number, line in enumerate(read_lines(self.ann_file), 1) if line}


def require_annotation_file(path: str) -> None:
    """Raises `FileNotFoundError` unless the path names a file."""
    if not storage.isfile(path):
        message = f"Annotation file '{path}' not found. Check data_root and ann_file."
        raise with_kind(FileNotFoundError(message), "not-found", path=path)
