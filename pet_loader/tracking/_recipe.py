"""A pipeline of pairs as a recipe for the engine."""

from typing import Any

import numpy as np
from torch.utils.data import default_collate

from pet_loader._base.draws import Draws, drawing_from, draws_at
from pet_loader._io import cache
from pet_loader.engine._recipe import Planned, Recipe
from pet_loader.errors import ImageError
from pet_loader.tracking._build import AdaptorDataset
from pet_loader.tracking._fingerprint import fingerprint
from pet_loader.tracking._planned import plan_pairs, require_plannable
from pet_loader.tracking._sampler import TrackPairSampler
from pet_loader.tracking._schedule import Steps


class PairRecipe(Recipe):
    """Gives batches that are dicts of tensors: templates, search crops and their labels."""

    def __init__(self, dataset: AdaptorDataset, schedule: Steps, pipeline: Any):
        super().__init__(dataset, schedule, dataset.seed)
        self._pipeline = pipeline
        self._minibatch: int = dataset.cfg.minibatch
        sampler = getattr(pipeline, "sampler", None)
        self._tables = sampler._pairs.tables if isinstance(sampler, TrackPairSampler) else []
        self.restore_hints = [hint for table in self._tables for hint in table.restore_hints]

    def prepare(self) -> None:
        require_plannable(self._pipeline)

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        return plan_pairs(self._pipeline, draws)

    def load(self, item: int) -> Any:
        return self._pipeline[item]

    def collate(self, samples: list[Any]) -> Any:
        return default_collate(samples)

    def fingerprint(self) -> dict[str, Any]:
        return fingerprint(self._pipeline, self._tables, self.seed, self._minibatch)

    def forget_sizes(self, error: ImageError) -> bool:
        """Drops a cached index if indexing the frame's sequence again would give other sizes."""
        if error.path is not None and error.kind == "image-size":
            for table in self._tables:
                if table.cache_key and table.is_stale_at(error.path):
                    cache.remove(table.cache_key)
            error.add_note(
                "The frames of a sequence are taken to be of one size if its first, middle and "
                "last are. If those have changed, the next start reads them again."
            )
        return False

    def try_first_pair(self) -> None:
        """Makes bad paths, and a filter that accepts nothing, fail now and on every rank."""
        try:
            if self.off_fast_path is None:
                self.plan(np.array([0]), draws_at(self.seed, [0]))  # its errors name the frames
            with drawing_from(draws_at(self.seed, [0])):
                self.load(0)
        except ImageError as error:
            self.forget_sizes(error)
            raise
