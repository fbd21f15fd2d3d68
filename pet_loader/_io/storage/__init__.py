"""Files and folders wherever they lie: on a disk, inside an archive, or behind a URL.

Each function does for a local path what its namesake in `os` does, and fails with an `OSError`.
"""

import io
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from pet_loader._base import limits, locations
from pet_loader._base.limits import Limit
from pet_loader._io.storage import remote
from pet_loader._io.storage.archives import find_archive
from pet_loader._io.storage.facts import Status

Path = str | os.PathLike[str]


def read(path: Path, limit: Limit = limits.FILE_BYTES) -> bytes:
    """Returns a file's content. A member or a reply that is past the limit is refused."""
    if not locations.is_plain(path := os.fspath(path)):
        path = locations.absolute(path)
        if found := find_archive(path, is_read=True):
            return found[0].read(found[1], limit)
        if locations.is_url(path):
            return remote.read(path, limit, may_copy=limit is limits.FILE_BYTES)
    with open(path, "rb", buffering=0) as file:
        return file.read()


def head(path: str, size: int) -> bytes:
    """Returns a file's first bytes: so many, or nearly."""
    if not locations.is_plain(path):
        path = locations.absolute(path)
        if found := find_archive(path, is_read=True):
            return found[0].head(found[1], size)
        if locations.is_url(path):
            return remote.read_range(path, 0, size)
    with open(path, "rb") as file:
        return file.read(size)


def open_file(path: Path, limit: Limit = limits.ANNOTATION_BYTES) -> BinaryIO:
    """Opens a file for reading. One that is not local is read whole."""
    return (
        open(path, "rb") if locations.is_plain(os.fspath(path)) else io.BytesIO(read(path, limit))
    )


def status(path: Path) -> os.stat_result | Status:
    """Returns the status of a file or folder. An archive is a folder."""
    found = _status(os.fspath(path))
    is_remote_folder = stat.S_ISDIR(found.st_mode) and _is_remote(os.fspath(path))
    return remote.folder_status(locations.absolute(path)) if is_remote_folder else found


def exists(path: Path) -> bool:
    """Tells whether there is such a file or folder."""
    return _mode(os.fspath(path)) != 0


def isfile(path: Path) -> bool:
    """Tells whether there is such a file. A refusal by a server, or a bad archive, is an error."""
    return stat.S_ISREG(_mode(os.fspath(path)))


def isdir(path: Path) -> bool:
    """Tells whether there is such a folder. A web server may not say, so what is no file is one."""
    if not (locations.is_web(path := os.fspath(path)) and _is_remote(path)):
        return stat.S_ISDIR(_mode(path))
    try:
        return not isfile(path)
    except PermissionError:
        return True


def entries(path: Path) -> Iterator[tuple[str, bool]]:
    """Yields each name in a folder, and whether it is a folder."""
    if not locations.is_plain(path := os.fspath(path)):
        path = locations.absolute(path)
        if found := find_archive(path, is_read=False):
            yield from found[0].entries(found[1])
            return
        if locations.is_url(path):
            yield from remote.entries(path)
            return
    with os.scandir(path) as listed:
        yield from ((entry.name, entry.is_dir()) for entry in listed)


def listdir(path: Path) -> list[str]:
    """Returns the names in a folder."""
    return [name for name, _ in entries(path)]


def instead(path: Path) -> str:
    """Returns a sentence on what an archive has in place of a missing path, or ""."""
    try:
        found = find_archive(locations.absolute(path), is_read=True)
    except OSError:
        return " Its archive is missing."
    if found is None:
        return ""
    archive, name = found
    folders = archive.folders_near(name)
    return f" The archive has the folders {folders!r:.200} there." if folders else ""


def reading_threads(usual: int) -> int:
    """Returns how many threads should read a dataset's files at once."""
    return max(usual, remote.READS_IN_FLIGHT) if locations.has_urls() else usual


def _is_remote(path: str) -> bool:
    """Tells whether a path is a URL that runs through no archive."""
    return locations.is_url(path) and not find_archive(locations.absolute(path), is_read=False)


def _status(path: str) -> os.stat_result | Status:
    if not locations.is_plain(path):
        path = locations.absolute(path)
        if found := find_archive(path, is_read=False):
            return found[0].status(found[1])
        if locations.is_url(path):
            return remote.status(path)
    return os.stat(path)


def _mode(path: str) -> int:
    try:
        return _status(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except (OSError, ValueError):
        if not locations.is_plain(path) and "\0" not in path:
            raise
        return 0
