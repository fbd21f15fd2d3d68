"""Indexes video sequences. The index is cached until a frame folder or a box file changes."""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets import _cache, _listing
from pet_loader.engine._state import digest
from pet_loader.errors import AnnotationError
from pet_loader.tracking._boxes import xywh2xyxy
from pet_loader.tracking._table import Table, frame_sizes, read_each
from pet_loader.tracking._text import read_boxes

_VERSION = 2


class Video(NamedTuple):
    """Where a sequence lies, relative to its dataset's root."""

    name: str
    folder: str
    box_file: str


def index_videos(root: str, videos: Sequence[Video], *, first_box_only: bool) -> Table:
    """Returns the videos' table. With `first_box_only`, a video may have a single box."""
    places = np.array([os.fsencode(part) for video in videos for part in video], bytes)
    key = [os.path.realpath(root), "videos", digest([places]), first_box_only]
    began = time.time_ns()
    changes = np.array([_changes(root, video) for video in videos])

    def build() -> _cache.Entry:
        read = partial(_read, root, first_box_only)
        names, sizes, boxes = zip(*read_each(read, videos), strict=True)
        arrays = {
            "frame_starts": _ragged.starts_of(list(map(len, names))),
            "names": np.concatenate(names),
            "sizes_wh": np.concatenate(sizes),
            "box_starts": _ragged.starts_of(list(map(len, boxes))),
            "boxes": np.concatenate(boxes),
        }
        return arrays, {"settled": bool(changes.max() < began - _listing._SETTLED_NS)}

    stamp = [_VERSION, digest([changes])]
    arrays, _ = _cache.shared(key, stamp, build, current=lambda entry: entry[1]["settled"])
    folders = [os.path.join(root, video.folder, "") for video in videos]
    return Table(folders=folders, cache_key=key, **arrays)


def _changes(root: str, video: Video) -> list[int]:
    """Returns when the frame folder and the box file last changed."""
    try:
        return [os.stat(os.path.join(root, part)).st_ctime_ns for part in video[1:]]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FileNotFoundError(
            f"Sequence {video.name!r} is listed, but '{error.filename}' is missing."
        ) from None


def _read(root: str, first_box_only: bool, video: Video) -> tuple[np.ndarray, ...]:
    folder, box_file = (os.path.join(root, part) for part in video[1:])
    names = sorted(
        name
        for name in os.listdir(folder)
        if name.lower().endswith((".jpg", ".jpeg")) and not name.startswith(".")
    )
    stems = [name.rpartition(".")[0] for name in names]
    numbers = list(map(int, stems)) if all(map(str.isdecimal, stems)) else []
    if numbers:
        names = [name for _, name in sorted(zip(numbers, names, strict=True))]
    boxes = read_boxes(box_file)
    if len(boxes) != len(names) and not (first_box_only and names and len(boxes) == 1):
        raise AnnotationError(
            f"Sequence {video.name!r} has {len(names)} JPEG frames in '{folder}', but "
            f"{len(boxes)} boxes in '{box_file}'.{_first_gap(sorted(numbers))}"
        )
    sizes = frame_sizes([os.path.join(folder, name) for name in names])
    return np.array(list(map(os.fsencode, names)), bytes), sizes, xywh2xyxy(boxes)


def _first_gap(numbers: list[int]) -> str:
    gaps = (a + 1 for a, b in pairwise(numbers) if b > a + 1)
    return next((f" Frame {gap} is missing." for gap in gaps), "")
