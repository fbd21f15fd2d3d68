"""The base of the datasets, whose entries stay in the arrays of a COCO index."""

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from torch.utils.data import Dataset

from pet_loader._base import checks, locations
from pet_loader._base.draws import current_draws
from pet_loader._base.dropped import Dropped, Tally
from pet_loader._io import storage
from pet_loader._io.image_names import image_paths
from pet_loader._mmcoco.planner import ScenePlanner
from pet_loader._mmcoco.steps import Step
from pet_loader._plan.samples import Samples, Schema
from pet_loader.datasets._index import Index
from pet_loader.engine._execute import execute_now
from pet_loader.engine._recipe import OffFastPath
from pet_loader.engine._state import digest
from pet_loader.engine._step_facts import step_facts
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab import Compose
from pet_loader.openmmlab._toolbox import (
    Collate,
    PlansItself,
    Results,
    all_steps,
    checked,
    flattened,
    in_toolbox_classes,
    picked,
    warn_of_setting,
)

Columns = dict[str, Callable[[], Sequence[Any]]]  # what gives a key's value for each of some items
Stages = tuple[list[Any] | None, list[Any]]


class PlannedItems(PlansItself, Dataset[Any]):
    """A dataset that makes `dataset[i]` as a loader would, by planning it."""

    test_mode: bool
    max_refetch: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def get_data_info(self, idx: int) -> Results:
        """Returns an entry as upstream's dict, with its position as `sample_idx`."""

    def __getitem__(self, idx: int) -> Any:
        try:
            planner = ScenePlanner([self], list)
        except OffFastPath as reason:
            raise ConfigError(f"This pipeline cannot be planned, because {reason}.") from None
        work = planner.plan(np.array([self._position(idx)]), current_draws())(slice(0, 1))
        return in_toolbox_classes(execute_now(work)[0], self._stages()[1][-1]._scope)

    @abstractmethod
    def _stages(self) -> Stages:
        """Returns the steps that load samples to be mixed, if there are such; and all steps."""

    @abstractmethod
    def _samples(self, items: np.ndarray, steps: Sequence[Step]) -> Samples:
        """Returns the items, with what the steps load."""

    @abstractmethod
    def _infos(self, items: np.ndarray, keys: Collection[str]) -> list[Results]:
        """Returns the items' entries, with only these keys."""

    def _planner(self, parts: Sequence[Any], collate: Collate) -> ScenePlanner:
        planner = ScenePlanner(parts, collate)
        planner.try_out()
        return planner

    def _position(self, idx: int) -> int:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"Index {idx} is beyond a dataset of {len(self)} samples.")
        return int(idx) % len(self)


