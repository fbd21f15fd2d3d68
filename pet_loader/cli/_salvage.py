"""Finds every faulty record of a COCO file, with a parser that stops at the first.

The parser is given parts of the file. A part that it refuses is halved until one record is left.
So the faults, and the words for them, are exactly the loader's.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pet_loader.datasets._json import id_key, read_json
from pet_loader.datasets._parse_coco import parse_coco
from pet_loader.errors import AnnotationError, ImageError

MOST_FAULTS = 1000  # for each list; past it, parts that fail are left out unsearched

_PART = 2048
# Other errors, such as that no annotation has a mask, may be true of a part and not of the whole.
_NAMES_AN_ANNOTATION = re.compile(r"\b(annotation (?!has )|entry \d)")

_Record = dict[str, Any]


@dataclass(kw_only=True)
class Salvage:
    """One file's search.

    Attributes:
        faults: A message for each fault found.
        unsearched: How many records were left out in parts that hold further faults.
    """

    path: str
    root: str
    ann_types: Collection[str]
    exif_orientation: bool
    copy: Path  # gets the file without its faulty records
    faults: list[str] = field(default_factory=list)
    unsearched: int = 0

    def run(self) -> bool:
        """Writes the copy, unless no single record is at fault, and tells which."""
        try:
            file = read_json(self.path)
        except AnnotationError:
            return False
        if not isinstance(file, dict) or not isinstance(file.get("images"), list):
            return False
        lists = {key: file.get(key) or [] for key in ("categories", "images", "annotations")}
        if not all(isinstance(listed, list) for listed in lists.values()):
            return False
        if any({"caption", "segments_info"} & set(_as_record(a)) for a in lists["annotations"][:1]):
            return False  # every record would be at fault, for one reason

        categories, images = (self._by_id(key, lists[key]) for key in ("categories", "images"))
        lost = {id_key(_as_record(image).get("id")) for image in lists["images"]} - {*images, None}
        declared = _with_keypoint_count([*categories.values()], lists["annotations"])
        errors_in = partial(self._annotation_errors, images, declared)
        annotations = [
            record
            for record in self._sound("annotations", lists["annotations"], errors_in)
            if id_key(record.get("image_id")) not in lost
        ]
        kept = {"images": [*images.values()], "categories": [*categories.values()]}
        kept |= {"annotations": annotations} if file.get("annotations") is not None else {}
        self.copy.write_text(json.dumps(kept))
        return bool(self.faults)

    def _by_id(self, key: str, listed: list[Any]) -> dict[Any, _Record]:
        """Returns the sound records of "images" or "categories": of a repeated id, the first."""

        def errors_in(part: list[_Record]) -> list[str]:
            return self._parse({"images": [], key: part})

        firsts: dict[Any, _Record] = {}
        for record in self._sound(key, listed, errors_in):
            if (first := firsts.setdefault(id_key(record["id"]), record)) is not record:
                self.faults += errors_in([first, record])
        return firsts

    def _annotation_errors(
        self, images: dict[Any, _Record], categories: list[_Record], part: list[_Record]
    ) -> list[str]:
        keys = {id_key(record.get("image_id")) for record in part}
        shown = [images[key] for key in keys if key in images]
        errors = self._parse({"images": shown, "categories": categories, "annotations": part})
        return [own for own in errors if _NAMES_AN_ANNOTATION.search(own.removeprefix(self._named))]

    def _sound(
        self, key: str, listed: list[Any], errors_in: Callable[[list[_Record]], list[str]]
    ) -> list[_Record]:
        """Returns the records that the parser takes, and notes the faults of the others."""
        places = [place for place, record in enumerate(listed) if isinstance(record, dict)]
        for place in sorted(set(range(len(listed))) - set(places)):
            got = f"{listed[place]!r:.60}"
            self.faults.append(f"{self._named}entry {place} of '{key}' is not an object: {got}.")
        parts = [places[first : first + _PART] for first in range(0, len(places), _PART)][::-1]
        sound, most = list[_Record](), len(self.faults) + MOST_FAULTS
        while parts:
            part = parts.pop()
            records = [listed[place] for place in part]
            if not (errors := errors_in(records)):
                sound += records
            elif len(self.faults) >= most:
                self.unsearched += len(part)
            elif len(part) > 1:
                parts += part[len(part) // 2 :], part[: len(part) // 2]
            else:
                self.faults += [own.replace("entry 0 of", f"entry {part[0]} of") for own in errors]
        return sound

    def _parse(self, file: dict[str, Any]) -> list[str]:
        self.copy.write_text(json.dumps(file))
        try:
            _, facts = parse_coco(str(self.copy), self.root, exif_orientation=self.exif_orientation)
        except ImageError as error:  # a record without a size, whose file cannot give one
            return [str(error)]
        except AnnotationError as error:
            return [f"{self._named}{error}."]
        wanted = self.ann_types if "annotations" in file else ()
        return [f"{self._named}{own}." for kind, own in facts["errors"].items() if kind in wanted]

    @property
    def _named(self) -> str:
        return f"Annotation file '{self.path}': "


def _with_keypoint_count(categories: list[_Record], annotations: list[Any]) -> list[_Record]:
    """Returns categories that state the usual count, which a lone annotation would set itself."""
    points = (_as_record(record).get("keypoints") for record in annotations)
    counts = Counter(len(own) // 3 for own in points if own and isinstance(own, list))
    if not counts or any(category.get("keypoints") for category in categories):
        return categories
    names = [*map(str, range(counts.most_common(1)[0][0]))]
    return [category | {"keypoints": names} for category in categories]


def _as_record(value: Any) -> _Record:
    return value if isinstance(value, dict) else {}
