"""Turns a schedule's batches into work, on the fast path or off it."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np
import torch

from pet_loader._base.draws import draws_at
from pet_loader.engine._per_sample import per_sample_work
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._schedule import Batch
from pet_loader.engine._work import Work


def plan_batches(recipe: Recipe, device: torch.device, batches: Sequence[Batch]) -> list[Work]:
    """Returns the work of each batch. On the fast path they are planned together, as one chunk."""
    if recipe.off_fast_path is not None:
        return [per_sample_work(recipe, device, batch) for batch in batches]
    items = np.fromiter(chain.from_iterable(batch.items for batch in batches), np.int64)
    positions = np.fromiter(chain.from_iterable(batch.positions for batch in batches), np.uint64)
    sizes = [len(batch.items) for batch in batches]
    times = np.repeat([(batch.epoch, batch.step) for batch in batches], sizes, axis=0)
    work_of = recipe.plan(items, draws_at(recipe.seed, positions, times))
    bounds = accumulate(sizes, initial=0)
    return [work_of(slice(start, stop)) for start, stop in pairwise(bounds)]
