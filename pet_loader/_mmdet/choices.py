"""The steps that run others on some of the samples."""

from collections.abc import Mapping
from typing import Any

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg
from pet_loader._plan.scene import Scene
from pet_loader.openmmlab import Compose
from pet_loader.openmmlab import RandomChoice as Chooser
from pet_loader.openmmlab._toolbox import flattened, ratio


def _pipeline(steps: Any) -> Compose:
    return Compose([steps] if isinstance(steps, Mapping) else steps)


class RandomChoice(Step):
    """Runs one of several pipelines."""

    transforms: list[Compose] = arg(checks.many(_pipeline))
    prob: list[float] | None = arg(checks.optional(checks.many(ratio)), default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._chooser = Chooser(self.transforms, self.prob)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        numbers = self._chooser._choose(draws)
        for number, pipeline in enumerate(self.transforms):
            steps: list[Any] = flattened(pipeline)
            run.plan(steps, scene.where(numbers == number), draws.where(numbers == number))

    def _inner(self) -> list[Compose]:
        return self.transforms


class RandomApply(Step):
    """Runs a pipeline with probability `prob`."""

    transforms: Compose = arg(_pipeline)
    prob: float = arg(ratio, default=0.5)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        chosen = draws.uniform() < self.prob
        steps: list[Any] = flattened(self.transforms)
        run.plan(steps, scene.where(chosen), draws.where(chosen))

    def _inner(self) -> list[Compose]:
        return [self.transforms]
