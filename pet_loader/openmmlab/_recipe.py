"""A dataset and its pipeline as a recipe for the engine."""

from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader.engine._recipe import Planned, Recipe
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate
from pet_loader.openmmlab._fingerprint import fingerprint
from pet_loader.openmmlab._loader import Epochs
from pet_loader.openmmlab._planner import Planner, choose_planner


class PipelineRecipe(Recipe):
    """Gives what `collate` makes of the dataset's samples."""

    moves_users_objects = False
    schedule: Epochs
    _planner: Planner

    def __init__(self, dataset: Any, schedule: Epochs, seed: int, collate: Collate):
        super().__init__(dataset, schedule, seed)
        self.restore_hints = getattr(dataset, "_restore_hints", ())
        self._collate = collate

    def prepare(self) -> None:
        self._planner = choose_planner(self.dataset, self._collate)

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        return self._planner.plan(items, draws)

    def load(self, item: int) -> Any:
        return self.dataset[item]

    def collate(self, samples: list[Any]) -> Any:
        return self._collate(samples)

    def fingerprint(self) -> dict[str, Any]:
        schedule = self.schedule
        return fingerprint(self.dataset, schedule.batch_sampler, self.seed, schedule.world_size)

    def forget_sizes(self, error: ImageError) -> bool:
        return self.off_fast_path is None and self._planner.forget_sizes(error)
