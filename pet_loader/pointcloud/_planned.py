"""Draws for many samples at once, and makes the work that reads and finishes their scans."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.kernels.points import result_name, run_kernel
from pet_loader._base.draws import draws_at
from pet_loader._pet.planned import OffFastPath
from pet_loader.engine._work import Batch, Work
from pet_loader.openmmlab._collate import Collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.pointcloud._load import LoadPointsFromFile
from pet_loader.pointcloud._pack import Wrapping

Drawn = list[tuple[np.ndarray, ...]]  # by step
Load = Callable[[bool], tuple[Any, Wrapping]]


def planning(dataset: BaseDataset, steps: list[Any], collate: Collate, seed: int) -> dict[str, Any]:
    """Returns the fields of a `Source` that plan batches, or raises `OffFastPath`."""
    if not any(isinstance(step, LoadPointsFromFile) for step in steps):
        raise OffFastPath("the pipeline has no LoadPointsFromFile")
    return {"plan": partial(_plan, dataset, steps, collate, seed)}


def _plan(
    dataset: BaseDataset, steps: list[Any], collate: Collate, seed: int, batches: Sequence[Batch]
) -> Iterator[Work]:
    draws = draws_at(seed, [place for batch in batches for place in batch.places])
    drawn = [step._draw(draws.next_slot()) for step in steps[:-1]]
    first = 0
    for batch in batches:
        rows = enumerate(batch.items, first)
        scans = _Scans([partial(_load, dataset, steps, drawn, *row) for row in rows])
        yield Work(pixels=(), targets=scans, assemble=partial(scans.assemble, collate))
        first += len(batch.items)


def _load(
    dataset: BaseDataset, steps: list[Any], drawn: Drawn, row: int, item: int, kernels: bool
) -> tuple[Any, Wrapping]:
    results = dataset._pipeline_input(item)
    for step, own in zip(steps[:-1], drawn, strict=True):
        results = step._apply(results, *(values[row] for values in own))
    scan, wrapping = steps[-1]._parts(results)
    return scan.for_kernel() if kernels else scan.evaluate(), wrapping


class _Scans:
    """The target work of a batch. Its tasks do all that NumPy has to."""

    def __init__(self, loads: Sequence[Load]):
        self._loads = loads
        self._wrappings: list[Wrapping] = []

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        return [partial(load, kernels) for load in self._loads]

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        scans = enumerate(self._unwrapped(loaded))
        return {result_name(n, key): array for n, own in scans for key, array in own.items()}

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        return run_kernel(self._unwrapped(loaded), device, launch)

    def assemble(self, collate: Collate, _: object, results: Mapping[str, torch.Tensor]) -> Any:
        return collate(
            [
                wrapping.around({key: results[result_name(number, key)] for key in wrapping.keys})
                for number, wrapping in enumerate(self._wrappings)
            ]
        )

    def _unwrapped(self, loaded: list[Any]) -> list[Any]:
        self._wrappings = [wrapping for _, wrapping in loaded]
        return [scan for scan, _ in loaded]
