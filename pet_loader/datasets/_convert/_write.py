"""Writes a split as a COCO JSON file."""

import json
import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from pet_loader._progress import Progress
from pet_loader.datasets._convert._source import AnyPath, Source, converting
from pet_loader.datasets._json import summary
from pet_loader.errors import DataWarning

_encode = partial(json.dumps, separators=(",", ":"), allow_nan=False)


def write_coco(source: Source, out_file: AnyPath, *, progress: bool = False) -> tuple[int, int]:
    """Converts every file in order, and returns the numbers of images and of annotations.

    Args:
        source: The split.
        out_file: The JSON file. It is replaced only once the new one is whole.
        progress: Whether to show a progress bar, if standard error is a terminal.
    """
    images: list[dict[str, Any]] = []
    dropped: list[str] = []
    count = 0
    with (
        _replacing(Path(os.path.expanduser(out_file))) as file,
        Progress(
            source.files, unit="image", leave=False, disable=None if progress else True
        ) as paths,
    ):
        # Annotations are written as they come: pixel-wise contours are too big to hold as lists.
        file.write('{"annotations":[')
        for image_id, path in enumerate(paths, 1):
            with converting(path):
                record = source.read(path)
            width, height = record.size_wh
            images.append(
                {"id": image_id, "file_name": record.file_name, "width": width, "height": height}
            )
            dropped += [f"{name} of {path.name}" for name in record.dropped]
            for fields in record.objects:
                count += 1
                file.write(",\n" if count > 1 else "\n")
                file.write(_encode({"id": count, "image_id": image_id, **fields}))
        rest = {
            "images": images,
            "categories": [{"id": i, "name": name} for i, name in enumerate(source.categories, 1)],
            "info": {"description": source.description},  # some pycocotools releases need it
            "licenses": [],
        }
        file.write("\n]," + _encode(rest).removeprefix("{") + "\n")
    if dropped:
        problem = summary(source.why_dropped, dropped)
        warnings.warn(f"{source.description}: {problem}.", DataWarning, stacklevel=3)
    return len(images), count


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    if path.exists() and not path.is_file():
        raise FileExistsError(f"'{path}' exists and is not a file. Name the JSON file to write.")
    target = Path(os.path.realpath(path))  # write through a link, rather than over it
    unfinished = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = unfinished.open("x", encoding="ascii")
    except OSError as error:
        raise type(error)(f"'{path}' cannot be written in '{target.parent}': {error}") from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
