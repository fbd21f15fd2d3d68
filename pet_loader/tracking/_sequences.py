"""Indexes video sequences. The index is cached until a frame folder or a text file changes."""

import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pet_loader._base import faults, locations, ragged
from pet_loader._base.dropped import Dropped
from pet_loader._base.monitor import waiting_for
from pet_loader._base.strings import Strings
from pet_loader._io import cache, listing, storage
from pet_loader._io.on_threads import read_once
from pet_loader.engine._state import digest
from pet_loader.errors import AnnotationError, DataWarning, with_kind
from pet_loader.tracking import _frames
from pet_loader.tracking._boxes import xywh2xyxy
from pet_loader.tracking._table import ABSENT_BOX, Table, frame_sizes, is_present, read_each
from pet_loader.tracking._text import read_boxes, read_flags

_VERSION = 3
_ORDER_HINT = "Set the dataset's frame_order to name to sort frames as text, as before."


class Video(NamedTuple):
    """Where a sequence lies, relative to its dataset's root."""

    name: str
    folder: str
    box_file: str
    absence_files: tuple[str, ...] = ()  # each may mark the frames that do not show the target


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How sequences are read.

    Attributes:
        first_box_only: Whether a video may have a single box.
        frame_order: "number" or "name".
        drop_absent: Whether frames that are marked absent lose their boxes. None warns of them.
    """

    first_box_only: bool
    frame_order: str
    drop_absent: bool | None


class _Sequence(NamedTuple):
    names: list[bytes]
    sizes_wh: np.ndarray
    boxes: np.ndarray
    marked_absent: np.ndarray
    other_images: int
    is_reordered: bool  # from the order by name


def index_videos(root: str, videos: Sequence[Video], reading: Reading) -> Table:
    """Returns the videos' table. Each faulty one is reported, and left out."""
    began = time.time_ns()
    stamps = read_once(
        lambda: [_stamps(root, video) for video in videos], title="Finding sequences"
    )
    videos = [video for video, found in zip(videos, stamps, strict=True) if _exists(video, found)]
    changes = np.array(
        [time_ns for found in stamps if isinstance(found, list) for time_ns in found]
    )
    places = Strings.of(os.fsencode(part) for video in videos for part in video[:3])
    key = [locations.real(root), "videos", digest([places.joined()]), *vars(reading).values()]

    def build() -> cache.Entry:
        arrays, facts = _index(root, videos, reading)
        # An index is reused only if no video was faulty, and none was still being written.
        is_whole = len(arrays["sound"]) == len(videos)
        return arrays, facts | {"settled": is_whole and bool(changes.max() < settled_before)}

    settled_before = began - listing._SETTLED_NS
    stamp = [_VERSION, digest([changes])]
    arrays, facts = cache.shared(key, stamp, build, current=lambda entry: entry[1]["settled"])
    names = Strings.from_arrays(arrays, "names")
    others = Dropped(
        unit="images",
        reason="are of another format than their sequence's frames",
        count=facts["other_images"],
        total=facts["other_images"] + len(names),
        asked_for=True,
    )
    table = Table(
        folders=[os.path.join(root, videos[i].folder, "") for i in arrays["sound"].tolist()],
        names=names,
        cache_key=key,
        dropped=(others,),
        restore_hints=(_ORDER_HINT,) if facts["is_reordered"] else (),
        **{name: arrays[name] for name in ("frame_starts", "sizes_wh", "box_starts", "boxes")},
    )
    return _with_absences(root, table, arrays["marked_absent"], reading.drop_absent)


