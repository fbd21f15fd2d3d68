"""Transforms that choose or reorder points. The masks follow, and `eval_ann_info` does not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dali_pipes.kernels.point_picks import Pick
from dali_pipes.kernels.points import Labels, Points
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import Results, checked
from pet_loader.pointcloud._files import bad_file
from pet_loader.pointcloud._transform import PointTransform, masks_in, points_in, scan_path


class PointSample(PointTransform):
    """Keeps points at random, in random order.

    Args:
        num_points: Their number. A float below 1 is the least share, above which it is drawn.
        sample_range: Without replacement, points at least this far away are kept first.
        replace: Whether to draw with replacement even when there are enough points.
    """

    def __init__(
        self, num_points: int | float, sample_range: float | None = None, replace: bool = False
    ):
        self.num_points = checked(self, "num_points", num_points, _count_or_share)
        distance = checks.optional(checks.number(0))
        self.sample_range = checked(self, "sample_range", sample_range, distance)
        self.replace = checked(self, "replace", replace, checks.boolean)

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        return draws.uniform(min(self.num_points, 1), 1), _keys(draws), _keys(draws)

    def _apply(self, results: Results, *drawn: Any) -> Results:
        share, key, range_key = drawn
        total = len(points_in(self, results))
        count = int(share * total) if isinstance(self.num_points, float) else self.num_points
        if count and not total:
            raise bad_file(scan_path(results), f"has no points, and PointSample needs {count:,}.")
        replace = self.replace or count > total
        if self.sample_range is not None and not replace:
            order = Pick(total=total, count=total, key=int(range_key)).rows()
            coord = points_in(self, results, 3).coord.numpy()
            far = (np.linalg.norm(coord, axis=1) >= self.sample_range)[order]
            _keep(results, np.concatenate([order[far], order[~far]])[:count])
            total = count
        return _pick(results, Pick(total=total, count=count, key=int(key), replace=replace))


class PointShuffle(PointTransform):
    """Puts the points in random order."""

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        return (_keys(draws),)

    def _apply(self, results: Results, *drawn: Any) -> Results:
        total = len(points_in(self, results))
        return _pick(results, Pick(total=total, count=total, key=int(drawn[0])))


class PointsRangeFilter(PointTransform):
    """Keeps, in order, the points strictly inside `[x0, y0, z0, x1, y1, z1]`."""

    def __init__(self, point_cloud_range: Sequence[float]):
        limits = checked(
            self, "point_cloud_range", point_cloud_range, checks.many(checks.number(), 6)
        )
        if any(low >= high for low, high in zip(limits[:3], limits[3:], strict=True)):
            raise ConfigError(
                f"PointsRangeFilter's range {limits} is empty: it is [x0, y0, z0, x1, y1, z1]."
            )
        self.point_cloud_range = limits

    def _apply(self, results: Results, *drawn: Any) -> Results:
        coord = points_in(self, results, 3).coord.numpy()
        inside = np.ones(len(coord), bool)
        for axis, values in enumerate(coord.T):
            low, high = np.array(self.point_cloud_range[axis::3], np.float32)
            inside &= (values > low) & (values < high)
        return _keep(results, np.flatnonzero(inside))


def _pick(results: Results, pick: Pick) -> Results:
    results.update({key: mask.picked(pick) for key, mask in masks_in(results).items()})
    results["points"] = results["points"]._with(results["points"]._rows.picked(pick))
    return results


def _keep(results: Results, rows: np.ndarray) -> Results:
    """Takes rows that depend on the points. The host does it, as it must know how many remain."""
    masks, points = masks_in(results), results["points"]
    results.update({key: Labels(mask.evaluate().take(rows, axis=0)) for key, mask in masks.items()})
    results["points"] = points._with(Points(points._rows.evaluate().take(rows, axis=0)))
    return results


def _keys(draws: Draws) -> np.ndarray:
    return draws.integers(0, 2**32 - 1)


def _count_or_share(value: Any) -> int | float:
    value = checks.literal(value)
    if isinstance(value, float) and 0 <= value < 1:
        return value
    if isinstance(value, float):
        raise checks.Expected("a whole number, or a float from 0 to below 1")
    return checks.integer(0, 2**30)(value)
