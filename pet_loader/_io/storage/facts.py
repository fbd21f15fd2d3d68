"""What the places of files have in common: a file's status, and their errors."""

import errno
import os
import stat
import zlib
from typing import NamedTuple

from pet_loader._base.limits import Limit
from pet_loader.errors import with_kind


class Status(NamedTuple):
    """The part of `os.stat_result` that is used. A time is any number that changes with a file."""

    st_mode: int
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_dev: int
    st_ino: int

    @staticmethod
    def of(path: str, version: object, size: int | None) -> "Status":
        """Returns a file's status, or without a size a folder's."""
        time, mode = (
            zlib.crc32(ascii(version).encode()),
            stat.S_IFDIR if size is None else stat.S_IFREG,
        )
        return Status(mode, size or 0, time, time, 0, hash(path))


def missing(path: str, cause: str = os.strerror(errno.ENOENT)) -> OSError:
    """Returns the error for a place that does not exist."""
    return with_kind(FileNotFoundError(errno.ENOENT, cause, path), "not-found", path=path)


def unreadable(path: str, cause: str, code: int = errno.EIO) -> OSError:
    """Returns the error for a place that cannot be read."""
    return with_kind(OSError(code, cause, path), "file-unreadable", path=path)


def check_size(path: str, size: int, limit: Limit) -> None:
    """Refuses a file that is past a limit."""
    if size > limit.value:
        error = OSError(errno.EFBIG, f"It {limit.problem(size)}", path)
        raise with_kind(error, "limit", path=path)
