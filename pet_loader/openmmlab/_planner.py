"""Decides whether a dataset's batches can be planned. A pipeline's last step brings the planner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader._base.user_code import is_users, users_methods
from pet_loader.engine._recipe import OffFastPath, Planned, Recipe
from pet_loader.engine._step_facts import step_facts
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._element import in_toolbox_classes
from pet_loader.openmmlab._transform import BaseTransform, Results, Step, flattened
from pet_loader.openmmlab._wrappers import ConcatDataset, Joined, RepeatDataset, parts_of


class Planner(ABC):
    """Plans pipelines of one family of built-in steps. Its methods are those of `Recipe`.

    A subclass's constructor raises `OffFastPath` for a pipeline that it cannot plan.

    Attributes:
        step_types: The steps that may come before the packing one.
    """

    step_types: ClassVar[tuple[type[BaseTransform], ...]]
    chunk_samples = Recipe.chunk_samples

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        self._dataset, self._steps, self._collate = dataset, steps, collate

    @abstractmethod
    def plan(self, items: np.ndarray, draws: Draws) -> Planned: ...

    def refuse_joining(self) -> None:  # noqa: B027
        """Raises `OffFastPath` if this dataset cannot be planned as a part of a `Joined` one."""

    def forget_sizes(self, error: ImageError) -> bool:
        return False


class PackingStep(BaseTransform):
    """The last step of a pipeline, which makes the sample."""

    _planner_type: ClassVar[type[Planner]]

    def __call__(self, results: Results) -> Any:
        # Hooks and metrics read `dataset[i]` too, so the classes are not left to the loader.
        return in_toolbox_classes(self.transform(results), self._scope)


class PlansItself(ABC):
    """A dataset whose entries are arrays, and whose pipeline a trainer's hook may switch."""

    pipeline: Any

    @abstractmethod
    def _planner(self, parts: Sequence[Any], collate: Collate) -> Planner:
        """Returns the planner of this dataset and those joined after it, which are the `parts`."""

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """Returns what tells it from another in a fingerprint."""


def choose_planner(dataset: Any, collate: Collate) -> tuple[Planner, np.ndarray | None]:
    """Returns the planner of a dataset's pipeline, or raises `OffFastPath`.

    For a wrapper, it also returns the planner's item for each index of one repetition.
    """
    parts, items = parts_of(dataset)
    if isinstance(parts[0], PlansItself):
        return parts[0]._planner(parts, collate), items
    if not isinstance(dataset, RepeatDataset | ConcatDataset):
        return _planner_of(dataset, collate), None
    first, *others = planners = [_planner_of(part, collate) for part in parts]
    if not others:
        return first, items
    for planner in planners:
        planner.refuse_joining()
    if any(_described(planner._steps) != _described(first._steps) for planner in others):
        raise OffFastPath("the parts of the ConcatDataset have different pipelines")
    return type(first)(Joined(parts), first._steps, collate), items


def _described(steps: list[Step]) -> tuple[str, dict[str, Any]]:
    return repr(steps), step_facts("steps", steps)


def _planner_of(dataset: Any, collate: Collate) -> Planner:
    if not isinstance(dataset, BaseDataset):
        raise OffFastPath(f"the dataset {name_of(dataset)} is not a BaseDataset of pet_loader")
    refuse_overrides(dataset, "__getitem__", "prepare_data")
    steps = list(all_steps(dataset.pipeline))
    if foreign := [name_of(step) for step in steps if not is_plannable(step)]:
        raise OffFastPath(f"the transform {', '.join(dict.fromkeys(foreign))} is not built in")
    outer_steps = flattened(dataset.pipeline)
    packing = [step for step in steps if isinstance(step, PackingStep)]
    if not packing or packing != outer_steps[-1:]:
        raise OffFastPath("the pipeline does not end in its one PackInputs or Pack3DDetInputs")
    planner_type = packing[0]._planner_type
    for step in steps[:-1]:
        if not isinstance(step, planner_type.step_types):
            raise OffFastPath(f"{name_of(step)} is not planned before {name_of(packing[0])}")
    return planner_type(dataset, outer_steps, collate)


def refuse_overrides(dataset: BaseDataset, *methods: str) -> None:
    """Raises `OffFastPath` if the user has replaced a method that planning would bypass."""
    if replaced := users_methods(dataset, *methods):
        raise OffFastPath(f"the dataset {name_of(dataset)} has its own {replaced[0]}")


def all_steps(pipeline: Step) -> Iterator[Step]:
    """Yields the steps of a pipeline, with those inside the built-in wrappers."""
    for step in flattened(pipeline):
        yield step
        if isinstance(step, BaseTransform) and is_plannable(step):
            for inner in step._inner():
                yield from all_steps(inner)


def is_plannable(step: Step) -> bool:
    """Tells whether a step is one of this dialect's. A subclass of one is the user's."""
    return isinstance(step, BaseTransform) and not is_users(step)


def name_of(thing: object) -> str:
    """Returns the name of a function, or of an object's class."""
    return getattr(thing, "__name__", type(thing).__name__)
