"""Turns a pipeline of torchvision's steps and ours into steps that can be planned."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from pet_loader._base.draws import Draws
from pet_loader._plan.pasting import has_area
from pet_loader._plan.scene import Scene
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError
from pet_loader.transforms._base import Compose, Transform, first_unplannable, flatten, plan_steps
from pet_loader.transforms._foreign import name_of
from pet_loader.transforms._random import _Container
from pet_loader.transforms._torchvision.state import Untranslated, form_of, has_tv_boxes, require
from pet_loader.transforms._torchvision.table import CONTAINERS, V1, V2, Entry, entry_of, name_in

_PRESETS = "torchvision.transforms._presets"


def translate(steps: Iterable[Any]) -> list[Transform]:
    """Returns steps that plan what these do, with the settings that they have when they plan.

    Raises:
        OffFastPath: One has no plan. Planning may raise it too, for a setting or a position.
    """
    return [_translated(step) for step in in_sequence(steps)]


def in_sequence(steps: Iterable[Any]) -> Iterator[Any]:
    """Yields the steps with those in any kind of `Compose` spelt out."""
    for step in (inner for outer in steps for inner in flatten(outer)):
        if name_in(step, V1, V2) == "Compose":
            yield from in_sequence(step.transforms)
        elif type(step) is torch.nn.Sequential:
            yield from in_sequence(step)
        elif name_in(step, _PRESETS) == "ImageClassification":
            yield from _steps_of_weights(step)
        else:
            yield step


def _steps_of_weights(preset: Any) -> list[Any]:
    """Returns the steps that `Weights.transforms()` takes an image through."""
    from torchvision.transforms import v2

    return [
        v2.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias),
        v2.CenterCrop(preset.crop_size),
        v2.PILToTensor(),
        v2.ConvertImageDtype(),
        v2.Normalize(preset.mean, preset.std),
    ]


def description(step: Any) -> object:
    """Returns a value that is equal for two steps that do the same."""
    is_known = isinstance(step, Transform) or name_in(step, V1, V2) or entry_of(step)
    if not is_known:
        return step
    settings = {key: repr(value) for key, value in vars(step).items() if key[0] != "_"}
    settings.pop("transforms", None)
    return type(step), settings, [*map(description, in_sequence(getattr(step, "transforms", ())))]


def _translated(step: Any) -> Transform:
    if (entry := entry_of(step)) is not None:
        return Translated(step, entry)
    if name_in(step, V1, V2) in CONTAINERS:
        return _Choosing(step)
    if (foreign := first_unplannable([step])) is None:
        return step
    if isinstance(step, _Container) and foreign is not step:
        container = copy.copy(step)
        container.transforms = [Compose(translate([inner])) for inner in step.transforms]
        return container
    if name_in(foreign, V1, V2):
        raise OffFastPath(f"the step {name_of(foreign)} is one of torchvision's that have no plan")
    raise OffFastPath(
        f"the step {name_of(foreign)} is not a built-in transform, or a Transform with a plan"
    )


class Translated(Transform):
    """One of torchvision's steps. It takes no slot, since it took none when it was called."""

    _takes_a_slot = _is_ours = False

    def __init__(self, step: Any, entry: Entry):
        self._step, self._entry = step, entry

    def plan(self, scene: Scene, draws: Draws) -> None:
        step, entry = self._step, self._entry
        if entry.has_chance:
            chosen = draws.uniform() < step.p
            scene, draws = scene.where(chosen), draws.where(chosen)
        try:
            self._check(scene)
            entry.plan(step, scene, draws)
        except Untranslated as problem:
            raise OffFastPath(f"the step {self._name()} {problem}") from None
        except ConfigError as error:
            cause = str(error).rstrip(".")
            raise OffFastPath(f"the step {self._name()} has no plan there ({cause})") from error
        if entry.moves_targets and not scene._schema.tv_tensors:
            scene.keep(has_area(scene.boxes))  # nothing else would take them out of Pet's targets

    def _check(self, scene: Scene) -> None:
        form, shared = form_of(scene), scene._shared
        form.was_translated = True
        require(shared.instances is None and not shared.as_bgr_array, "gets an array")
        if has_tv_boxes(scene):
            require(name_in(self._step, V2), "takes no target, as it is not from v2")
            if self._entry.moves_targets:
                require(not form.is_pure, "follows ToPureTensor")
                rounds = form.box_format != "XYXY" and scene._recording.targets.whole is not None
                require(not rounds, f"gets whole numbers as {form.box_format} boxes")

    def _name(self) -> str:
        return name_of(self._step)


class _Choosing(Transform):
    """torchvision's `RandomApply`, `RandomChoice` or `RandomOrder`."""

    _takes_a_slot = _is_ours = False

    def __init__(self, step: Any):
        self._step = step
        self._alternatives = [translate([inner]) for inner in step.transforms]

    def plan(self, scene: Scene, draws: Draws) -> None:
        for number, chosen in self._turns(draws):
            streams = draws.next_slot().where(chosen)
            plan_steps(self._alternatives[number], scene.where(chosen), streams)

    def _turns(self, draws: Draws) -> list[tuple[int, np.ndarray]]:
        """Returns, in order, which of the steps is given to which rows."""
        numbers = range(len(self._alternatives))
        if self._name() == "RandomApply":
            chosen = draws.uniform() < self._step.p
            return [(number, chosen) for number in numbers]
        if self._name() == "RandomChoice":
            ends = np.cumsum(self._step.p or np.ones(len(numbers)))
            turns = [np.searchsorted(ends, draws.uniform(0, ends[-1]), side="right")]
        else:
            turns = list(np.argsort(draws.branch(len(numbers)).uniform(), axis=1).T)
        return [(number, turn == number) for turn in turns for number in numbers]

    def _inner_steps(self) -> list[Any]:
        return [step for steps in self._alternatives for step in steps]

    def _name(self) -> str:
        return name_of(self._step)
