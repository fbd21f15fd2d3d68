"""Writes a file whole, or not at all."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pet_loader.errors import printable, with_kind

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a new file, which takes the place of `path` once the block has ended well."""
    if path.exists() and not path.is_file():
        message = f"'{path}' exists and is not a file. Name the file to write."
        raise with_kind(FileExistsError(message), "not-written", path=str(path))
    target = Path(os.path.realpath(path))  # write through a link, rather than over it
    unfinished = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = unfinished.open("xb")
    except OSError as error:
        raise _not_written(path, target, error) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise _not_written(path, target, error) from None
        raise  # the block also reads files
    finally:
        unfinished.unlink(missing_ok=True)


def _not_written(path: Path, target: Path, error: OSError) -> OSError:
    message = f"'{path}' cannot be written in '{target.parent}': {error.strerror or error}."
    if error.errno in _NO_ROOM:
        message += " Make room, or write elsewhere. An earlier file of that name is unchanged."
    return with_kind(type(error)(error.errno, printable(message)), "not-written", path=str(path))
