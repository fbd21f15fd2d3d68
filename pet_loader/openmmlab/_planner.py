"""Decides whether a dataset's batches can be planned. A pipeline's last step brings the planner."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader._base.user_code import is_users, users_methods
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate, default_collate, pseudo_collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._transform import BaseTransform, Step, flattened


class Planner(ABC):
    """Plans pipelines of one family of built-in steps. Its methods are those of `Recipe`.

    A subclass's constructor raises `OffFastPath` for a pipeline that it cannot plan.

    Attributes:
        step_types: The steps that may come before the packing one.
    """

    step_types: ClassVar[tuple[type[BaseTransform], ...]]

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        self._dataset, self._steps, self._collate = dataset, steps, collate

    @abstractmethod
    def plan(self, items: np.ndarray, draws: Draws) -> Planned: ...

    def forget_sizes(self, error: ImageError) -> bool:
        return False


class PackingStep(BaseTransform):
    """The last step of a pipeline, which makes the sample."""

    _planner_type: ClassVar[type[Planner]]


def choose_planner(dataset: Any, collate: Collate) -> Planner:
    """Returns the planner of a dataset's pipeline, or raises `OffFastPath`."""
    if not isinstance(dataset, BaseDataset):
        raise OffFastPath(f"the dataset {name_of(dataset)} is not a BaseDataset")
    refuse_overrides(dataset, "__getitem__", "prepare_data")
    if collate not in (pseudo_collate, default_collate):
        raise OffFastPath(f"the collate_fn {name_of(collate)} is not built in")
    steps = list(all_steps(dataset.pipeline))
    if foreign := [name_of(step) for step in steps if not is_plannable(step)]:
        raise OffFastPath(f"the transform {', '.join(dict.fromkeys(foreign))} is not built in")
    outer_steps = flattened(dataset.pipeline)
    packing = [step for step in steps if isinstance(step, PackingStep)]
    if not packing or packing != outer_steps[-1:]:
        raise OffFastPath("the pipeline does not end in its one PackInputs or Pack3DDetInputs")
    planner_type = packing[0]._planner_type
    if not all(isinstance(step, planner_type.step_types) for step in steps[:-1]):
        raise OffFastPath("the pipeline mixes transforms of images and of point clouds")
    return planner_type(dataset, outer_steps, collate)


def refuse_overrides(dataset: BaseDataset, *methods: str) -> None:
    """Raises `OffFastPath` if the user has replaced a method that planning would bypass."""
    if replaced := users_methods(dataset, *methods):
        raise OffFastPath(f"the dataset {name_of(dataset)} has its own {replaced[0]}")


def all_steps(pipeline: Step) -> Iterator[Step]:
    """Yields the steps of a pipeline, with those inside the built-in wrappers."""
    for step in flattened(pipeline):
        yield step
        wrapped = getattr(step, "transforms", None) if is_plannable(step) else None
        if isinstance(wrapped, Iterable):
            for inner in wrapped:
                yield from all_steps(inner)


def is_plannable(step: Step) -> bool:
    """Tells whether a step is one of this dialect's. A subclass of one is the user's."""
    return isinstance(step, BaseTransform) and not is_users(step)


def name_of(thing: object) -> str:
    """Returns the name of a function, or of an object's class."""
    return getattr(thing, "__name__", type(thing).__name__)
