"""Reads the text files of video datasets: lists of names, and one box per line."""

import os

import numpy as np

from pet_loader import _limits
from pet_loader.datasets._index import reading
from pet_loader.errors import AnnotationError

_SEPARATORS = str.maketrans(',;"', "   ")
_LARGEST = 2.0**24  # float32 holds no larger pixel position exactly


def read_names(path: str) -> list[str]:
    """Returns the names in a list of sequences, one to a line."""
    with reading(path):
        return [name for line in _text(path).split("\n") if (name := line.strip())]


def read_boxes(path: str) -> np.ndarray:
    """Returns a file's (n, 4) x, y, w, h. A line with NaN, an absent target, gives zeros.

    Blank lines are passed over. If they stood for frames, the count of boxes will show it.
    """
    with reading(path):
        text = _text(path)
        lines = text.translate(_SEPARATORS).split("\n")
        if not any(map(str.strip, lines)):
            raise AnnotationError("it has no boxes")
        boxes = _parsed(lines)
        if boxes is None:
            bad = next(
                i for i, line in enumerate(lines) if line.strip() and _parsed([line]) is None
            )
            shown = text.split("\n")[bad]
            raise AnnotationError(
                f"line {bad + 1} should hold x, y, w and h as four numbers with decimal points, "
                f"each under {_LARGEST:,.0f} or NaN, got {shown!r:.80}"
            )
    boxes[np.isnan(boxes).any(axis=1)] = 0
    return boxes


def _parsed(lines: list[str]) -> np.ndarray | None:
    try:
        boxes = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    return boxes if boxes.shape[1] == 4 and not (np.abs(boxes) >= _LARGEST).any() else None


def _text(path: str) -> str:
    if (size := os.path.getsize(path)) > _limits.ANNOTATION_BYTES.value:
        raise AnnotationError(f"it {_limits.ANNOTATION_BYTES.refusal(size).rstrip('.')}")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if "\0" in text:
            raise UnicodeError("it has NUL characters")
    except UnicodeError as error:
        raise AnnotationError(f"it is not UTF-8 text ({error}); save it as UTF-8") from None
    return text
