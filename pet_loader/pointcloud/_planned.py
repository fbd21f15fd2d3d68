"""Draws for many samples at once, and makes the work that reads and finishes their scans."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.kernels.points import result_name, run_kernel
from pet_loader._base.draws import Draws
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import Work
from pet_loader.openmmlab import BaseDataset, RandomChoice
from pet_loader.openmmlab._toolbox import Collate, Planner
from pet_loader.pointcloud._load import LoadPointsFromFile
from pet_loader.pointcloud._structures import Wrapping
from pet_loader.pointcloud._transform import Apply, PointTransform, plan_steps

Load = Callable[[bool], tuple[Any, Wrapping]]


class ScanPlanner(Planner):
    """Makes the draws of a chunk. Applying them waits until a pool thread has read each scan."""

    step_types = PointTransform, RandomChoice

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        super().__init__(dataset, steps, collate)
        if not any(isinstance(step, LoadPointsFromFile) for step in steps):
            raise OffFastPath("the pipeline has no LoadPointsFromFile")

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        apply = plan_steps(self._steps[:-1], draws)

        def work_of(rows: slice) -> Work:
            numbered = enumerate(items[rows].tolist(), rows.start)
            scans = _Scans([partial(self._load, apply, row, item) for row, item in numbered])
            return Work(pixels=(), targets=scans, assemble=partial(scans.assemble, self._collate))

        return work_of

    def _load(self, apply: Apply, row: int, item: int, kernels: bool) -> tuple[Any, Wrapping]:
        scan, wrapping = self._steps[-1]._parts(apply(self._dataset._pipeline_input(item), row))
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
        return {result_name(n, key): array for n, scan in scans for key, array in scan.items()}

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
