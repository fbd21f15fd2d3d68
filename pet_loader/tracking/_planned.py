"""Plans batches of pairs: two pixel plans, and the boxes from which the labels are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.kernels.densebox import Grid, label_on_host, label_with_kernel
from dali_pipes.program import Program, TensorFormat
from pet_loader._base.draws import Draws
from pet_loader._base.user_code import behaves_as
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import TargetWork, Work
from pet_loader.tracking._crop import RandomCropTransformer
from pet_loader.tracking._densebox import DenseboxTarget, grid_of
from pet_loader.tracking._pipeline import RegularDatapipeline
from pet_loader.tracking._sampler import TrackPairSampler
from pet_loader.tracking._windows import Windows, draw_windows, uniform_from, warp_of

_TARGETS = "bbox_z", "bbox_x", "cls_gt", "ctr_gt", "box_gt", "is_negative_pair"


def require_plannable(pipeline: Any) -> None:
    """Raises `OffFastPath` unless planning does all that the pipeline would."""
    if not behaves_as(pipeline, RegularDatapipeline, "__getitem__"):
        raise OffFastPath(f"the pipeline {type(pipeline).__name__} is not built in")
    sampler, steps = pipeline.sampler, pipeline.pipeline
    if not behaves_as(sampler, TrackPairSampler, "__getitem__"):
        raise OffFastPath(f"the sampler {type(sampler).__name__} is not built in")
    has_usual_steps = (
        len(steps) == 2
        and behaves_as(steps[0], RandomCropTransformer, "__call__")
        and behaves_as(steps[1], DenseboxTarget, "__call__")
    )
    if not has_usual_steps:
        names = [type(step).__name__ for step in steps]
        raise OffFastPath(
            f"the steps are {names}, not just RandomCropTransformer and DenseboxTarget"
        )
    if not sampler._needs_no_pixels():
        raise OffFastPath(f"the filter {type(sampler.data_filter).__name__} is not built in")


def plan_pairs(pipeline: RegularDatapipeline, draws: Draws) -> Planned:
    """Plans one pair for each stream. It draws what the pipeline would, sample by sample."""
    sampler, steps = pipeline.sampler, pipeline.pipeline
    crop, target = (step.get_hps() for step in steps)  # type: ignore[attr-defined]
    pairs, negative = sampler._draw(draws.next_slot())
    paths = [sampler._pairs.paths(pairs[:, side]) for side in (0, 1)]
    uniform = uniform_from(draws.next_slot())
    windows = draw_windows(pairs["box"], crop, uniform, lambda row, side: f"'{paths[side][row]}'")
    plans = pixel_plans(paths, pairs["size_wh"], windows, crop)

    def work_of(rows: slice) -> Work:
        return Work(
            pixels=tuple(plan.rows(rows) for plan in plans),
            targets=Labels(windows.boxes[rows], negative[rows], grid_of(target)),
            assemble=_assemble,
        )

    return work_of


def pixel_plans(
    paths: Sequence[list[str]], sizes_wh: np.ndarray, windows: Windows, crop: Mapping[str, Any]
) -> list[Program]:
    """Returns the plans of the templates and of the search crops, from (n, 2, 2) frame sizes."""
    plans = []
    for side, size in enumerate((crop["z_size"], crop["x_size"])):
        frame_wh = np.ascontiguousarray(sizes_wh[:, side])
        plans.append(
            Program(
                paths=paths[side],
                source_wh=frame_wh,
                steps=(
                    warp_of(windows.centres_xy[:, side], windows.sides[:, side], size, frame_wh),
                ),
                output_wh=np.full_like(frame_wh, size),
                format=TensorFormat(bgr=True),
            )
        )
    return plans


@dataclass
class Labels(TargetWork):
    """The target work of a batch of pairs."""

    boxes: np.ndarray  # (n, 2, 4) float32
    negative: np.ndarray  # (n,) bool
    grid: Grid

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        return self._planned() | label_on_host(self.boxes[:, 1], self.negative, self.grid)

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        return label_with_kernel(self._planned(), self.grid, device, launch)

    def _planned(self) -> dict[str, np.ndarray]:
        return {
            "bbox_z": self.boxes[:, 0].copy(),
            "bbox_x": self.boxes[:, 1].copy(),
            "is_negative_pair": self.negative.astype(np.int64),
        }


def _assemble(images: list[torch.Tensor], targets: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return {"im_z": images[0], "im_x": images[1], **{name: targets[name] for name in _TARGETS}}
