"""mmpose's top-down dataset of a COCO file: one item for each person, or for each detection."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from pet_loader._base import checks, ragged
from pet_loader._base.dropped import Tally
from pet_loader._mmcoco.dataset import CocoItems, Columns
from pet_loader._mmcoco.steps import Step
from pet_loader._mmpose.metainfo import metainfo_of
from pet_loader._plan.samples import Samples
from pet_loader.datasets._detections import read_detections
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import (
    NotBuiltIn,
    Results,
    checked,
    installed_scope,
    toolbox_class,
)

_PERSON = 1  # the only category whose detections upstream takes
_FLAG_OF_1 = np.array([np.inf, np.inf, 1], np.float32)
_SHARED_FACTS = (
    *("dataset_name", "upper_body_ids", "lower_body_ids", "flip_pairs", "flip_indices"),
    *("dataset_keypoint_weights", "skeleton_links"),
)


class CocoDataset(CocoItems):
    """The people that have labelled joints, in the file's order; or the boxes of `bbox_file`."""

    # These have a value for each person, of whom `_entries` chooses.
    _image_rows: np.ndarray
    _boxes: np.ndarray  # xyxy
    _scores: np.ndarray

    def __init__(
        self,
        ann_file: Any = "",
        bbox_file: Any = None,
        data_mode: str = "topdown",
        metainfo: Mapping[str, Any] | None = None,
        data_root: Any = None,
        data_prefix: Mapping[str, str] = MappingProxyType({"img": ""}),
        filter_cfg: Mapping[str, Any] | None = None,
        indices: Any = None,
        serialize_data: bool = True,
        pipeline: Sequence[Any] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
        max_refetch: int = 1000,
        sample_interval: int = 1,
    ):
        for key, value, usual in (
            ("data_mode", data_mode, "topdown"),
            ("sample_interval", sample_interval, 1),
        ):
            if value != usual:
                raise NotBuiltIn(f"CocoDataset's {key}={value!r} is not built in.", record=key)
        super().__init__(
            ann_file=ann_file,
            data_root=data_root,
            data_prefix=data_prefix,
            filter_cfg=filter_cfg,
            pipeline=pipeline,
            test_mode=test_mode,
            max_refetch=max_refetch,
        )
        self.data_mode = data_mode
        self.bbox_file = checked(self, "bbox_file", bbox_file, checks.path)
        if self.bbox_file and not self.test_mode:
            raise ConfigError(
                "CocoDataset takes a bbox_file only in test_mode.", record="bbox_file"
            )
        self._metainfo = metainfo_of(checked(self, "metainfo", metainfo, checks.mapping))
        self._index = index = self._read() if self.bbox_file else self._read("keypoints")
        pairs = ((index.category_ids[c], index.classes[c]) for c in index.labels_as_listed)
        self._metainfo["CLASSES"] = [{"id": key, "name": name} for key, name in pairs]

        order, people = self._detections() if self.bbox_file else self._annotations()
        least = self._filters({"bbox_score_thr": checks.number()}).get("bbox_score_thr", -np.inf)
        keep = "Lower filter_cfg.bbox_score_thr to keep them."
        people.drop(self._scores < least, f"score under {least:g}", keep)
        self._keep(order[people.kept[order]], indices, people)
        if self.test_mode and installed_scope():  # `CocoMetric` looks for its file there
            hub = toolbox_class("mmengine.logging.MessageHub").get_current_instance()
            hub.update_info(f"{self._metainfo['dataset_name']}_ann_file", self.ann_file)

    def _annotations(self) -> tuple[np.ndarray, Tally]:
        """Makes each annotation a person. Returns their order, and which are left out."""
        index, count = self._index, self._metainfo["num_keypoints"]
        if len(index.labels) and index.keypoint_count != count:
            raise ConfigError(
                f"'{self.ann_file}' has {index.keypoint_count} keypoints for each object, but the "
                f"metainfo describes {count}. Give CocoDataset the metainfo of this skeleton.",
                record="metainfo",
            )
        self._image_rows = rows = ragged.owners(index.object_starts)
        corner, sides = np.hsplit(index.boxes_xywh, 2)
        last = np.tile(index.sizes_wh[rows] - 1, 2)
        self._boxes = np.clip(np.hstack([corner, corner + sides]), 0, last).astype(np.float32)
        self._scores = np.ones(len(rows), np.float32)
        people = Tally("objects", len(rows))
        people.drop(index.crowd, "are crowds", quiet=True)
        # A third of COCO's people have none, so this is no cause for a warning.
        people.drop(index.labelled_keypoints(slice(None)) == 0, "have no keypoint", quiet=True)
        people.drop((self._boxes[:, 2:] <= self._boxes[:, :2]).any(axis=1), "have an empty box")
        return np.argsort(index.image_positions[rows], kind="stable"), people

    def _detections(self) -> tuple[np.ndarray, Tally]:
        """Makes each detection of a person one. Their ids count them in the file's order."""
        found = read_detections(self.bbox_file, self._index, -np.inf, to_crop=True)
        is_person = np.array([key == _PERSON for key in self._index.category_ids], bool)
        order = np.argsort(found.positions)
        chosen = order[is_person[found.labels[order]]]
        corner, sides = np.hsplit(found.boxes_xywh[chosen].astype(np.float32), 2)
        self._image_rows, self._boxes = found.rows[chosen], np.hstack([corner, corner + sides])
        self._scores, self._dropped = found.scores[chosen].astype(np.float32), tuple(found.dropped)
        people = Tally("detections", len(chosen), lost=len(order) - len(chosen))
        people.note(len(order) - len(chosen), f"are not of category {_PERSON}")
        return np.arange(len(chosen)), people

    def _rows(self, items: np.ndarray) -> np.ndarray:
        return self._image_rows[self._entries[items]]

    def _joints(self, people: np.ndarray) -> np.ndarray:
        """Returns (n, K, 3) joints, whose flag is 1 if they are labelled."""
        if self.bbox_file:
            return np.tile(
                np.array([0, 0, 1], np.float32), (len(people), self._metainfo["num_keypoints"], 1)
            )
        shape = len(people), self._metainfo["num_keypoints"], 3
        return np.minimum(self._index.keypoints(people).reshape(shape), _FLAG_OF_1)

    def _samples(self, items: np.ndarray, steps: Sequence[Step]) -> Samples:
        people, partners = self._entries[items], tuple(self._metainfo["flip_indices"])
        near, far = np.hsplit(self._boxes[people], 2)
        schema = {"kinds": ("keypoints",), "instances": True, "partners": partners}
        return Samples(
            object_starts=np.arange(len(items) + 1),
            labels=np.zeros(len(items), np.int64),
            boxes=np.hstack([near, far - near]),
            scores=self._scores[people],
            keypoints=self._joints(people),
            **self._pictures(self._rows(items), steps, **schema),
        )

    def _columns(self, items: np.ndarray) -> Columns:
        index, people = self._index, self._entries[items]
        columns = super()._columns(items) | {
            "id": people.tolist,
            "bbox": lambda: list(self._boxes[people, None]),
            "bbox_score": lambda: list(self._scores[people, None]),
            "keypoints": lambda: list(self._joints(people)[:, None, :, :2].copy()),
            "keypoints_visible": lambda: list(self._joints(people)[:, None, :, 2].copy()),
        }
        columns |= {key: partial(self._copies, key, len(items)) for key in _SHARED_FACTS}
        if self.bbox_file:
            return columns
        return columns | {
            "id": lambda: index.ann_ids.at(people),
            "category_id": lambda: [np.array(index.category_ids[c]) for c in index.labels[people]],
            "num_keypoints": lambda: index.labelled_keypoints(people).tolist(),
            "area": lambda: list(map(np.array, index.areas[people].astype(np.float32))),
            "iscrowd": lambda: [0] * len(people),
            "raw_ann_info": lambda: self._raw(people),
        }

    def _copies(self, key: str, count: int) -> list[Any]:
        return [copy.copy(self._metainfo[key]) for _ in range(count)]

    def _raw(self, people: np.ndarray) -> list[Results]:
        """Returns the annotations with the keys that `CocoMetric` reads."""
        index = self._index
        columns = {
            "id": index.ann_ids.at(people),
            "image_id": index.image_ids.at(self._image_rows[people]),
            "category_id": [index.category_ids[label] for label in index.labels[people]],
            "bbox": index.boxes_xywh[people].tolist(),
            "area": index.areas[people].tolist(),
            "iscrowd": [0] * len(people),
            "keypoints": index.keypoints(people).reshape(-1, 3 * index.keypoint_count).tolist(),
            "num_keypoints": index.labelled_keypoints(people).tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
