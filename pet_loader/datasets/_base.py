"""What a dataset needs in order to load on the fast path."""

import inspect
import operator
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from pet_loader._base import locations
from pet_loader._base.user_code import is_users
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.scene import Scene
from pet_loader._plan.structures import image_target
from pet_loader.errors import DataWarning
from pet_loader.transforms._base import call_any
from pet_loader.transforms._direct import lending
from pet_loader.transforms._mixing import Mosaic

_TORCHVISION_NAMES = "transform", "target_transform"


class PlannedDataset(Dataset[Any], ABC):
    """A dataset that can describe many items at once, without reading their files."""

    transforms: Callable[..., Any] | None
    _schema: Schema

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pull_image(self, idx: int) -> Any:
        """Returns an item's untransformed image."""

    def __getitem__(self, idx: int) -> Any:
        idx = self._checked(idx)
        image, target = self._item(idx)
        mosaic = DatasetMosaic(self) if self._schema.mosaic else None
        with lending(self, idx):
            for step in mosaic, self.transforms:
                if step is not None:
                    image, target = call_any(step, image, target, self)
        return image, target, idx

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(root := state.get("root"), str):
            locations.named(root)  # a spawned worker has not seen the config

    def __setattr__(self, name: str, value: Any) -> None:
        if (cure := self._cure_if_unread(name)) and value:
            message = f"Setting {type(self).__name__}.{name} has no effect. {cure}"
            warnings.warn(DataWarning(message, kind="config", record=name), stacklevel=2)
        super().__setattr__(name, value)

    def _cure_if_unread(self, name: str) -> str | None:
        if is_users(self):  # a subclass may read any name
            return None
        if name in _TORCHVISION_NAMES and name not in inspect.signature(type(self)).parameters:
            return "Set its transforms instead."
        if name == "mosaic_prob" and hasattr(self, "_schema") and not self._schema.mosaic:
            return "This dataset was built without mosaics."
        return None

    def _checked(self, idx: int) -> int:
        if not -len(self) <= operator.index(idx) < len(self):
            raise IndexError(f"Index {idx} is outside a dataset of {len(self)} items.")
        return operator.index(idx) % len(self)

    def _item(self, idx: int) -> tuple[Any, Any]:
        """Returns an item's untransformed image and target."""
        sample = self._samples(np.array([idx]))
        return self.pull_image(idx), image_target(sample, 0, self._schema.kinds)

    @abstractmethod
    def _samples(self, items: np.ndarray) -> Samples:
        """Returns the items, without reading their files."""

    def _member_ranges(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(items), np.full_like(items, len(self))

    def _mosaic_shares(self, items: np.ndarray) -> np.ndarray:
        return np.full(len(items), getattr(self, "mosaic_prob", 0))

    @abstractmethod
    def _sizes_wh(self) -> np.ndarray:
        """Returns the size of every item's image."""

    @abstractmethod
    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns parallel arrays of items and the labels that they show, crowds included."""

    def _identity(self) -> list[np.ndarray]:
        """Returns what tells these data from others, wherever they lie. States keep its hash."""
        return list(self._item_labels())

    def _forget_sizes(self) -> bool:
        """Drops any cached image sizes, and tells whether there were some."""
        return False


class LabelledImages(PlannedDataset):
    """A dataset with one class label per image."""

    _labels: np.ndarray

    def __len__(self) -> int:
        return len(self._labels)

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self)), self._labels

    def _labelled(self, items: np.ndarray, **fields: Any) -> Samples:
        return Samples(
            schema=self._schema,
            image_ids=items.astype(object),
            object_starts=np.arange(len(items) + 1),
            labels=self._labels[items].astype(np.int64),
            **fields,
        )


class DatasetMosaic(Mosaic):
    """The mosaics that a dataset's `mosaic_prob` asks for. Each joined dataset has its own."""

    def __init__(self, dataset: Any):
        super().__init__()
        self._dataset = dataset

    def _shares(self, scene: Scene) -> np.ndarray:
        return self._dataset._mosaic_shares(scene._recording.items)
