"""The `segmentation` of COCO annotations: polygons as flat arrays, RLEs in compressed form."""

import re
from itertools import chain
from typing import Any

import numpy as np

from pet_loader._base import faults, limits, ragged
from pet_loader._io.findings import Note, Refusals
from pet_loader._io.json_list import RecordList
from pet_loader._io.json_text import decode, decode_number_lists
from pet_loader._io.records import numbers
from pet_loader.datasets._objects import Annotation, Arrays, Objects
from pet_loader.datasets._parse_rle import checked_rles
from pet_loader.errors import AnnotationError
from pet_loader.structures._rle import mask_api

_POLYGONS = re.compile(rb'"segmentation"\s*:\s*\[([^:{}]*)')
_ID = re.compile(rb'"id"\s*:\s*([^,}]{1,80})')
_DIGIT = re.compile(rb"\d")
_LIST, _NULL = ord("["), ord("n")  # the first byte of such a text
_FARTHEST = 1_000_000


def check_polygon_sizes(listed: RecordList, refusals: Refusals) -> None:
    """Refuses a polygon with too many vertices before decoding makes it ten times as large."""
    limit = limits.POLYGON_VERTICES
    could_exceed = listed.sizes > len("0,0,") * limit.value
    for position in np.flatnonzero(could_exceed).tolist():
        text = listed.text(position)
        for polygons in _POLYGONS.findall(text):
            commas = max(ring.partition(b"]")[0].count(b",") for ring in polygons.split(b"["))
            if (vertices := (commas + 1) // 2) > limit.value:
                what = f"entry {listed.entries[position]} of 'annotations'"
                if found := _ID.search(text):
                    what += f" (id {found[1].decode(errors='replace').strip()})"
                message = f"{what} {limit.problem(vertices)}"
                refusals.add_error(position, AnnotationError(message, kind="limit", record=what))


def has_segmentation(record: Annotation) -> bool:
    """Tells whether an annotation has any polygon or RLE, without reading it."""
    return _DIGIT.search(memoryview(record.segmentation)) is not None


def parse_masks(objects: Objects) -> Arrays:
    """Returns the polygons and RLEs of some objects, with how many each has."""
    texts: list[Any] = [record.segmentation for record in objects.records]
    starts = ragged.starts_of(np.fromiter(map(len, texts), np.int64))[:-1]
    firsts = np.frombuffer(b"".join(texts), np.uint8)[starts]
    may_be_rle = (firsts != _LIST) & (firsts != _NULL)
    having, rles = _rles(objects, np.flatnonzero(may_be_rle).tolist())
    rle_lengths = np.zeros(len(texts), np.int64)
    rle_lengths[having] = list(map(len, rles))

    owners, lengths, coordinates = _polygons(objects, np.flatnonzero(firsts == _LIST))
    refuse = objects.refuser("polygon", "a polygon of", owners)
    odd = lengths % 2 == 1
    for ring in np.flatnonzero(odd).tolist():
        refuse(ring, f"has an odd count of numbers ({lengths[ring]})")
    usable = (lengths >= 6) & ~odd
    if not usable.all():
        coordinates = coordinates[np.repeat(usable, lengths)]
    vertices, vertex_counts = coordinates.reshape(-1, 2), lengths[usable] // 2
    _check_extent(objects, owners[usable], vertex_counts, vertices)
    return {
        "ring_counts": np.bincount(owners[usable], minlength=len(texts)),
        "short_counts": np.bincount(owners[~usable & (lengths > 0)], minlength=len(texts)),
        "vertex_counts": vertex_counts,
        "vertices": vertices,
        "rle_lengths": rle_lengths,
        "rle_bytes": np.frombuffer(b"".join(rles), np.uint8),
    }


def finish_masks(
    parsed: Arrays, positions: np.ndarray, refusals: Refusals, notes: list[Note]
) -> Arrays:
    """Returns the masks of all objects, and adds one note per kind of problem."""
    sound, name = refusals.sound(positions), refusals.name
    if short := np.repeat(positions, parsed["short_counts"] * sound).tolist():
        problem = "polygons under three points are dropped"
        notes.append(Note.about("short-polygon", problem, short, name))
    bare = (parsed["ring_counts"] + parsed["rle_lengths"] == 0) & sound
    if bare.any() and bare.sum() == sound.sum():
        message = "masks are wanted, but no annotation has a segmentation"
        faults.report(AnnotationError(message, kind="no-mask"))
    elif bare.any():
        problem = "objects without a segmentation get empty masks"
        notes.append(Note.about("no-mask", problem, positions[bare].tolist(), name))
    if 0 < parsed["vertices"].max(initial=0) <= 1:
        drawn = positions[parsed["ring_counts"] > 0].tolist()
        problem = "its polygons lie in 0..1, but must be in pixels"
        notes.append(Note.about("not-pixels", problem, drawn, name))
    return {
        "ring_owner_starts": ragged.starts_of(parsed["ring_counts"]),
        "ring_starts": ragged.starts_of(parsed["vertex_counts"]),
        "vertices": parsed["vertices"],
        "rle_starts": ragged.starts_of(parsed["rle_lengths"]),
        "rle_bytes": parsed["rle_bytes"],
    }


def boxes_of_masks(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Returns the xywh box around each segmentation, or zeros, and which objects have one."""
    parsed = parse_masks(objects)
    drawn, sound = parsed["ring_counts"] > 0, objects.refusals.sound(objects.positions)
    first_rings = ragged.starts_of(parsed["ring_counts"])[:-1][drawn]
    firsts = ragged.starts_of(parsed["vertex_counts"])[first_rings]
    boxes = np.zeros((len(drawn), 4))
    boxes[drawn, :2] = np.minimum.reduceat(parsed["vertices"], firsts)
    boxes[drawn, 2:] = np.maximum.reduceat(parsed["vertices"], firsts) - boxes[drawn, :2]
    starts, encoded = ragged.starts_of(parsed["rle_lengths"]), parsed["rle_lengths"] > 0
    for i in np.flatnonzero(encoded & sound):
        counts = parsed["rle_bytes"][starts[i] : starts[i + 1]].tobytes()
        boxes[i] = mask_api().toBbox({"size": objects.sizes_wh[i, ::-1].tolist(), "counts": counts})
    return boxes, drawn | encoded | ~sound


def as_polygons(listed: list[Any]) -> list[Any]:
    """Returns a `segmentation` list as COCO has it: a flat x, y list for each polygon.

    Exporters also leave out the outer list, and write points as [x, y].
    """
    is_flat = not any(type(value) in (list, dict) for value in listed)
    if listed and (is_flat or _are_points(listed)):
        listed = [listed]
    return [list(chain.from_iterable(ring)) if _are_points(ring) else ring for ring in listed]


def _are_points(ring: Any) -> bool:
    def is_point(value: Any) -> bool:
        return type(value) is list and len(value) == 2 and type(value[0]) is not list

    return type(ring) is list and all(map(is_point, ring))


def _rles(objects: Objects, chosen: list[int]) -> tuple[list[int], list[bytes]]:
    """Returns those of the chosen objects that have an RLE, and their compressed counts."""
    values = decode(b"[%b]" % b",".join([objects.records[i].segmentation for i in chosen]))
    having, rles = [], []
    for i, value in zip(chosen, values, strict=True):
        if value and type(value) is dict:
            having.append(i)
            rles.append(value)
        elif value:
            problem = f"is not polygons or an RLE: {value!r:.60}"
            objects.refuser("polygon", "the segmentation of")(i, problem)
    refuse = objects.refuser("rle", "the RLE of", having)
    return having, checked_rles(rles, objects.sizes_wh[having], refuse)


def _polygons(objects: Objects, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each polygon's object and count of numbers, and all the numbers."""
    text = b"[%b]" % b",".join([objects.records[i].segmentation for i in chosen.tolist()])
    parsed = decode_number_lists(text)
    if parsed is not None and 2 not in parsed.lengths:  # a list of two is probably an [x, y] point
        return np.repeat(chosen, parsed.group_sizes), parsed.lengths, parsed.values
    lists = list(map(as_polygons, decode(text)))  # another spelling, or a fault to name
    owners = np.repeat(chosen, np.fromiter(map(len, lists), np.int64))
    refuse = objects.refuser("polygon", "each polygon of", owners)
    values, lengths = numbers(list(chain.from_iterable(lists)), refuse)
    return owners, lengths, values


def _check_extent(
    objects: Objects, owners: np.ndarray, counts: np.ndarray, vertices: np.ndarray
) -> None:
    """Refuses polygons that would crash pycocotools, which stores five points per outline pixel."""
    reach = max(float(vertices.max(initial=0)), -float(vertices.min(initial=0)))
    allowed = _FARTHEST + objects.sizes_wh.max(initial=0).item()
    starts, too_far = ragged.starts_of(counts), np.zeros(len(counts), bool)
    if reach > allowed:
        refuse = objects.refuser("polygon", "a polygon of", owners)
        for vertex, axis in np.argwhere(np.abs(vertices) > allowed).tolist():
            ring = int(np.searchsorted(starts, vertex, side="right")) - 1
            too_far[ring] = True
            outside = f"over {_FARTHEST:,} pixels outside its image"
            refuse(ring, f"has the coordinate {vertices[vertex, axis]:g}, which is {outside}")
    refuse = objects.refuser("limit", "a polygon of", owners)
    for ring in np.flatnonzero(counts > limits.POLYGON_VERTICES.value).tolist():
        refuse(ring, limits.POLYGON_VERTICES.problem(counts[ring]))
    most = limits.POLYGON_LENGTH.value
    could_exceed = 2 * reach * counts > most  # no edge is longer than 2 * reach
    for ring in np.flatnonzero(could_exceed & ~too_far).tolist():
        points = vertices[starts[ring] : starts[ring + 1]].astype(np.float64)
        steps = np.abs(points - np.roll(points, 1, axis=0))
        if (length := int(steps.max(axis=1).sum())) > most:
            refuse(ring, limits.POLYGON_LENGTH.problem(length))