class CocoItems(PlannedItems):
    """Items that each show one image of a COCO file. The arguments are mmengine's.

    The file is read at once, whatever `lazy_init` says, and `serialize_data` has no effect.
    """

    _index: Index
    _entries: np.ndarray  # each item's number among the subclass's records
    _dropped: tuple[Dropped, ...] = ()
    _metainfo: dict[str, Any]

    def __init__(
        self,
        *,
        ann_file: Any,
        data_root: Any,
        data_prefix: Any,
        filter_cfg: Any,
        pipeline: Any,
        test_mode: bool,
        max_refetch: int,
    ):
        self.pipeline = Compose(pipeline)
        self.data_root = checked(self, "data_root", data_root, checks.path)
        ann_file = checked(self, "ann_file", ann_file, checks.path)
        self.ann_file = os.path.join(self.data_root, ann_file)
        self.data_prefix = {
            key: os.path.join(self.data_root, checked(self, "data_prefix", folder, checks.path))
            for key, folder in checked(self, "data_prefix", data_prefix, checks.mapping).items()
            if folder is not None
        }
        if "img" not in self.data_prefix:
            message = f"{type(self).__name__}'s data_prefix needs the key img, got {data_prefix}."
            raise ConfigError(message, record="data_prefix")
        self.filter_cfg = dict(checked(self, "filter_cfg", filter_cfg, checks.mapping))
        self.test_mode = checked(self, "test_mode", test_mode, checks.boolean)
        self.max_refetch = checked(self, "max_refetch", max_refetch, checks.integer(0))
        self._root = locations.absolute(self.data_prefix["img"])

    @property
    def metainfo(self) -> dict[str, Any]:
        """A copy of the facts about the whole dataset, such as its classes."""
        return copy.deepcopy(self._metainfo)

    def full_init(self) -> None:
        """Does nothing, as the entries have been read."""

    def get_data_info(self, idx: int) -> Results:
        columns = self._columns(np.array([self._position(idx)]))
        return {key: column()[0] for key, column in columns.items()}

    def get_subset(self, indices: int | Sequence[int]) -> Self:
        """Returns a new dataset with the first n entries, the last -n, or those listed."""
        subset = copy.copy(self)
        subset.pipeline = copy.deepcopy(self.pipeline)
        subset.get_subset_(indices)
        return subset

    def get_subset_(self, indices: int | Sequence[int]) -> None:
        """Does in place what `get_subset` does."""
        self._entries = np.array(picked(self._entries.tolist(), indices, "indices"), np.int64)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, idx: int) -> Any:
        if any(isinstance(step, Step) for step in all_steps(self.pipeline)):
            return super().__getitem__(idx)
        for _ in range(self.max_refetch + 1):  # a hook has put the toolbox's own steps here
            if (sample := self.pipeline(self.get_data_info(idx))) is not None:
                return sample
            idx = int(current_draws().next_slot().integers(0, len(self) - 1)[0])
        raise RuntimeError(f"The pipeline discarded {self.max_refetch + 1} samples in a row.")

    @abstractmethod
    def _rows(self, items: np.ndarray) -> np.ndarray:
        """Returns the items' images in the index."""

    def _columns(self, items: np.ndarray) -> Columns:
        rows = self._rows(items)
        return {
            "img_path": lambda: self._paths(self.data_prefix["img"], rows),
            "img_id": lambda: self._index.image_ids.at(rows),
            "sample_idx": items.tolist,
        }

    def _stages(self) -> Stages:
        return None, flattened(self.pipeline)

    def _infos(self, items: np.ndarray, keys: Collection[str]) -> list[Results]:
        infos: list[Results] = [{} for _ in range(len(items))]
        for key, column in self._columns(items).items():
            if key in keys:
                for info, value in zip(infos, column(), strict=True):
                    info[key] = value
        return infos

    def _facts(self) -> dict[str, Any]:
        names = self._index.file_names.take(self._rows(np.arange(len(self)))).without_folders()
        labels = np.asarray(self._index.labels)
        entries = {"file_names": digest([names.joined()]), "labels": digest([labels])}
        return entries | step_facts("steps", flattened(self.pipeline))

    def _sizes_wh(self) -> np.ndarray:
        return self._index.sizes_wh[self._rows(np.arange(len(self)))]

    def _read(self, *ann_types: str) -> Index:
        if not storage.isdir(self._root):
            message = f"The folder '{self._root}' is not found. Check data_root and data_prefix."
            raise with_kind(NotADirectoryError(message), "not-found", path=self._root)
        turns = turns_images(list(all_steps(self.pipeline)))
        return Index(self.ann_file, self._root, ann_types, exif_orientation=turns)

    def _pictures(self, rows: np.ndarray, steps: Sequence[Step], **schema: Any) -> dict[str, Any]:
        """Returns the fields of `Samples` that describe images."""
        return {
            "schema": Schema(exif_orientation=turns_images(steps), **schema),
            "paths": np.array(self._paths(self._root, rows), object),
            "size_wh": self._index.sizes_wh[rows].astype(np.int64),
            "image_ids": np.array(self._index.image_ids.at(rows), object),
        }

    def _paths(self, folder: str, rows: np.ndarray) -> list[str]:
        return image_paths(folder, self._index.file_names.at(rows))

    def _filters(self, known: Mapping[str, checks.Check]) -> dict[str, Any]:
        """Returns the clean settings of `filter_cfg`, and warns of those that nothing reads."""
        if unread := sorted(self.filter_cfg.keys() - known.keys()):
            warn_of_setting(self, "filter_cfg", f"has {unread}, but only {list(known)} are read.")
        given = {key: value for key, value in self.filter_cfg.items() if key in known}
        return {k: checked(self, f"filter_cfg.{k}", v, known[k]) for k, v in given.items()}

    def _keep(self, entries: np.ndarray, indices: Any, *tallies: Tally) -> None:
        """Sets the items, and tells what the filters have left out."""
        self._entries = entries
        if indices is not None:
            self.get_subset_(indices)
        for tally in tallies:
            tally.announce(self.ann_file)
            self._dropped += tuple(tally.drops)


def turns_images(steps: Sequence[Any]) -> bool:
    """Tells whether a pipeline applies EXIF orientations, as OpenCV does by default."""
    return all(getattr(step, "color_type", "") != "color_ignore_orientation" for step in steps)
