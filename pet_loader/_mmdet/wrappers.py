"""mmdetection's wrappers of datasets, and its batch sampler."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler

from pet_loader._base import checks
from pet_loader._mmcoco.dataset import PlannedItems, Stages
from pet_loader._mmcoco.planner import Joined
from pet_loader._mmcoco.steps import Step
from pet_loader._plan.samples import Samples
from pet_loader.engine._recipe import OffFastPath
from pet_loader.engine._step_facts import step_facts
from pet_loader.openmmlab import DATASETS, Compose
from pet_loader.openmmlab import ConcatDataset as BaseConcatDataset
from pet_loader.openmmlab._toolbox import (
    NotBuiltIn,
    Results,
    checked,
    leaves_of,
    name_of,
    names,
    parts_of,
)


class ConcatDataset(BaseConcatDataset):
    """Datasets end to end. If their metainfo differs, `metainfo` is a list."""

    @property
    def metainfo(self) -> Any:
        """The datasets' metainfo, with `cumulative_sizes`."""
        each = [
            part.metainfo | {"cumulative_sizes": self.cumulative_sizes} for part in self.datasets
        ]
        compared = [{k: v for k, v in facts.items() if k not in self.ignore_keys} for facts in each]
        return each[0] if all(facts == compared[0] for facts in compared) else each

    def get_dataset_source(self, idx: int) -> int:
        """Returns the number of the dataset that has a sample."""
        return self._get_ori_dataset_idx(idx)[0]

    def _refuse_other_metainfo(self) -> None:
        pass


class MultiImageMixDataset(PlannedItems):
    """Puts a dataset's samples through a further pipeline, whose steps may mix several."""

    def __init__(
        self,
        dataset: Any,
        pipeline: Sequence[Mapping[str, Any]],
        skip_type_keys: Sequence[str] | None = None,
        max_refetch: int = 15,
        lazy_init: bool = False,
    ):
        self.pipeline = Compose(pipeline)
        self.dataset = DATASETS.build(dataset) if isinstance(dataset, Mapping) else dataset
        self._parts, self._items = parts_of(self.dataset)
        if not all(isinstance(part, PlannedItems) for part in self._parts):
            raise NotBuiltIn("The dataset in a MultiImageMixDataset is not built in.")
        self.max_refetch = checked(self, "max_refetch", max_refetch, checks.integer(1))
        self.test_mode, self._dropped = self.dataset.test_mode, self.dataset._dropped
        self.update_skip_type_keys(skip_type_keys or ())

    @property
    def metainfo(self) -> Any:
        """The dataset's metainfo."""
        return self.dataset.metainfo

    def full_init(self) -> None:
        """Does nothing, as the entries have been read."""

    def get_data_info(self, idx: int) -> Results:
        return self.dataset.get_data_info(idx)

    def update_skip_type_keys(self, skip_type_keys: Sequence[str]) -> None:
        """Leaves out the steps of these types, from a loader's next pass on."""
        self._skipped = checked(self, "skip_type_keys", skip_type_keys, names)

    def __len__(self) -> int:
        return len(self.dataset)

    def _stages(self) -> Stages:
        loading, *others = (part._stages()[1] for part in self._parts)
        if any(repr(steps) != repr(loading) for steps in others):
            raise OffFastPath("the parts of the ConcatDataset have different pipelines")
        mixing = [step for step in self.pipeline if name_of(step) not in self._skipped]
        return loading, [*loading, *mixing]

    def _samples(self, items: np.ndarray, steps: Sequence[Step]) -> Samples:
        return Joined(self._parts, steps)._samples(self._items.take(items, mode="wrap"))

    def _infos(self, items: np.ndarray, keys: Collection[str]) -> list[Results]:
        return Joined(self._parts, ())._infos(self._items.take(items, mode="wrap"), keys)

    def _sizes_wh(self) -> np.ndarray:
        return _sizes_of(self.dataset)

    def _facts(self) -> dict[str, Any]:
        parts = {f"datasets[{number}]": part._facts() for number, part in enumerate(self._parts)}
        flat = {f"{part}.{key}": v for part, facts in parts.items() for key, v in facts.items()}
        return flat | step_facts("steps", self.pipeline)


class AspectRatioBatchSampler(BatchSampler):
    """Batches upright images apart from the others. Those left at the end are batched together."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool = False):
        super().__init__(sampler, batch_size, checked(self, "drop_last", drop_last, checks.boolean))
        self._dataset, self._is_wide = sampler.dataset, None
        if all(hasattr(part, "_sizes_wh") for part in leaves_of(self._dataset)):
            self._is_wide = np.greater_equal(*_sizes_of(self._dataset).T)

    def __iter__(self) -> Iterator[list[int]]:
        waiting: list[list[int]] = [[], []]
        for idx in self.sampler:
            group = self._group(idx)
            waiting[group].append(idx)
            if len(waiting[group]) == self.batch_size:
                batch, waiting[group] = waiting[group], []
                yield batch
        yield from BatchSampler([*waiting[0], *waiting[1]], self.batch_size, self.drop_last)

    def _group(self, idx: int) -> int:
        if self._is_wide is not None:
            return int(self._is_wide[idx])
        info = self._dataset.get_data_info(idx)
        return int(info["width"] >= info["height"])


def _sizes_of(dataset: Any) -> np.ndarray:
    """Returns the size of each item's image, through any wrappers."""
    parts, items = parts_of(dataset)
    return np.concatenate([part._sizes_wh() for part in parts])[np.resize(items, len(dataset))]
