"""What a format's reader hands to the writer."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pet_loader.errors import AnnotationError

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Remark:
    """Something that the user is told about objects, once for a split.

    Attributes:
        text: Continues "3 of 10 objects".
        drops: Whether those objects are left out.
        kind: That of the warning. Without one they are only counted, as the user expects them.
    """

    text: str
    drops: bool = False
    kind: str | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    """One image and its objects, which are COCO annotations without `id` and `image_id`."""

    file_name: str
    size_wh: tuple[int, int]
    objects: list[dict[str, Any]]
    remarks: list[tuple[Remark, str]]  # each with the name of an object


@dataclass(frozen=True, kw_only=True)
class Source:
    """A split whose files have been found, one per image, but not yet read."""

    description: str
    image_directory: Path
    annotation_types: tuple[str, ...]
    categories: Sequence[str]  # their ids count from 1
    files: Sequence[Path]
    read: Callable[[Path], Record]
    images: Sequence[str] = ()  # the split's image files, if it is a folder of them


@contextmanager
def converting(path: Path) -> Iterator[None]:
    """Adds the file's name to an AnnotationError that holds only the cause."""
    try:
        yield
    except AnnotationError as error:
        message = f"'{path}' cannot be converted: {error}."
        raise AnnotationError(
            message, kind=error.kind, path=str(path), record=error.record
        ) from None
