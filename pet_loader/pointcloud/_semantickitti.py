"""SemanticKITTI's classes and label ids."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pet_loader._base import checks
from pet_loader.openmmlab._toolbox import checked
from pet_loader.pointcloud._dataset import Seg3DDataset
from pet_loader.pointcloud._labels import DefaultingTable

# The raw ids and the RGB colour of each class. The two misspellings are upstream's.
_CLASSES = {
    "car": ((10, 252), [100, 150, 245]),
    "bicycle": ((11,), [100, 230, 245]),
    "motorcycle": ((15,), [30, 60, 150]),
    "truck": ((18, 258), [80, 30, 180]),
    "bus": ((13, 16, 20, 256, 257, 259), [100, 80, 250]),
    "person": ((30, 254), [155, 30, 30]),
    "bicyclist": ((31, 253), [255, 40, 200]),
    "motorcyclist": ((32, 255), [150, 30, 90]),
    "road": ((40, 60), [255, 0, 255]),
    "parking": ((44,), [255, 150, 255]),
    "sidewalk": ((48,), [75, 0, 75]),
    "other-ground": ((49,), [175, 0, 75]),
    "building": ((50,), [255, 200, 0]),
    "fence": ((51,), [255, 120, 50]),
    "vegetation": ((70,), [0, 175, 0]),
    "trunck": ((71,), [135, 60, 0]),
    "terrian": ((72,), [150, 240, 80]),
    "pole": ((80,), [255, 240, 150]),
    "traffic-sign": ((81,), [255, 0, 0]),
}
_IGNORED_IDS = 0, 1, 52, 99


class SemanticKittiDataset(Seg3DDataset):
    """SemanticKITTI, with the arguments of `Seg3DDataset`.

    The metainfo's `seg_label_mapping` and `max_label` default to the benchmark's 19 classes, with
    19 for ignored points. An id up to `max_label` that the mapping lacks becomes class 0.
    """

    METAINFO: ClassVar[dict[str, Any]] = {
        "classes": tuple(_CLASSES),
        "palette": [colour for _, colour in _CLASSES.values()],
        "seg_valid_class_ids": tuple(range(len(_CLASSES))),
        "seg_all_class_ids": tuple(range(len(_CLASSES))),
        "seg_label_mapping": dict.fromkeys(_IGNORED_IDS, len(_CLASSES))
        | {raw: label for label, (ids, _) in enumerate(_CLASSES.values()) for raw in ids},
        "max_label": 259,
    }
    _points_prefix = ""

    def get_seg_label_mapping(self, metainfo: Mapping[str, Any]) -> np.ndarray:
        largest = checked(self, "max_label", metainfo["max_label"], checks.integer(0, 2**24))
        mapping = checked(self, "seg_label_mapping", metainfo["seg_label_mapping"], checks.mapping)
        table = np.zeros(largest + 1, np.int64).view(DefaultingTable)
        table.is_listed = np.zeros(largest + 1, bool)
        for raw, label in mapping.items():
            raw = checked(self, "id in seg_label_mapping", raw, checks.integer(0, largest))
            table[raw] = checked(self, f"seg_label_mapping[{raw}]", label, checks.integer())
            table.is_listed[raw] = True
        return table
