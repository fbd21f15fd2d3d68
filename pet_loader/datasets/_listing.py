"""The image files under a folder, and their sizes. Both are cached until a folder changes."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pet_loader._progress import Progress
from pet_loader.datasets import _cache
from pet_loader.engine._images import read_size
from pet_loader.errors import ImageError

JUNK_FOLDERS = ".ipynb_checkpoints", "__MACOSX"

_VERSION = 1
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
    key = [os.path.realpath(root), "listing", list(extensions)]
    entry = _cache.read(key, [_VERSION])
    if entry is None or any(_changed(root, *pair) for pair in entry[1]["folders"].items()):
        began = time.time_ns()
        entry = _walk(root, tuple(extensions))
        if max(entry[1]["folders"].values()) < began - _SETTLED_NS:
            entry = _cache.write(key, [_VERSION], entry)
    return entry[0]["names"], entry[1]


class Sizes:
    """The sizes of a list of files, read from their headers once and then cached.

    A file whose header cannot be read has the size 0, which matters only when it is loaded.
    """

    def __init__(self, root: str, names: np.ndarray, *, exif_orientation: bool):
        self._root, self._names, self._exif_orientation = root, names, exif_orientation
        self._key = [
            os.path.realpath(root),
            "sizes",
            hashlib.sha256(names.tobytes()).hexdigest(),
            exif_orientation,
        ]
        self._all: np.ndarray | None = None

    def path(self, position: int) -> str:
        """Returns one file's path."""
        return os.path.join(self._root, os.fsdecode(self._names[position]))

    def of(self, position: int) -> tuple[int, int]:
        """Reads one size from its file, or raises `ImageError`."""
        return read_size(self.path(position), exif_orientation=self._exif_orientation)

    def all(self) -> np.ndarray:
        """Returns all (width, height)."""
        if self._all is None:
            entry = _cache.read(self._key, [_VERSION])
            if entry is None:
                entry = _cache.write(self._key, [_VERSION], ({"sizes": self._read_all()}, {}))
            self._all = entry[0]["sizes"]
        return self._all

    def forget(self) -> None:
        """Makes the next use read the headers again."""
        self._all = None
        _cache.remove(self._key)

    def _read_all(self) -> np.ndarray:
        def read(first: int) -> int:
            run = range(len(sizes))[first : first + 256]
            for position in run:
                with contextlib.suppress(ImageError):
                    sizes[position] = self.of(position)
            return len(run)

        sizes = np.zeros((len(self._names), 2), np.int32)
        bar = Progress(desc="Reading image sizes, once", total=len(sizes), delay=2, disable=None)
        with bar, ThreadPoolExecutor(8) as pool:
            for count in pool.map(read, range(0, len(sizes), 256)):
                bar.update(count)
        return sizes


def forget_stale_sizes(forget: Callable[[], bool], error: ImageError) -> None:
    """Drops cached sizes if one caused the error. A file rewritten in place changes no folder."""
    if "its record says" in str(error) and forget():
        error.add_note("The file has changed since its size was cached. The next start rereads it.")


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

    visit("", frozenset())
    names.sort(key=lambda name: (natural_key(name), name))
    return {"names": np.array([os.fsencode(name) for name in names], bytes)}, facts
