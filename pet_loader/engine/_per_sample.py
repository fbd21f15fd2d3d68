"""The slow path, for users' own code: whole samples made on threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._base.monitor import waiting_for
from pet_loader.engine._work import Batch, Plan, Work


def per_sample(
    load: Callable[[int], Any],
    collate: Callable[[list[Any]], Any],
    deliver: Callable[[Any], Any],
    *,
    seed: int,
) -> Plan:
    """Returns the plan of a source that is off the fast path.

    Args:
        load: Makes the sample of a dataset index, on a thread. Built-in transforms draw there just
            what they would on the fast path.
        collate: Joins a batch's samples, in the producer's thread.
        deliver: Moves the joined batch to the device, in the consumer's thread.
        seed: Of the draws.
    """

    def plan(batches: Sequence[Batch]) -> Iterator[Work]:
        for batch in batches:
            pairs = zip(batch.items, batch.places, strict=True)
            samples = _Samples([partial(_load, load, seed, *pair) for pair in pairs], collate)
            yield Work(pixels=(), targets=samples, assemble=partial(_assemble, samples, deliver))

    return plan


class _Samples:
    def __init__(self, loads: list[partial[Any]], collate: Callable[[list[Any]], Any]):
        self._loads, self._collate = loads, collate
        self.joined: list[Any] = []

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        return self._loads

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        self.joined.append(self._collate(loaded))
        return {}

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        return Arena(self.on_host(loaded, images), device)


def _assemble(samples: _Samples, deliver: Callable[[Any], Any], *_: object) -> Any:
    return deliver(samples.joined.pop())


def _load(load: Callable[[int], Any], seed: int, idx: int, place: int) -> Any:
    try:
        with waiting_for(f"dataset[{idx}]"), drawing_from(draws_at(seed, [place])):
            return load(idx)
    except StopIteration as error:  # it would pass for the end of the data
        raise RuntimeError(f"Loading dataset[{idx}] raised StopIteration.") from error
    except Exception as error:
        error.add_note(f"While loading dataset[{idx}].")
        raise
