"""The `segmentation` of COCO annotations: polygons as flat arrays, RLEs in compressed form."""

import contextlib
import re
from itertools import chain
from typing import Any

import numpy as np
import simdjson

from pet_loader import _limits, _ragged
from pet_loader.datasets._json import numbers, summary
from pet_loader.datasets._json_list import RecordList
from pet_loader.datasets._json_text import decode
from pet_loader.datasets._objects import Arrays, Name, Objects
from pet_loader.datasets._text import past_limit
from pet_loader.errors import AnnotationError
from pet_loader.structures._rle import mask_api

_POLYGONS = re.compile(rb'"segmentation"\s*:\s*\[([^:{}]*)')
_ID = re.compile(rb'"id"\s*:\s*([^,}]{1,80})')
_LIST, _NULL = b"[n"  # how such a text begins
_FARTHEST = 1_000_000
_LONGEST_CODE = 7  # characters of a run; pycocotools counts in 32 bits


def check_polygon_sizes(listed: RecordList) -> None:
    """Refuses a polygon with too many vertices, from its text: as objects it is ten times that."""
    most = _limits.POLYGON_VERTICES.value
    for position in np.flatnonzero(listed.sizes > 4 * most).tolist():  # "0,0," is the least
        text = listed.text(position)
        for polygons in _POLYGONS.findall(text):
            commas = max(ring.partition(b"]")[0].count(b",") for ring in polygons.split(b"["))
            if (vertices := (commas + 1) // 2) > most:
                what = f"entry {position} of 'annotations'"
                if found := _ID.search(text):
                    what += f" (id {found[1].decode(errors='replace').strip()})"
                raise past_limit(what, _limits.POLYGON_VERTICES, vertices)


def parse_masks(objects: Objects) -> Arrays:
    """Returns the polygons and RLEs of some objects, with how many each has."""
    texts: list[Any] = [record.segmentation for record in objects.records]
    starts, name = _ragged.starts_of(np.fromiter(map(len, texts), np.int64))[:-1], objects.name
    rle_lengths, rles = np.zeros(len(texts), np.int64), []
    firsts = np.frombuffer(b"".join(texts), np.uint8)[starts]
    for position in np.flatnonzero((firsts != _LIST) & (firsts != _NULL)).tolist():
        value = decode(bytes(texts[position]))
        if isinstance(value, dict) and value:
            rles.append(checked_rle(value, objects.sizes_wh[position].tolist(), name(position)))
            rle_lengths[position] = len(rles[-1])
        elif value:
            raise AnnotationError(
                f"the segmentation of {name(position)} is not polygons or an RLE: {value!r:.60}"
            )

    listed = np.flatnonzero(firsts == _LIST)
    lists = [texts[position] for position in listed.tolist()]
    owners, lengths, coordinates = _polygons(lists, lambda i: name(listed[i]))
    owners = listed[owners]
    for ring in np.flatnonzero(lengths % 2):
        raise AnnotationError(
            f"a polygon of {name(owners[ring])} has an odd count of numbers ({lengths[ring]})"
        )
    # pycocotools walks every edge in fifths of a pixel, and crashes if that does not fit memory.
    for far in np.flatnonzero(
        np.abs(coordinates) > _FARTHEST + objects.sizes_wh.max(initial=0).item()
    ):
        raise AnnotationError(
            f"a polygon of {name(np.repeat(owners, lengths)[far])} has the coordinate "
            f"{coordinates[far]:g}, which is over {_FARTHEST:,} pixels outside its image"
        )
    usable = lengths >= 6
    if not usable.all():
        coordinates = coordinates[np.repeat(usable, lengths)]
    return {
        "ring_counts": np.bincount(owners[usable], minlength=len(texts)),
        "short_counts": np.bincount(owners[~usable & (lengths > 0)], minlength=len(texts)),
        "vertex_counts": lengths[usable] // 2,
        "vertices": coordinates.reshape(-1, 2),
        "rle_lengths": rle_lengths,
        "rle_bytes": np.frombuffer(b"".join(rles), np.uint8),
    }


def finish_masks(parsed: Arrays, name: Name, notes: list[str]) -> Arrays:
    """Returns the masks of all objects, and adds one summary per kind of problem to `notes`."""
    count = len(parsed["ring_counts"])
    if short := np.repeat(np.arange(count), parsed["short_counts"]).tolist():
        notes.append(summary("polygons under three points are dropped", short, name))
    if empty := np.flatnonzero(parsed["ring_counts"] + parsed["rle_lengths"] == 0).tolist():
        if len(empty) == count:
            raise AnnotationError("masks are wanted, but no annotation has a segmentation")
        notes.append(summary("objects without a segmentation get empty masks", empty, name))
    return {
        "ring_owner_starts": _ragged.starts_of(parsed["ring_counts"]),
        "ring_starts": _ragged.starts_of(parsed["vertex_counts"]),
        "vertices": parsed["vertices"],
        "rle_starts": _ragged.starts_of(parsed["rle_lengths"]),
        "rle_bytes": parsed["rle_bytes"],
    }


def boxes_of_masks(objects: Objects) -> list[list[float]]:
    """Returns the xywh box around each segmentation, for annotations that have no `bbox`."""
    parsed = parse_masks(objects)
    drawn = parsed["ring_counts"] > 0
    for bad in np.flatnonzero(~drawn & (parsed["rle_lengths"] == 0)).tolist():
        raise AnnotationError(f"{objects.name(bad)} has no bbox, and no mask to derive one from")
    first_rings = _ragged.starts_of(parsed["ring_counts"])[:-1][drawn]
    firsts = _ragged.starts_of(parsed["vertex_counts"])[first_rings]
    boxes = np.zeros((len(drawn), 4))
    boxes[drawn, :2] = np.minimum.reduceat(parsed["vertices"], firsts)
    boxes[drawn, 2:] = np.maximum.reduceat(parsed["vertices"], firsts) - boxes[drawn, :2]
    starts = _ragged.starts_of(parsed["rle_lengths"])
    for i in np.flatnonzero(~drawn):
        counts = parsed["rle_bytes"][starts[i] : starts[i + 1]].tobytes()
        boxes[i] = mask_api().toBbox({"size": objects.sizes_wh[i, ::-1].tolist(), "counts": counts})
    return boxes.tolist()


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
    if runs.ndim != 1 or runs.sum(dtype=np.float64) != width * height or runs.min() < 0:
        raise AnnotationError(f"the RLE counts of {name} do not cover its {width} x {height} image")
    if isinstance(counts, str):
        return counts.encode()
    return mask_api().frPyObjects({"size": [height, width], "counts": runs}, height, width)[
        "counts"
    ]


def _polygons(texts: list[bytes], name: Name) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each polygon's object and count of numbers, and all the numbers, from JSON lists."""
    text = b"[%b]" % b",".join(texts)
    # simdjson fills an array without making Python floats, which took most of a parse.
    with contextlib.suppress(ValueError, TypeError, RuntimeError), np.errstate(over="ignore"):
        lists: Any = simdjson.Parser().parse(text)
        owners, lengths = _counts(lists)
        if np.count_nonzero(np.frombuffer(text, np.uint8) == _LIST) == 1 + len(texts) + len(owners):
            values = np.frombuffer(lists.as_buffer(of_type="d")).astype(np.float32)
            if len(values) == lengths.sum() and np.isfinite(values).all():
                return owners, lengths, values
    lists = decode(text)  # numbers in quotes, or a fault to name
    rings = [(owner, ring) for owner, own in enumerate(lists) for ring in own]
    values = numbers([ring for _, ring in rings], lambda i: f"each polygon of {name(rings[i][0])}")
    return *_counts(lists), values


def _counts(lists: Any) -> tuple[np.ndarray, np.ndarray]:
    objects = list(lists)
    owners = np.repeat(np.arange(len(objects)), np.fromiter(map(len, objects), np.int64))
    return owners, np.fromiter(map(len, chain.from_iterable(objects)), np.int64)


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
    if (ends - starts).max() > _LONGEST_CODE:
        raise ValueError(counts)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts))
    runs = np.add.reduceat((codes & 31) << shifts, starts)
    runs -= (codes[ends - 1] >> 4 & 1) << 5 * (ends - starts)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
