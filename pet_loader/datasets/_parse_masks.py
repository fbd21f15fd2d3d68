"""The `segmentation` of COCO annotations: polygons as flat arrays, RLEs in compressed form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader import _ragged
from pet_loader.datasets._json import numbers, summary
from pet_loader.errors import AnnotationError
from pet_loader.structures._rle import mask_api


def parse_masks(
    values: list[Any], sizes_wh: np.ndarray, name: Callable[[int], str], notes: list[str]
) -> dict[str, np.ndarray]:
    """Returns the masks of all objects, and adds warnings to `notes`.

    Args:
        values: Each object's `segmentation`.
        sizes_wh: The size of each object's image.
        name: Names object i.
        notes: Receives one summary per kind of problem.
    """
    rings: list[Any] = []
    ring_counts = np.zeros(len(values), np.int64)
    rle_lengths = np.zeros(len(values), np.int64)
    rles = []
    for position, value in enumerate(values):
        if isinstance(value, list):
            rings += value
            ring_counts[position] = len(value)
        elif isinstance(value, dict) and value:
            rles.append(checked_rle(value, sizes_wh[position].tolist(), name(position)))
            rle_lengths[position] = len(rles[-1])
        elif value:
            raise AnnotationError(
                f"the segmentation of {name(position)} is not polygons or an RLE: {value!r:.60}"
            )

    owners = _ragged.owners(_ragged.starts_of(ring_counts))
    coordinates = numbers(rings, lambda ring: f"each polygon of {name(owners[ring])}")
    lengths = np.fromiter(map(len, rings), np.int64, len(rings))
    for ring in np.flatnonzero(lengths % 2):
        raise AnnotationError(
            f"a polygon of {name(owners[ring])} has an odd count of numbers ({lengths[ring]})"
        )
    usable = lengths >= 6
    if not usable.all():
        coordinates = coordinates[np.repeat(usable, lengths)]
        ring_counts = np.bincount(owners[usable], minlength=len(values))
    if len(short := owners[~usable & (lengths > 0)]):
        notes.append(summary("polygons under three points are dropped", [*map(name, short)]))
    if len(empty := np.flatnonzero((ring_counts == 0) & (rle_lengths == 0)).tolist()):
        if len(empty) == len(values):
            raise AnnotationError("masks are wanted, but no annotation has a segmentation")
        notes.append(summary("objects without a segmentation get empty masks", [*map(name, empty)]))
    return {
        "ring_owner_starts": _ragged.starts_of(ring_counts),
        "ring_starts": _ragged.starts_of(lengths[usable] // 2),
        "vertices": coordinates.reshape(-1, 2),
        "rle_starts": _ragged.starts_of(rle_lengths),
        "rle_bytes": np.frombuffer(b"".join(rles), np.uint8),
    }


def box_of_mask(value: Any, size_wh: np.ndarray, name: str) -> list[float]:
    """Returns the xywh box around a segmentation, for an annotation that has no `bbox`."""
    if isinstance(value, dict) and value:
        counts = checked_rle(value, size_wh.tolist(), name)
        return mask_api().toBbox({"size": size_wh.tolist()[::-1], "counts": counts}).tolist()
    try:
        points = parse_masks([value], size_wh[None], lambda _: name, [])["vertices"]
    except AnnotationError:
        raise AnnotationError(f"{name} has no bbox, and no mask to derive one from") from None
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def checked_rle(rle: dict[str, Any], size_wh: list[int], name: str) -> bytes:
    """Returns the compressed counts of an RLE, once sure that it covers a picture of this size."""
    width, height = size_wh
    if rle.get("size") != [height, width]:
        raise AnnotationError(
            f"the RLE of {name} has size {rle.get('size')!r:.40}, but its image's [height, width] "
            f"is {[height, width]}"
        )
    counts = rle.get("counts")
    try:
        runs = _runs(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    except (TypeError, ValueError, OverflowError):
        runs = np.array([-1])
    # pycocotools leaves pixels uninitialised when the runs fall short.
    if runs.ndim != 1 or runs.sum() != width * height or runs.min() < 0:
        raise AnnotationError(f"the RLE counts of {name} do not cover its {width} x {height} image")
    if isinstance(counts, str):
        return counts.encode()
    return mask_api().frPyObjects({"size": [height, width], "counts": runs}, height, width)[
        "counts"
    ]


def _runs(counts: str) -> np.ndarray:
    """Returns the run lengths of a compressed RLE.

    A number is written five bits to a character, lowest first; a sixth bit says that more follow.
    From the fourth on, a number is the difference from the run two before it.
    """
    codes = np.frombuffer(counts.encode("ascii"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError(counts)
    ends = np.flatnonzero(codes & 32 == 0) + 1
    starts = np.concatenate([[0], ends[:-1]])
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts))
    runs = np.add.reduceat((codes & 31) << shifts, starts)
    runs -= (codes[ends - 1] >> 4 & 1) << 5 * (ends - starts)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
