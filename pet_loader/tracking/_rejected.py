"""Counts the boxes of a dataset that the filter will never let into a pair."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pet_loader._base.dropped import Dropped
from pet_loader.errors import DataWarning
from pet_loader.tracking._boxes import xyxy2xywh
from pet_loader.tracking._filter import faults_of
from pet_loader.tracking._table import Table, is_present

_AT_ONCE = 1 << 16
_REASONS = {
    "absent": ("are of an absent target", ""),
    "small": ("are too small", "Lower TrackPairFilter.min_area_rate to keep them."),
    "large": ("are too large", "Raise TrackPairFilter.max_area_rate to keep them."),
    "thin": ("are too thin", "Raise TrackPairFilter.max_ratio to keep them."),
}


def rejected_boxes(table: Table, limits: Mapping[str, Any]) -> list[Dropped]:
    """Returns how many boxes each of the filter's tests is the first to reject."""
    counts = dict.fromkeys(_REASONS, 0)
    for sizes_wh, boxes in _in_parts(table):
        unread = sizes_wh[:, 0] == 0  # such a frame fails only when it is loaded
        left = ~unread
        for name, fails in faults_of(np.maximum(sizes_wh, 1), xyxy2xywh(boxes), limits).items():
            counts[name] += int((left & fails).sum())
            left &= ~fails
    return [
        Dropped(unit="boxes", reason=reason, count=counts[name], total=len(table.boxes), keep=keep)
        for name, (reason, keep) in _REASONS.items()
    ]


def warn_of_unit_boxes(where: str, table: Table) -> None:
    """Warns if most boxes end within the first pixel, as those given from 0 to 1 do."""
    ends_early = np.flatnonzero(np.maximum(table.boxes[:, 2], table.boxes[:, 3]) <= 1)
    count = int(is_present(table.boxes[ends_early]).sum())
    if count > len(table.boxes) - len(ends_early):
        message = (
            f"{count:,} of the {len(table.boxes):,} boxes of '{where}' lie between 0 and 1, but "
            "boxes are in pixels. Multiply them by the frames' width and height."
        )
        warnings.warn(
            DataWarning(message, kind="not-pixels", path=where, count=count), stacklevel=2
        )


def _in_parts(table: Table) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the sizes of frames and their boxes, so few at a time that memory stays small."""
    last_frames = table.frame_starts[1:] - 1
    for first in range(0, len(table.boxes), _AT_ONCE):
        rows = np.arange(first, min(first + _AT_ONCE, len(table.boxes)))
        items = np.searchsorted(table.box_starts, rows, side="right") - 1
        frames = table.frame_starts[items] + rows - table.box_starts[items]
        # All objects of a still image are in its one frame.
        yield table.sizes_wh[np.minimum(frames, last_frames[items])], table.boxes[rows]
