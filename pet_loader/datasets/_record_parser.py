"""Turns the records of a `RecordDataset` into flat arrays, and refuses those that are faulty."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from pet_loader._base import checks, locations
from pet_loader._io.findings import Note
from pet_loader._io.records import is_blank
from pet_loader._plan.samples import Samples, objects_array
from pet_loader.datasets._listed import boxes_around, targets_of
from pet_loader.datasets._parse_boxes import unit_box_notes
from pet_loader.datasets._parse_masks import as_polygons
from pet_loader.datasets._record_labels import label_text, number_labels, numbered_ids
from pet_loader.errors import AnnotationError
from pet_loader.structures._rings import Rings

BOX_FORMATS = "xyxy", "xywh", "cxcywh"

_CLASS, _IMAGE, _OBJECT = "an image's class", "an image's objects", "one object"
_KEYS = {
    _CLASS: ("path", "image_id", "label"),
    _IMAGE: ("path", "image_id", "labels", "boxes", "polygons", "keypoints"),
    _OBJECT: ("path", "image_id", "label", "box", "polygons", "keypoints"),
}
_EDGES = "xmin", "ymin", "xmax", "ymax"
_NO_BOXES = f"none has a box, or {', '.join(_EDGES)}, so each gives its image's class"
_FROM_A_TABLE = 'For a data frame, pass frame.to_dict("records"); for a file, a csv.DictReader.'


@dataclass(frozen=True, kw_only=True)
class ParsedRecords:
    """The items of some records. `origins` has the record that each object comes from."""

    paths: list[str]
    targets: Samples
    classes: list[str]
    origins: np.ndarray
    notes: list[Note]

    def name_of_object(self, position: int) -> str:
        """Says where an object is written."""
        return f"record {self.origins[position]}"


def parse_records(records: Any, classes: Iterable[Any] | None, box_format: str) -> ParsedRecords:
    """Reads the records once, in order."""
    if isinstance(records, str | os.PathLike | Mapping) or hasattr(records, "columns"):
        message = f"records takes an iterable of records, got a {type(records).__name__}."
        raise AnnotationError(f"{message} {_FROM_A_TABLE}", kind="record")
    parser = _Parser(box_format)
    for number, record in enumerate(records):
        parser.add(number, record)
    if not parser.paths:
        message = "There are no records. An iterator or an open file can be read only once."
        raise AnnotationError(message, kind="no-samples")
    return parser.finish(classes)


@dataclass
class _Parser:
    box_format: str
    form: str = ""
    keys: set[Any] = field(default_factory=set)  # of all records
    # For each item:
    paths: list[str] = field(default_factory=list)
    image_ids: list[Any] = field(default_factory=list)
    item_of: dict[str, int] = field(default_factory=dict)  # by path, if records are objects
    # For each object:
    items: list[int] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    boxes: list[np.ndarray | None] = field(default_factory=list)
    polygons: list[list[np.ndarray]] = field(default_factory=list)
    keypoints: list[np.ndarray | None] = field(default_factory=list)

    def add(self, number: int, record: Any) -> None:
        record = self._with_box(number, _as_mapping(number, record))
        if record and all(_is_absent(value) for value in record.values()):
            return  # a spreadsheet's empty row
        self.keys.update(record)
        path, form = _path(number, record), _form(number, record)
        self.form = self.form or form
        if form != self.form:
            _refuse(number, f"describes {form}, but record 0 describes {self.form}")
        file = path if locations.is_url(path) else os.path.normpath(path)
        item = self.item_of.setdefault(file, len(self.paths)) if form == _OBJECT else None
        if item is None or item == len(self.paths):
            item = len(self.paths)
            self.paths.append(path)
            self.image_ids.append(record.get("image_id", item))
        if form == _CLASS:
            self._add_label(number, item, record["label"])
        elif form == _IMAGE:
            self._add_objects(number, item, record)
        else:
            values = [_plain(record.get(key)) for key in _KEYS[_OBJECT][2:]]
            if not all(map(_is_absent, values)):  # or it stands for an image without objects
                self._add_object(number, item, *values)

    def _with_box(self, number: int, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """Joins the four columns in which tables keep a box."""
        if "box" in record or not all(key in record for key in _EDGES):
            return record
        if self.box_format != "xyxy":
            _refuse(number, f"has xmin to ymax, but box_format is {self.box_format}", "box")
        others = {key: value for key, value in record.items() if key not in _EDGES}
        return others | {"box": [record[key] for key in _EDGES]}

    def _add_label(self, number: int, item: int, label: Any) -> None:
        if (text := label_text(label)) is None:
            problem = f"should have a name or a whole number as a label, got {label!r:.80}"
            _refuse(number, f"{problem} ({_NO_BOXES})" if self.form == _CLASS else problem)
        self.items.append(item)
        self.origins.append(number)
        self.labels.append(text)

    def _add_objects(self, number: int, item: int, record: Mapping[str, Any]) -> None:
        own_format = getattr(getattr(record.get("boxes"), "format", None), "name", self.box_format)
        if own_format.lower() != self.box_format:
            _refuse(number, f"has {own_format} boxes, but box_format is {self.box_format}", "box")
        columns = {key: _plain(record.get(key)) for key in _KEYS[_IMAGE][2:]}
        columns = {key: v for key, v in columns.items() if v != [] and not is_blank(v)}
        for key, values in columns.items():
            if not isinstance(values, list):
                _refuse(number, f"should have a list as its {key}, got {values!r:.80}")
        if len(counts := {len(values) for values in columns.values()}) > 1:
            found = ", ".join(f"{len(values)} in {key}" for key, values in columns.items())
            _refuse(number, f"should have one entry for each object in each list, but has {found}")
        if columns and "labels" not in columns:
            _refuse(number, "has objects, but no labels")
        nothing = [None] * max(counts, default=0)
        for values in zip(*(columns.get(key, nothing) for key in _KEYS[_IMAGE][2:]), strict=True):
            self._add_object(number, item, *values)

    def _add_object(
        self, number: int, item: int, label: Any, box: Any, polygons: Any, keypoints: Any
    ) -> None:
        self._add_label(number, item, label)
        rings = [] if _is_absent(polygons) else _rings(number, polygons)
        if _is_absent(box) and not rings:
            _refuse(number, "has an object without a box, and no polygon to derive one from", "box")
        self.boxes.append(None if _is_absent(box) else _box(number, box))
        self.polygons.append(rings)
        self.keypoints.append(None if _is_absent(keypoints) else _keypoints(number, keypoints))

    def finish(self, classes: Iterable[Any] | None) -> ParsedRecords:
        def refuse_label(position: int, problem: str) -> None:
            _refuse(self.origins[position], problem, "unknown-category")

        labels, names = number_labels(self.labels, classes, refuse_label)
        notes: list[Note] = []
        if unread := sorted(map(str, self.keys.difference(_KEYS[self.form]))):
            problem = f"only {', '.join(_KEYS[self.form])} are read, and not the other keys"
            if self.form == _CLASS:
                problem = f"{_NO_BOXES}; {problem}"
            notes.append(Note.about("unused-field", problem, unread))
        fields = {} if self.form == _CLASS else self._geometry(notes)
        if "image_id" in self.keys:
            fields["image_ids"] = objects_array(numbered_ids(self.image_ids))
        items = np.array(self.items, np.int64)
        targets = targets_of(np.bincount(items, minlength=len(self.paths)), labels, **fields)
        order = np.argsort(items, kind="stable")
        return ParsedRecords(
            paths=self.paths,
            targets=targets.with_objects(targets.object_starts, order),
            classes=names,
            origins=np.array(self.origins, np.int64)[order],
            notes=notes,
        )

    def _geometry(self, notes: list[Note]) -> dict[str, Any]:
        rings = Rings.from_lists(self.polygons)
        boxes = boxes_around(rings)
        given = np.array([box is not None for box in self.boxes], bool)
        written = np.array([box for box in self.boxes if box is not None]).reshape(-1, 4)
        boxes[given] = _as_xyxy(written, self.box_format)
        as_written = boxes.copy()
        as_written[given] = written
        notes += unit_box_notes(np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), as_written)
        fields: dict[str, Any] = {"boxes": boxes}
        if "polygons" in self.keys:
            fields["rings"] = rings
            notes += self._polygon_notes(np.diff(rings.object_starts))
        if "keypoints" in self.keys:
            fields["keypoints"] = self._stacked_keypoints()
        return fields

    def _polygon_notes(self, kept_counts: np.ndarray) -> list[Note]:
        if len(kept_counts) and not kept_counts.any():
            raise AnnotationError(
                "The records have polygons, but no object has one.", kind="no-mask"
            )
        counts, origins = np.array([*map(len, self.polygons)]), np.array(self.origins)
        cases = [
            ("short-polygon", "polygons under three points are dropped", kept_counts < counts),
            ("no-mask", "objects without a polygon get empty masks", kept_counts == 0),
        ]
        return [
            Note.about(kind, problem, origins[chosen].tolist(), "record {}".format)
            for kind, problem, chosen in cases
            if chosen.any()
        ]

    def _stacked_keypoints(self) -> np.ndarray:
        """Returns (objects, K, 3). An object without keypoints has only unlabelled ones."""
        count = next((len(points) for points in self.keypoints if points is not None), 0)
        if not count:
            message = "The records have keypoints, but no object has any."
            raise AnnotationError(message, kind="keypoints")
        stacked = np.zeros((len(self.keypoints), count, 3), np.float32)
        for row, points, number in zip(stacked, self.keypoints, self.origins, strict=True):
            if points is not None and len(points) != count:
                problem = f"has an object with {len(points)} keypoints, but the first has {count}"
                _refuse(number, problem, "keypoints")
            row[:] = 0 if points is None else points
        return stacked


def _refuse(number: int, problem: str, kind: str = "record") -> NoReturn:
    raise AnnotationError(f"Record {number} {problem}.", kind=kind, record=f"record {number}")


def _as_mapping(number: int, record: Any) -> Mapping[str, Any]:
    if isinstance(record, Mapping):
        first = next(iter(record), None)
        if isinstance(first, str) and first.startswith("\ufeff"):  # from a CSV file with a BOM
            others = {key: value for key, value in record.items() if key != first}
            return {first[1:].strip('"'): record[first], **others}  # the BOM has hidden its quotes
        return record
    if "path" in getattr(record, "_fields", ()):  # a named tuple
        return record._asdict()
    if not isinstance(record, list | tuple | np.ndarray) or len(record) != 2:
        _refuse(number, f"should be a mapping or (path, label), got {record!r:.80}")
    return {"path": record[0], "label": record[1]}


def _form(number: int, record: Mapping[str, Any]) -> str:
    is_image, is_single = "labels" in record or "boxes" in record, "label" in record
    if is_image == is_single:
        needed = "either 'label', or 'labels' with 'boxes' or 'polygons'"
        _refuse(number, f"should have {needed}, but has the keys {list(record)!r:.200}")
    if is_image:
        return _IMAGE
    return _OBJECT if any(key in record for key in ("box", "polygons", "keypoints")) else _CLASS


def _path(number: int, record: Mapping[str, Any]) -> str:
    if "path" not in record:
        _refuse(number, f"should have the key 'path', but has {list(record)!r:.200}")
    path = record["path"]
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        _refuse(number, f"should have a file's name as its path, got {path!r:.80}")
    return os.path.expanduser(path.strip().replace("\\", "/"))


def _plain(value: Any) -> Any:
    """Returns arrays, tensors and tuples as nested lists, also a list that a cell spells out."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(")):
        value = checks.literal(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return value
    return list(value) if set(map(type, value)) <= {int, float} else [*map(_plain, value)]


def _is_absent(value: Any) -> bool:
    return all(map(_is_absent, value)) if isinstance(value, list) else is_blank(value)


def _numbers(value: Any) -> np.ndarray | None:
    """Returns nested lists of numbers as an array, with NaN for None; None if they are not that."""
    try:
        with np.errstate(over="ignore"):
            return np.array(value, np.float32)
    except (TypeError, ValueError, OverflowError):
        return None


def _box(number: int, value: Any) -> np.ndarray:
    box = _numbers(re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else value)
    if box is None or box.shape != (4,) or not np.isfinite(box).all():
        _refuse(number, f"should have 4 finite numbers in each box, got {value!r:.80}", "box")
    return box


def _as_xyxy(boxes: np.ndarray, box_format: str) -> np.ndarray:
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "cxcywh":
        return np.hstack([first - second / 2, first + second / 2])
    return np.hstack([first, first + second]) if box_format == "xywh" else boxes


def _rings(number: int, value: Any) -> list[np.ndarray]:
    rings = []
    for written in as_polygons(value) if isinstance(value, list) else [value]:
        ring = _numbers(written)
        if ring is None or ring.ndim != 1 or len(ring) % 2 or not np.isfinite(ring).all():
            problem = f"should have pairs of finite x and y in each polygon, got {written!r:.80}"
            _refuse(number, problem, "polygon")
        rings.append(ring)
    return rings


def _keypoints(number: int, value: Any) -> np.ndarray:
    """Returns (K, 3). A point without coordinates is not labelled, and one without a flag is."""
    points = _numbers(value)
    if points is None or points.ndim != 2 or points.shape[1] not in (2, 3):
        needed = "a list of [x, y] or [x, y, visibility] as an object's keypoints"
        _refuse(number, f"should have {needed}, got {value!r:.80}", "keypoints")
    if points.shape[1] == 2:
        points = np.column_stack([points, np.full(len(points), 2, np.float32)])
    points[np.isnan(points[:, :2]).all(axis=1) | (points[:, 2] <= 0)] = 0
    if not np.isfinite(points).all() or (points[:, 2] % 1).any():
        needed = "finite keypoints, with whole numbers as their visibility"
        _refuse(number, f"should have {needed}, got {value!r:.80}", "keypoints")
    return points
