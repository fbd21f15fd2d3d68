"""Reads annotation files of any format, within the limit on their size."""

import os

from pet_loader._base import limits, locations
from pet_loader._base.monitor import waiting_for
from pet_loader._io import storage
from pet_loader.errors import AnnotationError


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Returns a file's content. Like all errors here, a refusal leaves the file to be named."""
    with waiting_for(path := os.fspath(path)):
        if (
            locations.is_plain(path)
            and (size := os.stat(path).st_size) > limits.ANNOTATION_BYTES.value
        ):
            raise past_limit("it", limits.ANNOTATION_BYTES, size)
        return storage.read(path, limits.ANNOTATION_BYTES)


def as_text(data: bytes) -> str:
    """Decodes UTF-8. A byte order mark is allowed."""
    try:
        text = data.decode("utf-8-sig")
        if "\0" in text[:4]:
            raise UnicodeError("it looks like UTF-16 or UTF-32")
    except UnicodeError as error:
        raise AnnotationError(f"it is not UTF-8 text ({error}); save it as UTF-8") from None
    return text


def past_limit(
    what: str, limit: limits.Limit, found: int | None = None, *, record: str | None = None
) -> AnnotationError:
    """Returns the error for a file or record that is past a limit."""
    message = f"{what} {limit.refusal(found)}".removesuffix(".")
    return AnnotationError(message, kind="limit", record=record)


def read_text(path: str) -> str:
    """Returns a UTF-8 file's text. Its errors, unlike the others here, name the file."""
    try:
        text = as_text(read_bytes(path))
        if "\0" in text:
            raise AnnotationError("it is not text: it has NUL characters")
    except AnnotationError as error:
        message = f"'{path}' cannot be read: {error}."
        raise AnnotationError(message, kind=error.kind, path=path) from None
    return text


def read_lines(path: str) -> list[str]:
    """Returns a UTF-8 file's lines, stripped, without blank ones at the end."""
    return [line.strip() for line in read_text(path).rstrip().splitlines()]
