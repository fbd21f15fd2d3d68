"""The base of the built-in steps, which note what to do to points and labels without doing it.

Called directly, a step finishes its work at once. In a loader the notes of all steps add up, and
NumPy or the kernel then passes over the scan once.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from dali_pipes.kernels.points import Labels, Points
from pet_loader._base.draws import Draws, current_draws
from pet_loader.errors import with_kind
from pet_loader.openmmlab import BaseTransform, RandomChoice
from pet_loader.openmmlab._toolbox import Results, flattened, needed
from pet_loader.pointcloud._files import bad_file
from pet_loader.pointcloud._points import LiDARPoints

# What a step does to the sample in one row of a chunk, with draws that are already made.
Apply = Callable[[Results, int], Results]

SEMANTIC, INSTANCE = MASKS = "pts_semantic_mask", "pts_instance_mask"


class PointTransform(BaseTransform):
    """A step whose draws are made for many samples at once, and applied to each by itself."""

    def transform(self, results: Results) -> Any:
        results = self._plan(current_draws().next_slot())(results, 0)
        if isinstance(points := results.get("points"), LiDARPoints):
            results["points"] = points._with(Points(points._rows.evaluate()))
        finish_masks(results)
        finish_masks(results.get("eval_ann_info") or {})
        return results

    def _plan(self, draws: Draws) -> Apply:
        drawn = self._draw(draws)
        return lambda results, row: self._apply(results, *(values[row] for values in drawn))

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        """Returns arrays with one entry per sample."""
        return ()

    @abstractmethod
    def _apply(self, results: Results, *drawn: Any) -> Results:
        """Takes one sample's entries of the draws. It may leave `Labels` in place of masks."""


def plan_steps(steps: list[Any], draws: Draws) -> Apply:
    """Makes the draws that built-in steps would make if they were called in turn on each row."""
    planned = [
        _plan_choice(step, slot) if isinstance(step, RandomChoice) else step._plan(slot)
        for step, slot in ((step, draws.next_slot()) for step in steps)
    ]

    def apply(results: Results, row: int) -> Results:
        for step in planned:
            results = step(results, row)
        return results

    return apply


def _plan_choice(choice: RandomChoice, draws: Draws) -> Apply:
    chosen = choice._choose(draws)
    branches = [plan_steps(flattened(steps), copy.copy(draws)) for steps in choice.transforms]
    return lambda results, row: branches[chosen[row]](results, row)


def finish_masks(results: Results) -> None:
    """Makes arrays of the masks that are still `Labels`."""
    for key in MASKS:
        if isinstance(results.get(key), Labels):
            results[key] = results[key].evaluate()


def points_in(step: object, results: Results, columns: int = 0) -> LiDARPoints:
    """Returns the points, which must have at least so many columns."""
    points = needed(step, results, "points")
    if not isinstance(points, LiDARPoints) and hasattr(points, "attribute_dims"):  # the toolbox's
        points = results["points"] = LiDARPoints(points.tensor, None, points.attribute_dims)
    if not isinstance(points, LiDARPoints):
        message = (
            f"{type(step).__name__} needs 'points' to be LiDARPoints, got {type(points).__name__}."
        )
        raise with_kind(TypeError(message), "config")
    if points.points_dim < columns:
        message = f"{type(step).__name__} needs {columns} columns, got {points!r}."
        raise with_kind(ValueError(message), "config")
    return points


def as_labels(mask: Any) -> Labels:
    """Returns a mask in the form that takes further steps."""
    return mask if isinstance(mask, Labels) else Labels(np.asarray(mask))


def masks_in(results: Results) -> dict[str, Labels]:
    """Returns the masks, once sure that each is as long as the points, if those are loaded."""
    masks = {key: as_labels(results[key]) for key in MASKS if results.get(key) is not None}
    for key, mask in masks.items():
        if "points" in results and len(mask) != len(results["points"]):
            raise bad_file(
                mask_path(results, key),
                f"has {len(mask):,} labels, but its scan '{scan_path(results)}' has "
                f"{len(results['points']):,} points.",
                "Label file",
            )
    return masks


def mask_path(results: Results, key: str) -> str:
    """Returns the file from which a mask came, for an error."""
    return str(results.get(f"{key}_path") or results.get("pts_panoptic_mask_path") or key)


def scan_path(results: Results) -> str:
    """Returns the file from which the points came, for an error."""
    return str(results.get("lidar_points", {}).get("lidar_path", "points"))
