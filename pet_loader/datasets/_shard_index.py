"""Reads the labels and image sizes of WebDataset shards once, into the cache."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pet_loader._base import locations
from pet_loader._base.dropped import Dropped
from pet_loader._base.strings import Strings
from pet_loader._io import cache, storage
from pet_loader._io.findings import Note, reading
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader._io.images import size_of_content
from pet_loader._io.json_text import decode
from pet_loader._io.on_threads import read_each
from pet_loader._io.storage.archives import find_archive, status_as_file
from pet_loader._io.text import as_text
from pet_loader._plan.samples import Samples, objects_array
from pet_loader.datasets._listed import targets_of
from pet_loader.datasets._record_parser import parse_records
from pet_loader.errors import AnnotationError, ConfigError, ImageError, with_kind
from pet_loader.structures._rings import Rings

_VERSION = 1
_THREADS = 4
_KEY = re.compile(
    r"((?:.*/)?[^./]+)\.[^/]*", re.DOTALL
)  # all before the first dot of a file's name
_LABELS = ".cls", ".json"  # the first that a sample has is read
_RING_FIELDS = "object_starts", "ring_starts", "vertices"


@dataclass(frozen=True, kw_only=True)
class Shards:
    """The samples of some shards, in the order in which they lie."""

    paths: list[str]
    names: Strings  # each image's whole path
    sizes_wh: np.ndarray
    targets: Samples
    classes: list[str]
    notes: list[Note]
    dropped: tuple[Dropped, ...]


def shard_paths(patterns: Iterable[str]) -> list[str]:
    """Returns the shards that patterns with braces name."""
    paths = [locations.absolute(path) for each in patterns for path in locations.expanded(each)]
    if not paths:
        raise ConfigError("No shard is named. A range counts upwards, as in {000..127}.")
    return paths


def read_shards(
    paths: list[str], classes: Sequence[Any] | None, box_format: str, *, exif_orientation: bool
) -> Shards:
    """Returns the shards' samples, from the cache unless one of them has changed."""
    threads = storage.reading_threads(_THREADS)
    stamp = read_each(
        _stamp, paths, title="Looking for changed shards", threads=threads, per_task=4
    )
    options = [classes and list(map(str, classes)), box_format, exif_orientation]
    build = partial(_index, paths, classes, box_format, exif_orientation)
    arrays, facts = cache.shared([*paths, "shards", options], [_VERSION, stamp], build)
    fields: dict[str, Any] = {key: arrays.get(key) for key in ("boxes", "keypoints")}
    if "rings.vertices" in arrays:
        fields["rings"] = Rings(*(arrays[f"rings.{key}"] for key in _RING_FIELDS))
    if facts["image_ids"] is not None:
        fields["image_ids"] = objects_array(facts["image_ids"])
    unread = Dropped(unit="members", asked_for=True, **facts["unread"])
    return Shards(
        paths=paths,
        names=Strings.from_arrays(arrays, "names"),
        sizes_wh=arrays["sizes_wh"],
        targets=targets_of(arrays["counts"], arrays["labels"], **fields),
        classes=facts["classes"],
        notes=[Note(*note) for note in facts["notes"]],
        dropped=(unread,) if unread.count else (),
    )


def _stamp(path: str) -> list[int]:
    try:
        status = status_as_file(path)
    except FileNotFoundError:
        raise with_kind(
            FileNotFoundError(f"Shard '{path}' not found."), "not-found", path=path
        ) from None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _index(
    paths: list[str], classes: Sequence[Any] | None, box_format: str, exif_orientation: bool
) -> cache.Entry:
    read, threads = partial(_read_shard, exif_orientation), storage.reading_threads(_THREADS)
    shards = read_each(read, paths, title="Indexing shards, once", threads=threads)
    records = [record for records, _, _ in shards for record in records]
    try:
        parsed = parse_records(records, classes, box_format)
    except AnnotationError as error:
        number = (error.record or "").removeprefix("record ")
        path = records[int(number)]["path"] if number.isdecimal() else paths[0]
        message = f"The label of '{path}': {error}"
        raise AnnotationError(message, kind=error.kind, path=path) from None
    targets, unread = parsed.targets, sum((counts for *_, counts in shards), Counter[str]())
    arrays = {key: getattr(targets, key) for key in ("labels", "boxes", "keypoints")}
    arrays |= {f"rings.{key}": getattr(targets.rings, key, None) for key in _RING_FIELDS}
    arrays |= Strings.of(os.fsencode(record["path"]) for record in records).to_arrays("names")
    arrays["counts"] = np.diff(targets.object_starts)
    arrays["sizes_wh"] = np.array([size for _, sizes, _ in shards for size in sizes], np.int32)
    kinds = ", ".join(kind or "none" for kind, _ in unread.most_common(5))
    return {key: array for key, array in arrays.items() if array is not None}, {
        "classes": parsed.classes,
        "image_ids": targets.image_ids.tolist() if targets.image_ids.dtype == object else None,
        "notes": parsed.notes,
        "unread": {
            "reason": f"are neither a sample's image nor its label ({kinds})",
            "count": unread.total(),
            "total": unread.total() + 2 * len(records),
        },
    }


def _read_shard(
    exif_orientation: bool, path: str
) -> tuple[list[dict[str, Any]], list[tuple[int, int]], Counter[str]]:
    """Returns a shard's records, its images' sizes, and counts the other members by extension."""
    if (found := find_archive(path, is_read=False)) is None or found[1]:
        raise ConfigError(f"A shard is a .tar or .zip file, which '{path}' is not.", path=path)
    archive, samples = found[0], defaultdict[str, list[str]](list)
    names = [name for name in map(os.fsdecode, archive.names.tolist()) if not name.endswith("/")]
    for name in names:
        if match := _KEY.fullmatch(name):
            samples[match[1]].append(name)
    label_of = dict(_image_and_label(path, key, members) for key, members in samples.items())
    labels, sizes = {}, {}
    for name, data in archive.read_in_order([*label_of, *label_of.values()]):
        if name in label_of:
            sizes[name] = _size(f"{path}/{name}", data, exif_orientation)
        else:
            labels[name] = _record(f"{path}/{name}", data)
    records = [labels[label_of[name]] | {"path": f"{path}/{name}"} for name in sizes]
    unread = Counter(
        extension_of(name) for name in names if name not in sizes and name not in labels
    )
    return records, list(sizes.values()), unread


def _image_and_label(path: str, key: str, members: list[str]) -> tuple[str, str]:
    images = [name for name in members if extension_of(name) in IMAGE_EXTENSIONS]
    labels = [name for kind in _LABELS for name in members if extension_of(name) == kind]
    if len(images) != 1 or not labels:
        needed = f"one image, and a {' or a '.join(_LABELS)}"
        message = f"The sample {key!r} of '{path}' needs {needed}, but has {members!r:.200}."
        raise AnnotationError(message, kind="record", path=path, record=key)
    return images[0], labels[0]


def _size(path: str, data: bytes, exif_orientation: bool) -> tuple[int, int]:
    try:
        return size_of_content(path, data, exif_orientation)
    except ImageError:
        return 0, 0  # it is named or skipped when it is loaded


def _record(path: str, data: bytes) -> dict[str, Any]:
    with reading(path):
        text = as_text(data)
        value = decode(text.encode()) if extension_of(path) == ".json" else text
    return value if isinstance(value, dict) else {"label": value}
