"""A dataset and its pipeline as a recipe for the engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader.engine._recipe import OffFastPath, Planned, Recipe
from pet_loader.errors import ImageError
from pet_loader.openmmlab._collate import Collate, default_collate, pseudo_collate
from pet_loader.openmmlab._element import in_toolbox_classes
from pet_loader.openmmlab._fingerprint import fingerprint
from pet_loader.openmmlab._loader import Epochs
from pet_loader.openmmlab._planner import Planner, choose_planner, name_of


class PipelineRecipe(Recipe):
    """Gives what `collate` makes of the dataset's samples, in the classes of `scope`'s toolbox."""

    schedule: Epochs
    _planner: Planner
    _planned_items: np.ndarray | None

    def __init__(
        self, dataset: Any, schedule: Epochs, seed: int, collate: Collate, scope: str | None
    ):
        super().__init__(dataset, schedule, seed)
        self.restore_hints = getattr(dataset, "_restore_hints", ())
        self.moves_users_objects = scope is not None  # the toolbox's samples are not ours
        self._collate, self._scope = collate, scope

    def prepare(self) -> None:
        # Not `self.collate`: a cycle would keep a dropped loader's dataset in memory.
        collate = partial(_collated, self._collate, self._scope)
        self._planner, self._planned_items = choose_planner(self.dataset, collate)
        if self._collate not in (pseudo_collate, default_collate):
            raise OffFastPath(f"the collate_fn {name_of(self._collate)} is not built in")

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        if self._planned_items is not None:
            items = self._planned_items[items % len(self._planned_items)]
        return self._planner.plan(items, draws)

    def load(self, item: int) -> Any:
        return self.dataset[item]

    def collate(self, samples: list[Any]) -> Any:
        return _collated(self._collate, self._scope, samples)

    def fingerprint(self) -> dict[str, Any]:
        schedule = self.schedule
        return fingerprint(self.dataset, schedule.batch_sampler, self.seed, schedule.world_size)

    def forget_sizes(self, error: ImageError) -> bool:
        return self.off_fast_path is None and self._planner.forget_sizes(error)


def _collated(collate: Collate, scope: str | None, samples: Sequence[Any]) -> Any:
    return collate(in_toolbox_classes(samples, scope))
