"""The image files under a folder, and their sizes. Both are cached until a folder changes."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader.datasets import _cache
from pet_loader.datasets._headers import read_sizes, spot_stamp
from pet_loader.datasets._on_threads import current_timeout, read_timeout
from pet_loader.datasets._parse_images import image_path
from pet_loader.engine._images import read_size
from pet_loader.errors import ImageError

JUNK_FOLDERS = ".ipynb_checkpoints", "__MACOSX"

_VERSION = 2
_SETTLED_NS = 2 * 10**9  # a folder changed more recently may change again within its clock's tick


def natural_key(text: str) -> list[Any]:
    """Returns the key of an order that ignores case, and puts n2 before n10."""
    parts: list[Any] = re.split(r"(\d+)", text.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts


def list_images(root: str, extensions: Sequence[str]) -> tuple[np.ndarray, dict[str, Any]]:
    """Returns the paths under `root` as bytes in natural order, with facts about the folders.

    The facts are "folders", with their times of change, "junk" and "empty".
    """

    def current(entry: _cache.Entry) -> bool:
        folders = entry[1]["folders"].items()
        return entry[1]["settled"] and not any(_changed(root, *pair) for pair in folders)

    key = [os.path.realpath(root), "listing", list(extensions)]
    arrays, facts = _cache.shared(
        key, [_VERSION], lambda: _walk(root, tuple(extensions)), current=current
    )
    return arrays["names"], facts


class Sizes:
    """The sizes of a list of files, read from their headers once and then cached.

    A file whose header cannot be read has the size 0, which matters only when it is loaded. The
    headers are read again if `folders`, the fact of `list_images`, or a spot check has changed.
    """

    def __init__(
        self,
        root: str,
        names: np.ndarray,
        *,
        exif_orientation: bool,
        folders: Mapping[str, int] | None = None,
    ):
        self._root, self._names, self._exif_orientation = root, names, exif_orientation
        self._key = [
            os.path.realpath(root),
            "sizes",
            hashlib.sha256(np.ascontiguousarray(names).view(np.uint8).data).hexdigest(),
            exif_orientation,
        ]
        self._folders = sum((folders or {}).values())  # a time of change only grows
        self._all: np.ndarray | None = None
        self._timeout_s = current_timeout()

    def path(self, position: int) -> str:
        """Returns one file's path."""
        return image_path(self._root, self._names[position])

    def of(self, position: int) -> tuple[int, int]:
        """Reads one size from its file, or raises `ImageError`."""
        return read_size(self.path(position), exif_orientation=self._exif_orientation)

    def all(self) -> np.ndarray:
        """Returns all (width, height)."""
        if self._all is None:
            with read_timeout(self._timeout_s):
                stamp = [_VERSION, self._folders, spot_stamp(len(self._names), self.path)]
                self._all = _cache.shared(self._key, stamp, self._read_all)[0]["sizes"]
        return self._all

    def forget(self) -> None:
        """Makes the next use read the headers again."""
        self._all = None
        _cache.remove(self._key)

    def _read_all(self) -> _cache.Entry:
        def size_of(position: int) -> tuple[int, int]:
            try:
                return self.of(position)
            except ImageError:
                return 0, 0

        return {"sizes": read_sizes(len(self._names), size_of)}, {}


def forget_stale_sizes(forget: Callable[[], bool], error: ImageError) -> bool:
    """Drops cached sizes if one caused the error. A file rewritten in place changes no folder."""
    if stale := error.kind == "image-size" and forget():
        error.add_note("The file has changed since its size was cached. The next start rereads it.")
    return stale


def _changed(root: str, folder: str, stamp: int) -> bool:
    try:
        return _stamp(os.stat(os.path.join(root, folder))) != stamp
    except OSError:
        return True


def _stamp(status: os.stat_result) -> int:
    return status.st_ctime_ns  # copying tools restore mtime


def _walk(root: str, extensions: tuple[str, ...]) -> _cache.Entry:
    names: list[str] = []
    facts: dict[str, Any] = {"folders": {}, "junk": [], "empty": []}

    def visit(folder: str, ancestors: frozenset[tuple[int, int]]) -> None:
        status, before = os.stat(os.path.join(root, folder)), len(names)
        if (identity := (status.st_dev, status.st_ino)) in ancestors:  # a link to a parent
            return
        facts["folders"][folder] = _stamp(status)
        with os.scandir(os.path.join(root, folder)) as found:
            entries = list(found)
        for entry in entries:
            name = f"{folder}/{entry.name}" if folder else entry.name
            if entry.name in JUNK_FOLDERS:
                facts["junk"].append(name)
            elif entry.is_dir():
                visit(name, ancestors | {identity})
            elif entry.name.lower().endswith(extensions) and not entry.name.startswith("._"):
                names.append(name)
        if folder and len(names) == before:
            facts["empty"].append(folder)

    began = time.time_ns()
    visit("", frozenset())
    facts["settled"] = max(facts["folders"].values()) < began - _SETTLED_NS
    names.sort(key=lambda name: (natural_key(name), name))
    return {"names": np.array([os.fsencode(name) for name in names], bytes)}, facts
