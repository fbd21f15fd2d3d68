"""Reads YOLO's label files into flat arrays, which are cached until one of the files changes."""

import hashlib
import os
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pet_loader._base import faults, limits, locations, ragged
from pet_loader._base.monitor import waiting_for
from pet_loader._io import cache, storage
from pet_loader._io.on_threads import read_each, read_once
from pet_loader._io.text import as_text, read_bytes
from pet_loader.datasets._yolo_layout import DataFile
from pet_loader.errors import AnnotationError

BOX_NUMBERS = 4

_VERSION = 1
_THREADS, _RUN = 4, 256
_SETTLED_NS = 2 * 10**9  # a file changed more recently may change again within its clock's tick
_FARTHEST = 2  # in widths or heights of the image; a larger number is taken for pixels


class LabelRows(NamedTuple):
    """The rows of many label files. A row's numbers are those after its class."""

    has_file: np.ndarray  # (files,) bool
    counts: np.ndarray  # (files,) rows
    lines: np.ndarray  # (rows,) each row's line in its file, from 1
    labels: np.ndarray  # (rows,)
    is_repeat: np.ndarray  # (rows,) bool: an earlier row of the file is the same
    starts: np.ndarray  # (rows + 1,) in `numbers`
    numbers: np.ndarray  # float32


class _Row(NamedTuple):
    line: int
    label: int
    is_repeat: bool
    numbers: np.ndarray


def read_label_rows(paths: Sequence[str], data: DataFile) -> LabelRows:
    """Returns the sound rows of these files, and reports each faulty one. A file may be absent."""
    began = time.time_ns()
    stamps = read_once(lambda: np.array([*map(_stamp, paths)]), title="Looking for changed labels")
    has_file = stamps[:, 0] >= 0

    def build() -> cache.Entry:
        read = partial(_read_file, data=data)
        existing = [path for path, exists in zip(paths, has_file, strict=True) if exists]
        files = read_each(read, existing, title="Reading labels", threads=_THREADS, per_task=_RUN)
        for _, errors in files:
            for error in errors:
                faults.report(error)
        rows = [row for file_rows, _ in files for row in file_rows]
        counts = np.zeros(len(paths), np.int64)
        counts[has_file] = [len(file_rows) for file_rows, _ in files]
        arrays = {
            "counts": counts,
            "lines": np.array([row.line for row in rows], np.int64),
            "labels": np.array([row.label for row in rows], np.int64),
            "is_repeat": np.array([row.is_repeat for row in rows], bool),
            "starts": ragged.starts_of([len(row.numbers) for row in rows]),
            "numbers": np.concatenate([np.empty(0, np.float32), *(row.numbers for row in rows)]),
        }
        return arrays, {"settled": int(stamps[:, 1:].max()) < began - _SETTLED_NS}

    names = hashlib.sha256(os.fsencode("\0".join(paths))).hexdigest()
    key = [locations.real(data.path), "yolo", names, len(data.classes), data.keypoint_shape]
    stamp = [_VERSION, hashlib.sha256(stamps.tobytes()).hexdigest()]
    arrays, _ = cache.shared(key, stamp, build, current=lambda entry: entry[1]["settled"])
    return LabelRows(has_file=has_file, **arrays)


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        with waiting_for(path):
            status = storage.status(path)
    except (FileNotFoundError, NotADirectoryError):
        return (0, 0, 0) if os.path.islink(path) else (-1, 0, 0)  # reading names a broken link
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_file(path: str, data: DataFile) -> tuple[list[_Row], list[AnnotationError]]:
    def named(error: AnnotationError, line: str | None = None) -> AnnotationError:
        where = f"'{path}', {line}" if line else f"'{path}'"
        message = f"Label file {where}: {error}."
        return AnnotationError(message, kind=error.kind, path=path, record=line)

    try:
        lines = as_text(read_bytes(path)).splitlines()
    except AnnotationError as error:
        return [], [named(error)]
    except OSError as error:
        return [], [named(AnnotationError(error.strerror, kind="file-unreadable"))]
    if len(lines) > limits.OBJECTS_PER_IMAGE.value:
        problem = f"it {limits.OBJECTS_PER_IMAGE.problem(len(lines))}"
        return [], [named(AnnotationError(problem, kind="limit"))]
    rows, errors, seen = [], [], set()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            label, numbers = _parse_line(line, data)
        except AnnotationError as error:
            errors.append(named(error, f"line {number}"))
            continue
        content = label, numbers.tobytes()
        rows.append(_Row(number, label, content in seen, numbers))
        seen.add(content)
    return rows, errors


def _parse_line(line: str, data: DataFile) -> tuple[int, np.ndarray]:
    try:
        label, *values = map(float, line.split())
    except ValueError:
        needed = "a class's number and coordinates, with spaces between them and decimal points"
        raise AnnotationError(f"it should hold {needed}, got {line!r:.80}", kind="record") from None
    _check_count(len(values), data)
    if not (label.is_integer() and 0 <= label < len(data.classes)):
        known = f"'{data.path}' has the classes 0 to {len(data.classes) - 1}"
        raise AnnotationError(f"its class is {label:g}, but {known}", kind="unknown-category")
    coordinates = values
    if data.keypoint_shape and data.keypoint_shape[1] == 3:
        coordinates = values[:BOX_NUMBERS]
        for first in range(BOX_NUMBERS, len(values), 3):
            x, y, visibility = values[first : first + 3]
            if not (visibility.is_integer() and abs(visibility) < 256):
                problem = f"a keypoint's visibility should be 0, 1 or 2, got {visibility:g}"
                raise AnnotationError(problem, kind="keypoints")
            if visibility > 0:
                coordinates += x, y
            else:
                values[first : first + 3] = 0, 0, 0
    for value in coordinates:
        if not -_FARTHEST < value < _FARTHEST:
            problem = f"coordinates should be shares of the image, from 0 to 1, got {value:g}"
            if value == 2 and not data.keypoint_shape:
                problem += f". If it has keypoints, add kpt_shape to '{data.path}'"
            raise AnnotationError(problem, kind="box")
    return int(label), np.array(values, np.float32)


def _check_count(count: int, data: DataFile) -> None:
    found = f"it has {count} numbers after the class"
    if data.keypoint_shape:
        points, each = data.keypoint_shape
        if count not in (BOX_NUMBERS, BOX_NUMBERS + points * each):
            needed = f"a box and kpt_shape [{points}, {each}] make {BOX_NUMBERS + points * each}"
            raise AnnotationError(f"{found}, but {needed}", kind="keypoints")
    elif count < BOX_NUMBERS or count == BOX_NUMBERS + 1:
        hint = ". Predictions with a score are not labels" * (count > BOX_NUMBERS)
        raise AnnotationError(f"{found}, but a box has 4{hint}", kind="box")
    elif count % 2:
        hint = f"If it has keypoints, add kpt_shape to '{data.path}'"
        raise AnnotationError(f"{found}, but a polygon has pairs. {hint}", kind="polygon")
    elif count > 2 * limits.POLYGON_VERTICES.value:
        raise AnnotationError(f"it {limits.POLYGON_VERTICES.problem(count // 2)}", kind="limit")
