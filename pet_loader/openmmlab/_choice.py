"""The transform that runs one of several pipelines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader._base import checks
from pet_loader._base.draws import Draws, current_draws, drawing_from
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._arguments import checked, ratio
from pet_loader.openmmlab._transform import BaseTransform, Compose, Results


class RandomChoice(BaseTransform):
    """Runs one of `transforms`, each a step or a list of steps. By default all are as likely."""

    def __init__(self, transforms: Sequence[Any], prob: Sequence[float] | None = None):
        if not isinstance(transforms, list | tuple) or not transforms:
            message = f"RandomChoice's transforms is a list of one or more, got {transforms!r:.80}."
            raise ConfigError(message, record="transforms")
        self.transforms = [
            Compose([steps] if isinstance(steps, Mapping) or callable(steps) else steps)
            for steps in transforms
        ]
        self.prob = checked(
            self, "prob", prob, checks.optional(checks.many(ratio, len(transforms)))
        )
        if self.prob is not None and not np.isclose(sum(self.prob), 1):
            raise ConfigError(f"RandomChoice's prob must add up to 1, got {prob}.", record="prob")

    def __iter__(self) -> Iterator[Compose]:
        return iter(self.transforms)

    def transform(self, results: Results) -> Any:
        draws = current_draws().next_slot()
        chosen = self.transforms[self._choose(draws)[0]]
        with drawing_from(draws):
            return chosen(results)

    def _choose(self, draws: Draws) -> np.ndarray:
        """Returns the number of each row's pipeline."""
        ends = np.cumsum(self.prob or [1] * len(self.transforms))
        return np.searchsorted(ends, draws.uniform(0, ends[-1]), side="right")

    def _inner(self) -> list[Compose]:
        return self.transforms
