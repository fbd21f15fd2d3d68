"""Decides whether a dataset's batches can be planned, and by what."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate, default_collate, pseudo_collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._transform import Step, flattened

_PACKAGES = "pet_loader.generative", "pet_loader.pointcloud"
_PACKING = "PackInputs", "Pack3DDetInputs"


class Planner(ABC):
    """Plans the pipelines of one family of built-in steps. Its methods are those of `Recipe`.

    A subclass's constructor raises `OffFastPath` for a pipeline that it cannot plan.
    """

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        self._dataset, self._steps, self._collate = dataset, steps, collate

    @abstractmethod
    def plan(self, items: np.ndarray, draws: Draws) -> Planned: ...

    def forget_sizes(self, error: ImageError) -> bool:
        return False


def choose_planner(dataset: Any, collate: Collate) -> Planner:
    """Returns the planner of a dataset's pipeline, or raises `OffFastPath`."""
    if not isinstance(dataset, BaseDataset):
        raise OffFastPath(f"the dataset {name_of(dataset)} is not a BaseDataset")
    refuse_overrides(dataset, "__getitem__", "prepare_data")
    if collate not in (pseudo_collate, default_collate):
        raise OffFastPath(f"the collate_fn {name_of(collate)} is not built in")
    steps = list(all_steps(dataset.pipeline))
    if foreign := [name_of(step) for step in steps if package_of(step) is None]:
        raise OffFastPath(f"the transform {', '.join(dict.fromkeys(foreign))} is not built in")
    outer = flattened(dataset.pipeline)
    if not outer or [step for step in steps if name_of(step) in _PACKING] != outer[-1:]:
        raise OffFastPath(f"the pipeline does not end in its one {' or '.join(_PACKING)}")
    if len(set(map(package_of, steps))) > 1:
        raise OffFastPath("the pipeline mixes transforms of images and of point clouds")
    planner = importlib.import_module(f"{package_of(outer[-1])}._planned")
    return planner.PLANNER(dataset, outer, collate)


def refuse_overrides(dataset: BaseDataset, *methods: str) -> None:
    """Raises `OffFastPath` if the user has replaced a method that planning would bypass."""
    for name in methods:
        if dataset._has_own(name):
            raise OffFastPath(f"the dataset {name_of(dataset)} has its own {name}")


def all_steps(pipeline: Step) -> Iterator[Step]:
    """Yields the steps of a pipeline, with those inside the built-in wrappers."""
    for step in flattened(pipeline):
        yield step
        inner: Any = getattr(step, "transforms", None) if package_of(step) else None
        if isinstance(inner, Iterable):
            yield from (own for wrapped in inner for own in all_steps(wrapped))


def package_of(step: Step) -> str | None:
    """Returns the package of a built-in step. A subclass of one is the user's."""
    package = type(step).__module__.rpartition(".")[0]
    return package if package in _PACKAGES else None


def name_of(thing: Any) -> str:
    """Returns the name of a function, or of an object's class."""
    return getattr(thing, "__name__", type(thing).__name__)
