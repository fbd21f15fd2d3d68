"""Datasets that repeat or join others, and the entries that a planner sees in their place."""

import copy
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
from torch.utils.data import Dataset

from pet_loader._base import checks
from pet_loader._base.dropped import Dropped
from pet_loader._base.user_code import built_in, users_methods
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab._arguments import checked, names
from pet_loader.openmmlab._dataset import BaseDataset, Indices
from pet_loader.openmmlab._registry import DATASETS
from pet_loader.openmmlab._transform import Results


class _Wrapper(Dataset[Any], ABC):
    @property
    def metainfo(self) -> dict[str, Any]:
        """A copy of the first dataset's metainfo."""
        return copy.deepcopy(getattr(self._parts()[0], "metainfo", {}))

    @property
    def test_mode(self) -> bool:
        """Whether any of the datasets is for evaluation."""
        return any(getattr(part, "test_mode", False) for part in self._parts())

    def full_init(self) -> None:
        """Has the datasets read their entries, unless they have."""
        for part in self._parts():
            if hasattr(part, "full_init"):
                part.full_init()

    def get_data_info(self, idx: int) -> Results:
        """Returns an entry, with its position in its own dataset as `sample_idx`."""
        part, index = self._locate(idx)
        return part.get_data_info(index)

    def get_subset(self, indices: Indices) -> NoReturn:
        """Refuses, as upstream does."""
        raise NotImplementedError(f"Take the subset of a dataset inside the {type(self).__name__}.")

    get_subset_ = get_subset

    def __getitem__(self, idx: int) -> Any:
        part, index = self._locate(idx)
        return part[index]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _parts(self) -> list[Any]: ...

    @abstractmethod
    def _locate(self, idx: int) -> tuple[Any, int]:
        """Returns the dataset that has a sample, and the sample's index there."""

    @property
    def _dropped(self) -> tuple[Dropped, ...]:
        return tuple(drop for part in self._parts() for drop in getattr(part, "_dropped", ()))

    def _position(self, idx: int) -> int:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"Index {idx} is beyond a dataset of {len(self)} samples.")
        return int(idx) % len(self)

    def _built(self, key: str, given: Any) -> Any:
        if isinstance(given, Mapping):
            return DATASETS.build(given)
        if isinstance(given, str | list | tuple) or not hasattr(given, "__getitem__"):
            message = f"{type(self).__name__}'s {key} takes a config or a dataset, got {given!r}."
            raise with_kind(TypeError(message), "config", record=key)
        return given


class RepeatDataset(_Wrapper):
    """A dataset, or the config of one, `times` over. Each repetition has draws of its own."""

    def __init__(self, dataset: Any, times: int, lazy_init: bool = False):
        self.dataset = self._built("dataset", dataset)
        self.times = checked(self, "times", times, checks.integer(0))
        if not lazy_init:
            self.full_init()

    def __len__(self) -> int:
        return self.times * len(self.dataset)

    def _get_ori_dataset_idx(self, idx: int) -> int:
        return self._position(idx) % len(self.dataset)

    def _parts(self) -> list[Any]:
        return [self.dataset]

    def _locate(self, idx: int) -> tuple[Any, int]:
        return self.dataset, self._get_ori_dataset_idx(idx)


class ConcatDataset(_Wrapper):
    """Datasets, or their configs, end to end. Their metainfo must agree, but for `ignore_keys`."""

    def __init__(
        self,
        datasets: Sequence[Any],
        lazy_init: bool = False,
        ignore_keys: str | Sequence[str] | None = None,
    ):
        if (
            isinstance(datasets, str | Mapping)
            or not isinstance(datasets, Sequence)
            or not datasets
        ):
            message = f"ConcatDataset's datasets is a list of one or more, got {datasets!r:.80}."
            raise with_kind(TypeError(message), "config", record="datasets")
        self.datasets = [self._built("datasets", given) for given in datasets]
        self.ignore_keys = checked(self, "ignore_keys", ignore_keys or [], names)
        self._refuse_other_metainfo()
        if not lazy_init:
            self.full_init()

    @property
    def cumulative_sizes(self) -> list[int]:
        """The index at which each dataset ends."""
        return list(accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def _get_ori_dataset_idx(self, idx: int) -> tuple[int, int]:
        position, starts = self._position(idx), [0, *self.cumulative_sizes]
        number = bisect_right(starts, position) - 1
        return number, position - starts[number]

    def _parts(self) -> list[Any]:
        return self.datasets

    def _locate(self, idx: int) -> tuple[Any, int]:
        number, index = self._get_ori_dataset_idx(idx)
        return self.datasets[number], index

    def _refuse_other_metainfo(self) -> None:
        first, *others = (getattr(part, "metainfo", {}) for part in self.datasets)
        for number, other in enumerate(others, 1):
            for key in (first | other).keys() - set(self.ignore_keys):
                if key not in first or key not in other or not _equal(first[key], other[key]):
                    raise ConfigError(
                        f"ConcatDataset's datasets 0 and {number} differ in the metainfo's "
                        f"{key!r}. If their labels agree all the same, list it in ignore_keys.",
                        record="datasets",
                    )


@built_in
class Joined(BaseDataset):
    """The entries of several datasets with equal pipelines, for one planner."""

    def __init__(self, parts: Sequence[BaseDataset]):
        super().__init__(lazy_init=True)
        self.data_list = [entry for part in parts for entry in part.data_list]
        self._fully_initialized = True
        self._whole = ConcatDataset(parts, ignore_keys=[k for p in parts for k in p.metainfo])

    def _sample_indices(self) -> Sequence[int]:
        return [index for part in self._whole.datasets for index in part._sample_indices()]

    def _pipeline_input(self, idx: int) -> Results:
        part, index = self._whole._locate(idx)
        return part._pipeline_input(index)


def leaves_of(dataset: Any) -> list[Any]:
    """Returns the datasets inside nested wrappers."""
    if not isinstance(dataset, _Wrapper):
        return [dataset]
    return [leaf for part in dataset._parts() for leaf in leaves_of(part)]


def parts_of(dataset: Any) -> tuple[list[Any], np.ndarray]:
    """Returns the datasets inside nested wrappers, and where each index lies among their samples.

    The indices of an outermost `RepeatDataset` are given for one repetition.
    """
    if not isinstance(dataset, _Wrapper):
        return [dataset], np.arange(len(dataset))
    if replaced := users_methods(dataset, "__getitem__", "__len__", "_get_ori_dataset_idx"):
        raise OffFastPath(f"the dataset {type(dataset).__name__} has its own {replaced[0]}")
    if isinstance(dataset, RepeatDataset):
        return parts_of(dataset.dataset)
    parts: list[Any] = []
    items = []
    for inner in filter(len, dataset._parts()):
        inner_parts, inner_items = parts_of(inner)
        items.append(np.resize(inner_items, len(inner)) + sum(map(len, parts)))
        parts += inner_parts
    return parts, np.concatenate(items)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    return bool(first == second)
