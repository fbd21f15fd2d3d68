"""Writes a split as a COCO JSON file."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pet_loader._base.dropped import Dropped, announce
from pet_loader._base.progress_bar import Progress
from pet_loader._io.records import summary
from pet_loader._io.replace import replacing
from pet_loader.datasets._convert.source import AnyPath, Remark, Source, converting
from pet_loader.errors import DataWarning


@dataclass(frozen=True, kw_only=True)
class Written:
    """How much a file holds, and what it leaves out."""

    images: int
    objects: int
    difficult: int
    dropped: list[Dropped]


def write_coco(source: Source, out_file: AnyPath, *, progress: bool = False) -> Written:
    """Converts every file in order.

    Args:
        source: The split.
        out_file: The JSON file. It is replaced only once the new one is whole.
        progress: Whether to show a progress bar, if standard error is a terminal.
    """
    images: list[dict[str, Any]] = []
    remarks: dict[Remark, list[str]] = {}
    count = difficult = 0
    with (
        replacing(Path(os.path.expanduser(out_file))) as file,
        Progress(
            source.files, unit="image", leave=False, disable=None if progress else True
        ) as paths,
    ):
        # Annotations are written as they come: pixel-wise contours are too big to hold as lists.
        file.write(b'{"annotations":[')
        for image_id, path in enumerate(paths, 1):
            with converting(path):
                record = source.read(path)
            width, height = record.size_wh
            images.append(
                {"id": image_id, "file_name": record.file_name, "width": width, "height": height}
            )
            for remark, name in record.remarks:
                remarks.setdefault(remark, []).append(f"{name} of {path.name}")
            for fields in record.objects:
                count += 1
                difficult += fields.get("difficult", 0)
                file.write(b",\n" if count > 1 else b"\n")
                file.write(_encode({"id": count, "image_id": image_id, **fields}))
        rest = {
            "images": images,
            "categories": [{"id": i, "name": name} for i, name in enumerate(source.categories, 1)],
            "info": {"description": source.description},  # some pycocotools releases need it
            "licenses": [],
        }
        file.write(b"\n]," + _encode(rest).removeprefix(b"{") + b"\n")
    for remark, names in remarks.items():
        if remark.kind is not None:
            fate = ", and are dropped" if remark.drops else ""
            _warn(source, f"objects {remark.text}{fate}", names, remark.kind)
    names = [image["file_name"] for image in images]
    missing = [name for name in names if not (source.image_directory / name).is_file()]
    if missing and source.image_directory.is_dir():
        _warn(source, f"images are not in '{source.image_directory}'", missing, "file-missing")
    bare = len(set(source.images) - set(names))
    dropped = [
        Dropped(
            unit="images", reason="have no annotation file", count=bare, total=len(names) + bare
        ),
        *_dropped_objects(remarks, count),
    ]
    announce(source.description, dropped)
    return Written(images=len(images), objects=count, difficult=difficult, dropped=dropped)


def _encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _dropped_objects(remarks: Mapping[Remark, Sequence[str]], kept: int) -> list[Dropped]:
    """Returns the counts, as `asked_for`: `write_coco` has already warned of the others."""
    counts = {remark.text: len(names) for remark, names in remarks.items() if remark.drops}
    total = kept + sum(counts.values())
    return [
        Dropped(unit="objects", reason=reason, count=count, total=total, asked_for=True)
        for reason, count in counts.items()
    ]


def _warn(source: Source, problem: str, names: Sequence[str], kind: str) -> None:
    message = f"{source.description}: {summary(problem, names)}."
    warnings.warn(DataWarning(message, kind=kind, count=len(names)), stacklevel=4)
