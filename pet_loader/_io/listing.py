"""The image files under a folder, and their sizes. Both are cached until a folder changes."""

import contextlib
import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dali_pipes.program import Turning
from pet_loader._base import locations
from pet_loader._base.dropped import Dropped
from pet_loader._base.monitor import waiting_for
from pet_loader._base.strings import Strings
from pet_loader._io import cache, storage
from pet_loader._io.headers import read_sizes, spot_stamp
from pet_loader._io.image_names import (
    IMAGE_EXTENSIONS,
    extension_of,
    image_path,
    image_paths,
    is_hidden,
    is_note,
    natural_key,
)
from pet_loader._io.images import read_size
from pet_loader._io.on_threads import current_timeout, read_once, read_timeout
from pet_loader.errors import ImageError

MIRROR_FOLDERS = ".ipynb_checkpoints", "__MACOSX"  # they hold only copies, and are never read

_VERSION = 3
_SETTLED_NS = 2 * 10**9  # a folder changed more recently may change again within its clock's tick
_TITLE = "Listing images"


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The images under a root, and counts of what is not listed. Paths are relative to the root."""

    names: Strings  # in natural order
    folder_ids: np.ndarray  # each image's position in `folders`
    folders: dict[str, int]  # when each last changed; the root is ""
    empty_folders: list[str]
    hidden_folders: dict[str, int]  # the number of images in each that is left out
    formats: dict[str, int]  # how many of the images have each extension
    other_formats: dict[str, int]  # the same for the files that are not listed
    hidden_images: int
    copied_images: int

    @property
    def total(self) -> int:
        """The number of files, apart from notes such as text files."""
        unlisted = sum(self.other_formats.values()) + self.hidden_images + self.copied_images
        return len(self.names) + unlisted

    def dropped(self, prefix: str) -> list[Dropped]:
        """Returns what is not listed. `prefix` stands before the names of the settings."""
        drop = partial(Dropped, unit="files", total=self.total)
        found = ", ".join(name or "none" for name, _ in Counter(self.other_formats).most_common(5))
        return [
            drop(
                reason=f"have another extension ({found})",
                count=sum(self.other_formats.values()),
                keep=f"If they are images that Pillow reads, list it in {prefix}extensions.",
                asked_for=set(self.other_formats) <= set(IMAGE_EXTENSIONS),
            ),
            drop(
                reason="are hidden, or in hidden or tools' folders",
                count=self.hidden_images,
                keep=f"Set {prefix}keep_hidden to true to keep them.",
            ),
            drop(reason=f"are copies in {' or '.join(MIRROR_FOLDERS)}", count=self.copied_images),
        ]

    def restore_hints(self, prefix: str, first_extensions: Collection[str]) -> list[str]:
        """Returns how to get the listing of the first release, which had `first_extensions`."""
        hints = []
        if not set(self.formats) <= set(first_extensions):
            listed = ", ".join(first_extensions)
            hints.append(f"Set {prefix}extensions to [{listed}] to list only those, as before.")
        if self.hidden_images:
            hints.append(f"Set {prefix}keep_hidden to true to list hidden images, as before.")
        return hints


def list_images(
    root: str, extensions: Collection[str] = IMAGE_EXTENSIONS, *, keep_hidden: bool = False
) -> Listing:
    """Returns the files under `root` that have one of these extensions. Links are followed."""

    def current(entry: cache.Entry) -> bool:
        _, facts = entry
        stamps = facts["folders"].items()
        return facts["settled"] and not read_once(
            lambda: any(_changed(root, *pair) for pair in stamps), title=_TITLE
        )

    key = [locations.real(root), "listing", sorted(extensions), keep_hidden]
    build = partial(read_once, lambda: _walk(root, extensions, keep_hidden), title=_TITLE)
    arrays, facts = cache.shared(key, [_VERSION], build, current=current)
    return Listing(
        names=Strings.from_arrays(arrays, "names"),
        folder_ids=arrays["folder_ids"],
        **{name: value for name, value in facts.items() if name != "settled"},
    )


class Sizes:
    """The sizes of a list of files, read from their headers once and then cached.

    A file whose header cannot be read has the size 0, which matters only when it is loaded. The
    headers are read again if a time in `folders` or a spot check has changed. `known` sizes are
    taken as they are.
    """

    def __init__(
        self,
        root: str,
        names: Strings,
        *,
        exif_orientation: Turning,
        folders: Mapping[str, int] | None = None,
        known: np.ndarray | None = None,
    ):
        self._root, self._names, self._exif_orientation = root, names, exif_orientation
        self._key = [
            locations.real(root),
            "sizes",
            hashlib.sha256(names.data.data).hexdigest(),
            exif_orientation,
        ]
        self._folders = sum((folders or {}).values())  # times only grow, so any change shows
        self._all = known
        self._timeout_s = current_timeout()

    def path(self, position: int) -> str:
        """Returns one file's path."""
        return image_path(self._root, self._names[position])

    def paths(self, positions: np.ndarray) -> list[str]:
        """Returns the paths of many files."""
        return image_paths(self._root, self._names.at(positions))

    def of(self, position: int) -> tuple[int, int]:
        """Reads one size from its file, or raises `ImageError`."""
        return read_size(self.path(position), exif_orientation=self._exif_orientation)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Returns the sizes of many files, or raises `ImageError` for one that is still bad."""
        sizes = self.all()[positions].astype(np.int64)
        for row in np.flatnonzero(sizes[:, 0] == 0):
            sizes[row] = self.of(positions[row])
        return sizes

    def all(self) -> np.ndarray:
        """Returns all (width, height)."""
        if self._all is None:
            with read_timeout(self._timeout_s):
                stamp = [_VERSION, self._folders, spot_stamp(len(self._names), self.path)]
                self._all = cache.shared(self._key, stamp, self._read_all)[0]["sizes"]
        return self._all

    def forget(self) -> None:
        """Makes the next use read the headers again."""
        self._all = None
        cache.remove(self._key)

    def _read_all(self) -> cache.Entry:
        def size_of(position: int) -> tuple[int, int]:
            try:
                return self.of(position)
            except ImageError:
                return 0, 0

        return {"sizes": read_sizes(len(self._names), size_of)}, {}


def forget_stale_sizes(forget: Callable[[], bool], error: ImageError) -> bool:
    """Drops cached sizes if one caused the error. A file rewritten in place changes no folder."""
    stale = error.kind == "image-size" and forget()
    if stale:
        error.add_note("The file has changed since its size was cached. The next start rereads it.")
    return stale


def _changed(root: str, folder: str, stamp: int) -> bool:
    try:
        path = os.path.join(root, folder)
        with waiting_for(path):
            return _stamp(storage.status(path)) != stamp
    except OSError:
        return True


def _stamp(status: os.stat_result | storage.Status) -> int:
    return status.st_ctime_ns  # copying tools restore mtime


def _walk(root: str, extensions: Collection[str], keep_hidden: bool) -> cache.Entry:
    began, walk = time.time_ns(), _Walk(root, frozenset(extensions), keep_hidden)
    walk.visit("", frozenset())
    names = sorted(walk.names, key=lambda name: (natural_key(name), name))
    ids = {folder: position for position, folder in enumerate(walk.folders)}
    arrays = Strings.of(map(os.fsencode, names)).to_arrays("names")
    arrays["folder_ids"] = np.array([ids[name.rpartition("/")[0]] for name in names], np.int32)
    return arrays, {
        "folders": walk.folders,
        "empty_folders": sorted(walk.empty_folders),
        "hidden_folders": dict(sorted(walk.hidden_folders.items())),
        "formats": dict(walk.formats),
        "other_formats": dict(sorted(walk.other_formats.items())),
        "hidden_images": walk.hidden_images,
        "copied_images": walk.copied_images,
        "settled": max(walk.folders.values()) < began - _SETTLED_NS,
    }


class _Walk:
    """Gathers the fields of a `Listing`."""

    def __init__(self, root: str, extensions: frozenset[str], keep_hidden: bool):
        self._root, self._extensions, self._keep_hidden = root, extensions, keep_hidden
        self.names: list[str] = []
        self.folders: dict[str, int] = {}
        self.empty_folders: list[str] = []
        self.hidden_folders: dict[str, int] = {}
        self.formats: Counter[str] = Counter()
        self.other_formats: Counter[str] = Counter()
        self.hidden_images = self.copied_images = 0

    def visit(self, folder: str, ancestors: frozenset[tuple[int, int]]) -> None:
        path = os.path.join(self._root, folder)
        with waiting_for(path):
            status = storage.status(path)
        identity = status.st_dev, status.st_ino
        if identity in ancestors:  # a link to a parent
            return
        self.folders[folder] = _stamp(status)
        before = len(self.names)
        subfolders = []
        with waiting_for(path):
            for last, is_folder in storage.entries(path):
                name = f"{folder}/{last}" if folder else last
                with waiting_for(f"{self._root}/{name}"):  # shows that a long listing is moving
                    if is_folder:
                        subfolders.append(name)
                    else:
                        self._add_file(name, last)
        for name in subfolders:
            last = os.path.basename(name)
            if last in MIRROR_FOLDERS or (is_hidden(last) and not self._keep_hidden):
                self._pass_over(name, is_copy=last in MIRROR_FOLDERS)
            else:
                self.visit(name, ancestors | {identity})
        if folder and len(self.names) == before:
            self.empty_folders.append(folder)

    def _add_file(self, path: str, name: str) -> None:
        extension = extension_of(name)
        if extension not in self._extensions or name.startswith("._"):
            if not is_note(name):
                self.other_formats[extension] += 1
        elif name.startswith(".") and not self._keep_hidden:
            self.hidden_images += 1
        else:
            self.names.append(path)
            self.formats[extension] += 1

    def _pass_over(self, folder: str, *, is_copy: bool) -> None:
        """Counts the images in a folder that is left out."""
        count = sum(
            extension_of(name) in self._extensions and not name.startswith("._")
            for name in _names_under(os.path.join(self._root, folder))
        )
        if is_copy:
            self.copied_images += count
        else:
            self.hidden_images += count
        self.hidden_folders[folder] = count


def _names_under(folder: str) -> Iterator[str]:
    """Yields the names of the files at any depth, as far as they can be listed."""
    with contextlib.suppress(OSError):
        for name, is_folder in storage.entries(folder):
            if not is_folder:
                yield name
            elif not os.path.islink(inner := os.path.join(folder, name)):
                yield from _names_under(inner)
