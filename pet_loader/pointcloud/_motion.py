"""Transforms that move the points. They record what they did, for a model to undo it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dali_pipes.kernels.points import HEIGHT_COLUMN
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader.errors import with_kind
from pet_loader.openmmlab._toolbox import Results, checked, ratio
from pet_loader.pointcloud._points import turn_about
from pet_loader.pointcloud._transform import PointTransform, points_in


class RandomFlip3D(PointTransform):
    """Negates y ("horizontal") and x ("vertical"), each with its own probability.

    A `pcd_horizontal_flip` or `pcd_vertical_flip` that the sample already has is obeyed. Without
    `flip_box3d` the flips are only recorded. `sync_2d` has no effect.
    """

    def __init__(
        self,
        sync_2d: bool = True,
        flip_ratio_bev_horizontal: float = 0.0,
        flip_ratio_bev_vertical: float = 0.0,
        flip_box3d: bool = True,
    ):
        self.flip_ratio_bev_horizontal = checked(
            self, "flip_ratio_bev_horizontal", flip_ratio_bev_horizontal, ratio
        )
        self.flip_ratio_bev_vertical = checked(
            self, "flip_ratio_bev_vertical", flip_ratio_bev_vertical, ratio
        )
        self.flip_box3d = checked(self, "flip_box3d", flip_box3d, checks.boolean)

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        ratios = self.flip_ratio_bev_horizontal, self.flip_ratio_bev_vertical
        return tuple(draws.uniform() < probability for probability in ratios)

    def _apply(self, results: Results, *drawn: Any) -> Results:
        horizontal = results.setdefault("pcd_horizontal_flip", bool(drawn[0]))
        vertical = results.setdefault("pcd_vertical_flip", bool(drawn[1]))
        if self.flip_box3d:
            signs = np.diag([-1.0 if vertical else 1.0, -1.0 if horizontal else 1.0, 1.0, 1.0])
            if horizontal or vertical:
                _move(self, results, signs)
        flips = {"HF": horizontal, "VF": vertical}
        return _record(results, [name for name, is_flipped in flips.items() if is_flipped])


class GlobalRotScaleTrans(PointTransform):
    """Turns the points anticlockwise about z, then scales and shifts them.

    Args:
        rot_range: The least and largest angle in radians, or r for -r to r.
        scale_ratio_range: The least and largest factor. A sample's `pcd_scale_factor` is obeyed.
        translation_std: The standard deviation of the shift, for all axes or each.
        shift_height: Whether to scale the height column too.
    """

    def __init__(
        self,
        rot_range: float | Sequence[float] = (-0.78539816, 0.78539816),
        scale_ratio_range: Sequence[float] = (0.95, 1.05),
        translation_std: float | Sequence[float] = (0, 0, 0),
        shift_height: bool = False,
    ):
        self.rot_range = checked(self, "rot_range", rot_range, _angles)
        factors = checks.many(checks.positive, 2)
        self.scale_ratio_range = checked(self, "scale_ratio_range", scale_ratio_range, factors)
        self.translation_std = checked(self, "translation_std", translation_std, _deviations)
        self.shift_height = checked(self, "shift_height", shift_height, checks.boolean)

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        angles, scales = draws.uniform(*self.rot_range), draws.uniform(*self.scale_ratio_range)
        return angles, scales, draws.branch(3).normal() * self.translation_std

    def _apply(self, results: Results, *drawn: Any) -> Results:
        angle, shift = float(drawn[0]), drawn[2].copy()
        scale = results.setdefault("pcd_scale_factor", float(drawn[1]))
        rotation, motion = turn_about(2, angle), np.eye(4)
        motion[:3, :3], motion[:3, 3] = scale * rotation.T, shift
        attributes = points_in(self, results).attribute_dims or {}
        if self.shift_height and attributes.get("height") != HEIGHT_COLUMN:
            message = "GlobalRotScaleTrans's shift_height needs LoadPointsFromFile's too."
            raise with_kind(ValueError(message), "config")
        _move(self, results, motion, scale if self.shift_height else 1.0)
        results["pcd_rotation"] = torch.from_numpy(rotation.astype(np.float32))
        results["pcd_rotation_angle"], results["pcd_trans"] = angle, shift
        return _record(results, ["R", "S", "T"])


def _move(step: object, results: Results, motion: np.ndarray, height_scale: float = 1.0) -> None:
    if results.get("gt_bboxes_3d") is not None:
        message = (
            f"{type(step).__name__} moves only points, so gt_bboxes_3d would no longer fit them."
        )
        raise with_kind(NotImplementedError(message), "config")
    points = points_in(step, results, 3)
    results["points"] = points._with(points._rows.moved(motion, height_scale))


def _record(results: Results, flow: list[str]) -> Results:
    results["transformation_3d_flow"] = [*results.get("transformation_3d_flow", ()), *flow]
    return results


def _angles(value: Any) -> list[float]:
    angles = checks.many(checks.number())(value)
    return [-angles[0], angles[0]] if len(angles) == 1 else checks.many(checks.number(), 2)(angles)


def _deviations(value: Any) -> list[float]:
    deviations = checks.many(checks.number(0))(value)
    return checks.many(checks.number(0), 3)(deviations * 3 if len(deviations) == 1 else deviations)
