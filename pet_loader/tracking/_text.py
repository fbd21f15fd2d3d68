"""Reads the text files of video datasets: lists of names, and one box per line."""

import os

import numpy as np

from pet_loader._io.findings import reading
from pet_loader._io.text import as_text, read_bytes
from pet_loader.errors import AnnotationError

_SEPARATORS = str.maketrans(',;"', "   ")
_LARGEST = 2.0**24  # float32 holds no larger pixel position exactly


def read_names(path: str) -> list[str]:
    """Returns the names in a list of sequences, one to a line."""
    with reading(path):
        names = filter(None, map(str.strip, _lines(path)))
    return [os.fsdecode(name.encode()) for name in names]  # UTF-8 on disk, whatever the locale


def read_boxes(path: str) -> np.ndarray:
    """Returns a file's (n, 4) x, y, w, h. A line with NaN, an absent target, gives zeros.

    Blank lines are passed over. If they stood for frames, the count of boxes will show it.
    """
    with reading(path):
        written = _lines(path)
        lines = "\n".join(written).translate(_SEPARATORS).split("\n")
        if not any(map(str.strip, lines)):
            raise AnnotationError("it has no boxes")
        boxes = _parsed(lines)
        if boxes is None:
            bad = next(
                i for i, line in enumerate(lines) if line.strip() and _parsed([line]) is None
            )
            has_eight = len(lines[bad].split()) == 8
            corners = ", which may be a rotated box's corners" if has_eight else ""
            raise AnnotationError(
                f"line {bad + 1} should hold x, y, w and h as four numbers with decimal points, "
                f"each under {_LARGEST:,.0f} or NaN, got {written[bad]!r:.80}{corners}",
                record=f"line {bad + 1}",
            )
    boxes[np.isnan(boxes).any(axis=1)] = 0
    return boxes


def read_flags(path: str, frames: int) -> np.ndarray:
    """Returns a file's 0 or 1 for each frame, which may be on one line or on many."""
    with reading(path):
        words = " ".join(_lines(path)).translate(_SEPARATORS).split()
        if odd := set(words) - {"0", "1"}:
            raise AnnotationError(f"it should hold only 0 and 1, got {min(odd)!r:.40}")
        if len(words) != frames:
            raise AnnotationError(f"it has {len(words):,} values for {frames:,} frames")
    return np.array([word == "1" for word in words], bool)


def _parsed(lines: list[str]) -> np.ndarray | None:
    try:
        boxes = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    return boxes if boxes.shape[1] == 4 and not (np.abs(boxes) >= _LARGEST).any() else None


def _lines(path: str) -> list[str]:
    text = as_text(read_bytes(path))
    if "\0" in text:
        raise AnnotationError("it is not text: it has NUL characters")
    return text.splitlines()
