"""Transforms that choose, for each sample, which other transforms it gets."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pet_loader._base.checks import checked, integer, many, number, optional
from pet_loader._base.draws import Draws, current_draws, drawing_from
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, setting, share
from pet_loader.transforms._base import Compose, Transform, flatten, is_plannable, refuse_classes

Step = Callable[..., Any]


class _Container(Transform):
    """Takes one slot of the draws, from which the steps in it take theirs."""

    check_target = False  # a step of the user's is checked by itself

    def __init__(self, transforms: Iterable[Step]):
        name = type(self).__name__
        self.transforms: list[Step] = [transforms] if callable(transforms) else list(transforms)
        if not self.transforms or not all(map(callable, self.transforms)):
            raise ConfigError(f"{name} takes a list of transforms, got {transforms!r:.80}.")
        refuse_classes(self.transforms)

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Plans each sample's steps."""
        for chosen, steps in self._choose(draws):
            steps.plan(scene.where(chosen), draws.next_slot().where(chosen))

    @abstractmethod
    def _choose(self, draws: Draws) -> list[tuple[np.ndarray, Compose]]:
        """Returns each alternative's rows and steps."""

    def _inner_steps(self) -> list[Step]:
        return [step for transform in self.transforms for step in flatten(transform)]

    def _apply_now(self, image: Any, target: Any) -> tuple[Any, Any]:
        if all(map(is_plannable, self._inner_steps())):
            return super()._apply_now(image, target)
        draws = current_draws().next_slot()
        for chosen, steps in self._choose(draws):
            with drawing_from(draws.next_slot()):
                if chosen[0]:
                    image, target = steps(image, target)
        return image, target


class RandomApply(_Container):
    """Gives a sample all of `transforms`, in order, with probability `p`."""

    p = Setting(share)

    def __init__(self, transforms: Iterable[Step], p: float = 0.5):
        super().__init__(transforms)
        self.p = p

    def _choose(self, draws: Draws) -> list[tuple[np.ndarray, Compose]]:
        return [(draws.uniform() < self.p, Compose(self.transforms))]


class RandomChoice(_Container):
    """Gives a sample one of `transforms`. `p` has their weights; by default all are as likely."""

    def __init__(self, transforms: Iterable[Step], p: Sequence[float] | None = None):
        super().__init__(transforms)
        self.p = None if p is None else checked("p", p, many(number(0), len(self.transforms)))
        if self.p is not None and not any(self.p):
            raise ConfigError(f"p takes weights of which one at least is above 0, got {p!r}.")

    def _choose(self, draws: Draws) -> list[tuple[np.ndarray, Compose]]:
        ends = np.cumsum(np.ones(len(self.transforms)) if self.p is None else self.p)
        picked = np.searchsorted(ends, draws.uniform(0, ends[-1]), side="right")
        return [(picked == i, Compose([step])) for i, step in enumerate(self.transforms)]


class Stage(_Container):
    """Gives `transforms` to the samples of the epochs from `start` up to but excluding `stop`.

    Epochs count from 0. A sample's epoch follows from its place in the run, so the switch is exact
    whatever has been prefetched, and after a resume.
    """

    start = setting(integer(0))
    stop = setting(optional(integer(0)))

    def __init__(self, transforms: Iterable[Step], start: int = 0, stop: int | None = None):
        super().__init__(transforms)
        self.start, self.stop = start, stop
        if stop is not None and stop < start:
            raise ConfigError(f"A Stage cannot stop at {stop}, before its start at {start}.")

    def _choose(self, draws: Draws) -> list[tuple[np.ndarray, Compose]]:
        stop = np.inf if self.stop is None else self.stop
        return [((self.start <= draws.epoch) & (draws.epoch < stop), Compose(self.transforms))]
