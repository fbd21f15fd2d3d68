"""The base of the steps, which take upstream's arguments and plan many samples on a scene."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import MISSING, dataclass, field, fields
from itertools import repeat
from typing import Any, dataclass_transform

import numpy as np

from dali_pipes.program import TensorFormat
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.recording import Recording
from pet_loader._plan.scene import Scene
from pet_loader.engine._recipe import Planned
from pet_loader.errors import ConfigError
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import Collate, NotBuiltIn, Results, checked, names


def arg(check: checks.Check, *, default: Any = MISSING) -> Any:
    """Declares an argument of a step, which `check` cleans."""
    return field(default_factory=_factory(default), metadata={"check": check})


def only(*, default: Any, also: Collection[Any] = ()) -> Any:
    """Declares an argument whose other values are left to the toolbox."""
    return field(default_factory=_factory(default), metadata={"only": [default, *also]})


def _factory(default: Any) -> Any:
    return MISSING if default is MISSING else lambda: default


def span(least: float = -np.inf) -> checks.Check:
    """Returns the check of a low and a high number."""
    return checks.many(checks.number(least), 2)


def bgr_fill(value: object) -> tuple[int, ...]:
    """Checks one level, or blue, green and red. It returns red, green and blue."""
    try:
        return fill_levels("", value)[::-1]
    except ConfigError:
        raise checks.Expected("one whole level from 0 to 255, or three") from None


@dataclass_transform(kw_only_default=True, field_specifiers=(arg, only))
class Arguments:
    """Makes its subclasses dataclasses, whose fields are checked."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for each in fields(self):  # type: ignore[arg-type]
            value = getattr(self, each.name)
            if "check" in each.metadata:
                setattr(self, each.name, checked(self, each.name, value, each.metadata["check"]))
            elif value not in each.metadata["only"]:
                raise self._not_built_in(each.name)

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _not_built_in(self, key: str) -> NotBuiltIn:
        setting = f"{type(self).__name__}'s {key}={getattr(self, key)!r:.80}"
        return NotBuiltIn(f"{setting} is not built in.", record=key)


class Run:
    """What the steps know of a recording's rows, beside their pixels and targets.

    Attributes:
        metainfo: Each row's values of the `wanted` keys.
        discarded: The rows for which another sample is to be drawn.
        loading: The steps of the dataset inside a `MultiImageMixDataset`, if there is one.
        earlier: The steps that have been planned so far.
        dtype: Of the packed image.
        has_unmoved_targets: Whether they were loaded after the picture had been moved.
    """

    def __init__(self, recording: Recording, loading: Sequence["Step"] | None = None):
        self.recording, self.loading = recording, loading
        self.wanted: Collection[str] = ()
        self.metainfo: list[Results] = []
        self.discarded = np.zeros(len(recording), bool)
        self.earlier: tuple[Step, ...] = ()
        self.dtype = "uint8"
        self.has_unmoved_targets = False

    @property
    def format(self) -> TensorFormat:
        """The packed images' BGR levels."""
        return TensorFormat(dtype=self.dtype)

    def plan(self, steps: Sequence["Step"], scene: Scene, draws: Draws) -> None:
        """Plans steps in order, each with a slot of the draws."""
        earlier, shared = self.earlier, scene._shared
        outer = shared.transform
        for step in steps:
            shared.transform = type(step).__name__
            step.plan(scene, draws.next_slot(), self)
            self.earlier += (step,)
        self.earlier, shared.transform = earlier, outer

    def note(self, scene: Scene, **values: Any) -> None:
        """Sets metainfo: one value for all rows, or an array, whose rows become tuples."""
        for key in values.keys() & self.wanted:
            given, rows = values[key], scene._rows.tolist()
            per_row: Any = repeat(given)
            if isinstance(given, np.ndarray):
                per_row = map(tuple, given.tolist()) if given.ndim > 1 else given.tolist()
            for row, value in zip(rows, per_row, strict=False):
                self.metainfo[row][key] = value


class Step(Arguments, BaseTransform):
    """A step that is only planned. `dataset[i]` plans one sample, and executes it."""

    @abstractmethod
    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        """Does what `Transform.plan` does."""

    def transform(self, results: Results) -> Any:
        raise ConfigError(
            f"This {type(self).__name__} is pet_loader's, and runs only among built-in steps in a "
            "dataset's pipeline. Name your own steps in the config, and the toolbox will run all."
        )


class Pack(Step):
    """The last step, which turns the plan into work."""

    meta_keys: list[str] = arg(names)

    def needed_keys(self) -> Collection[str]:
        """Returns what the steps read of an entry, whether or not it is among the `meta_keys`."""
        return ()

    @abstractmethod
    def planned(self, run: Run, steps: Sequence[Step], collate: Collate) -> Planned:
        """Returns what gives each batch's work."""
