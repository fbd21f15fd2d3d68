"""The target work of annotated images: coordinates, dense maps, and erased rectangles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.kernels.erase import erase_on_host, erase_with_kernel
from dali_pipes.kernels.targets import run_kernels
from dali_pipes.layers import Layer
from dali_pipes.target_plan import TargetPlan
from pet_loader._cpu.layers import draw_layer
from pet_loader._cpu.targets import run_numpy

Load = Callable[[], list[Layer]]


@dataclass
class AnnotationWork:
    """Executes a target plan.

    Attributes:
        plan: The annotations and their steps.
        loads: Read label files, and return the layers of the dense targets.
        erased: The rectangles to erase from the images; see `dali_pipes.kernels.erase`.
    """

    plan: TargetPlan
    loads: Sequence[Load] = ()
    erased: np.ndarray | None = None
    _stacks: dict[str, np.ndarray] = field(default_factory=dict)

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        if kernels:
            return self.loads
        self._stacks = {name: np.empty(*layout) for name, layout in self.plan.dense.items()}
        return [partial(_draw, load, self._stacks) for load in self.loads]

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        if self.erased is not None:
            erase_on_host(images[0].numpy(), self.erased)
        plan, stacks, self._stacks = self.plan, self._stacks, {}
        return run_numpy(replace(plan, copied=plan.copied | stacks, dense={}) if stacks else plan)

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        plan = self.plan
        if loaded:
            plan = replace(plan, layers=[layer for some in loaded for layer in some])
        if self.erased is None:
            return run_kernels(plan, device, launch)
        plan = replace(plan, copied={**plan.copied, "erased": self.erased})
        targets = run_kernels(plan, device, launch)
        erase_with_kernel(images[0], targets.pointer("erased"), launch)
        return targets


def _draw(load: Load, stacks: Mapping[str, np.ndarray]) -> None:
    for layer in load():
        draw_layer(layer.source, stacks[layer.output][layer.plane])
