"""A chunk of a COCO file's annotations, as the parsers of their keys see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from pet_loader._io.findings import Refusals
from pet_loader._io.records import Refuse

Arrays = dict[str, np.ndarray]

_NULL = msgspec.Raw(b"null")


class Annotation(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """An annotation with only COCO's keys. Its values are as they are written, and unchecked."""

    # In the order of COCO's files, in which msgspec finds them fastest.
    segmentation: msgspec.Raw = _NULL  # left as text, since it is most of a file
    num_keypoints: Any = None
    area: Any = None
    iscrowd: Any = None
    keypoints: Any = None
    image_id: Any = None
    bbox: Any = msgspec.UNSET
    category_id: Any = None
    id: Any = None
    parsing_id: Any = None
    parsing: Any = None
    dp_masks: Any = None
    dp_x: Any = None
    dp_y: Any = None
    dp_I: Any = None
    dp_U: Any = None
    dp_V: Any = None


class ExportedAnnotation(Annotation, forbid_unknown_fields=False):
    """An annotation with other keys too. `_parse_fields` reads these, which exporters add."""

    attributes: Any = None
    ignore: Any = None
    rotation: Any = None
    angle: Any = None
    bbox_mode: Any = None
    isfake: Any = None
    isreflected: Any = None
    uncertain: Any = None
    is_crowd: Any = None
    IsGroupOf: Any = None
    IsDepiction: Any = None


@dataclass(frozen=True)
class Objects:
    """Annotations, with the size of each one's image and its position in the file."""

    records: list[Annotation]
    sizes_wh: np.ndarray
    positions: np.ndarray
    refusals: Refusals

    def take(self, chosen: list[int]) -> "Objects":
        """Returns some of the objects."""
        records = [self.records[i] for i in chosen]
        return Objects(records, self.sizes_wh[chosen], self.positions[chosen], self.refusals)

    def refuser(
        self, kind: str, subject: str = "", owners: Sequence[int] | np.ndarray | None = None
    ) -> Refuse:
        """Returns what refuses object i, or with `owners`, the object that value i belongs to."""
        refuse = self.refusals.of(kind, subject)

        def refuse_object(i: int, problem: str) -> None:
            refuse(int(self.positions[i if owners is None else owners[i]]), problem)

        return refuse_object