def _index(root: str, videos: Sequence[Video], reading: Reading) -> cache.Entry:
    usable: dict[int, _Sequence] = {}
    for number, result in enumerate(read_each(partial(_try, root, reading), videos)):
        if isinstance(result, Exception):
            faults.report(result)
        else:
            usable[number] = result
    if not usable:
        raise AnnotationError(f"No sequence of '{root}' can be used.", kind="sequence", path=root)
    names, sizes, boxes, marked, others, reordered = zip(*usable.values(), strict=True)
    arrays = {
        "sound": np.array(list(usable)),
        "frame_starts": ragged.starts_of(list(map(len, names))),
        **Strings.of(name for frames in names for name in frames).to_arrays("names"),
        "sizes_wh": np.concatenate(sizes),
        "box_starts": ragged.starts_of(list(map(len, boxes))),
        "boxes": np.concatenate(boxes),
        "marked_absent": np.flatnonzero(np.concatenate(marked)),
    }
    return arrays, {"other_images": sum(others), "is_reordered": any(reordered)}


def _with_absences(root: str, table: Table, marked: np.ndarray, drop: bool | None) -> Table:
    """Deals with the boxes of frames that are marked as not showing their target."""
    if len(marked) and drop:
        boxes = table.boxes.copy()
        boxes[marked] = ABSENT_BOX
        return replace(table, boxes=boxes)
    if len(marked) and drop is None:
        item = np.searchsorted(table.box_starts, marked[0], side="right") - 1
        message = (
            f"{len(marked):,} of {len(table.boxes):,} frames of '{root}', the first in "
            f"'{table.folders[item]}', are marked absent or fully hidden but have a box, and are "
            "trained on. Set the dataset's drop_absent to true to leave them out, or to false to "
            "keep them without this warning."
        )
        warning = DataWarning(message, kind="absent-target", path=root, count=len(marked))
        warnings.warn(warning, stacklevel=2)
    return table


def _stamps(root: str, video: Video) -> list[int] | str:
    """Returns when each of a video's folder and files last changed, or the path of one it lacks."""
    stamps = []
    for part in video.folder, video.box_file, *video.absence_files:
        try:
            with waiting_for(path := os.path.join(root, part)):
                stamps.append(storage.status(path).st_ctime_ns)
        except (FileNotFoundError, NotADirectoryError):
            if part not in video.absence_files:
                return path
            stamps.append(0)
    return stamps


def _exists(video: Video, stamps: list[int] | str) -> bool:
    if isinstance(stamps, str):
        error = FileNotFoundError(f"Sequence {video.name!r} is listed, but '{stamps}' is missing.")
        faults.report(with_kind(error, "file-missing", path=stamps, record=video.name))
    return not isinstance(stamps, str)


def _try(root: str, reading: Reading, video: Video) -> _Sequence | Exception:
    """Returns the sequence, or its error, which only the caller's thread can report."""
    try:
        return _read(root, reading, video)
    except (AnnotationError, OSError) as error:
        return error


def _read(root: str, reading: Reading, video: Video) -> _Sequence:
    folder, box_file = os.path.join(root, video.folder), os.path.join(root, video.box_file)
    boxes = xywh2xyxy(read_boxes(box_file))
    found, other_images = _frames.list_frames(folder, len(boxes))
    by_name = _frames.by_name(found)
    names = by_name if reading.frame_order == "name" else _frames.by_number(found)
    has_only_first_box = reading.first_box_only and names and len(boxes) == 1
    if len(boxes) != len(names) and not has_only_first_box:
        raise AnnotationError(
            f"Sequence {video.name!r} has {_frames.counted(names)} in '{folder}', but "
            f"{len(boxes)} boxes in '{box_file}'.{_frames.first_gap(names)}",
            kind="sequence",
            path=box_file,
            record=video.name,
        )
    marked = np.zeros(len(boxes), bool)
    for path in filter(storage.isfile, (os.path.join(root, file) for file in video.absence_files)):
        try:
            marked |= read_flags(path, len(names))[: len(boxes)]
        except AnnotationError:
            if reading.drop_absent:  # otherwise no sample depends on the file
                raise
    return _Sequence(
        names=list(map(os.fsencode, names)),
        sizes_wh=frame_sizes([os.path.join(folder, name) for name in names]),
        boxes=boxes,
        marked_absent=marked & is_present(boxes),
        other_images=other_images,
        is_reordered=names != by_name,
    )
