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
class Record:
    """One image and its objects, which are COCO annotations without `id` and `image_id`."""

    file_name: str
    size_wh: tuple[int, int]
    objects: list[dict[str, Any]]
    dropped: list[str]  # names the objects whose geometry cannot be used


@dataclass(frozen=True, kw_only=True)
class Source:
    """A split whose files have been found, one per image, but not yet read."""

    description: str
    image_directory: Path
    annotation_types: tuple[str, ...]
    categories: Sequence[str]  # their ids count from 1
    files: Sequence[Path]
    read: Callable[[Path], Record]
    why_dropped: str


@contextmanager
def converting(path: Path) -> Iterator[None]:
    """Adds the file's name to an AnnotationError that holds only the cause."""
    try:
        yield
    except AnnotationError as error:
        raise AnnotationError(f"'{path}' cannot be converted: {error}.") from None
