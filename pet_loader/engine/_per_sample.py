"""The slow path, for users' own code: whole samples made on threads."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from pet_loader._base.devices import pinned, to_device
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._base.monitor import waiting_for
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._schedule import Batch
from pet_loader.engine._work import TargetWork, Work


def per_sample_work(recipe: Recipe, device: torch.device, batch: Batch) -> Work:
    """Returns the work that loads, collates and moves a batch that is off the fast path."""
    samples = _Samples(recipe, device, batch)
    return Work(pixels=(), targets=samples, assemble=samples.deliver)


class _Samples(TargetWork):
    def __init__(self, recipe: Recipe, device: torch.device, batch: Batch):
        self._recipe, self._device, self._batch = recipe, device, batch
        self._collated: Any = None

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        pairs = zip(self._batch.items, self._batch.positions, strict=True)
        return [partial(self._load, item, position) for item, position in pairs]

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        collated = self._recipe.collate(loaded)
        self._collated = collated if self._device.type == "cpu" else pinned(collated)
        return {}

    def deliver(self, *_: object) -> Any:
        """Returns the batch on the device, and keeps no reference to it."""
        collated, self._collated = self._collated, None
        if self._device.type == "cpu":
            return collated
        users_too = self._recipe.moves_users_objects
        return to_device(collated, self._device, users_too=users_too, non_blocking=True)

    def _load(self, item: int, position: int) -> Any:
        # Built-in transforms then draw just what they would on the fast path.
        draws = draws_at(self._recipe.seed, [position], [(self._batch.epoch, self._batch.step)])
        try:
            with waiting_for(f"dataset[{item}]"), drawing_from(draws):
                return self._recipe.load(item)
        except StopIteration as error:  # it would be taken for the end of the data
            raise RuntimeError(f"Loading dataset[{item}] raised StopIteration.") from error
        except Exception as error:
            error.add_note(f"While loading dataset[{item}].")
            raise
