"""The hyper-parameter protocol, and the registries in which a config's names are looked up."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from pet_loader._base import draws
from pet_loader._base.checks import Check
from pet_loader._base.checks import checked as checked_value
from pet_loader.config._tree import nearest
from pet_loader.errors import with_kind

T = TypeVar("T", bound=type)


class Registry(dict[str, type]):
    """The classes of one kind, by name."""

    def register(self, component: T) -> T:
        """Adds a class under its own name, in place of any earlier one. Use it as a decorator."""
        self[component.__name__] = component
        return component


TRACK_DATASETS = Registry()
TRACK_FILTERS = Registry()
TRACK_SAMPLERS = Registry()
TRACK_TRANSFORMERS = Registry()
TRACK_TARGETS = Registry()
TRACK_DATAPIPELINES = Registry()


class Component:
    """A part of a pipeline. To build one, construct it, then call `set_hps` and `update_params`.

    Each instance has its own `_hyper_params`, and a dict `_state` for what a subclass derives.
    """

    default_hyper_params: ClassVar[dict[str, Any]] = {}
    _checks: ClassVar[Mapping[str, Check]] = {}

    def __init__(self) -> None:
        self._hyper_params = copy.deepcopy(self.default_hyper_params)
        self._state: dict[str, Any] = {}

    def get_hps(self) -> dict[str, Any]:
        """Returns a copy of the hyper-parameters."""
        return dict(self._hyper_params)

    def set_hps(self, hps: Mapping[str, Any]) -> None:
        """Changes some hyper-parameters. An unknown one is a `KeyError`."""
        for key in hps:
            if key not in self._hyper_params:
                hint = nearest(key, self._hyper_params)
                message = f"{type(self).__name__} has no hyper-parameter {key}.{hint}"
                raise with_kind(KeyError(message), "config")
        self._hyper_params.update(checked(hps, self._checks, f"{type(self).__name__}."))

    def update_params(self) -> None:
        """Derives what follows from the hyper-parameters, and opens files."""


class Stream:
    """A component's draws: those of the sample being loaded, or outside a loader its own.

    Outside, call n gives the draws of a loader's sample n. Components with one seed and different
    slots are independent.
    """

    def __init__(self, seed: int, slot: int):
        self._seed, self._slot, self._calls = int(seed), slot, 0

    def next(self) -> draws.Draws:
        """Returns the stream of one sample."""
        if (current := draws.sample_draws()) is not None:
            return current.next_slot()
        sample = draws.draws_at(self._seed, [self._calls])
        self._calls += 1
        for _ in range(self._slot):
            sample.next_slot()
        return sample.next_slot()


def checked(values: Mapping[str, Any], checks: Mapping[str, Check], prefix: str) -> dict[str, Any]:
    """Returns the values, each cleaned by its check if it has one."""
    result = dict(values)
    for key in (key for key in values if key in checks):
        result[key] = checked_value(f"{prefix}{key}", values[key], checks[key])
    return result
