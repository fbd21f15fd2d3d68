"""A run of a COCO file's annotations, as the parsers of their keys see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

Arrays = dict[str, np.ndarray]
Name = Callable[[int], str]  # names object i, for a message


_NULL = msgspec.Raw(b"null")


class Annotation(msgspec.Struct, gc=False):
    """The keys that are read, with their values as they are written."""

    id: Any = None
    image_id: Any = None
    category_id: Any = None
    segmentation: msgspec.Raw = _NULL  # left as text, since it is most of a file
    bbox: Any = []
    area: Any = None
    iscrowd: Any = None
    keypoints: Any = None
    parsing_id: Any = None
    parsing: Any = None
    dp_masks: Any = None
    dp_x: Any = None
    dp_y: Any = None
    dp_I: Any = None
    dp_U: Any = None
    dp_V: Any = None


@dataclass(frozen=True)
class Objects:
    """Annotations, with the size of each one's image."""

    records: list[Annotation]
    sizes_wh: np.ndarray
    name: Name

    def take(self, chosen: list[int]) -> "Objects":
        """Returns some of the objects."""
        records = [self.records[i] for i in chosen]
        return Objects(records, self.sizes_wh[chosen], lambda i: self.name(chosen[i]))
