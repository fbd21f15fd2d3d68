"""Transforms that mix a scan with another of its dataset.

How many points result depends on their coordinates, so the host chooses them. Later steps still
run in the kernel.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dali_pipes.kernels.points import Points
from pet_loader._base import checks
from pet_loader._base.draws import Draws, current_draws, drawing_from
from pet_loader.errors import ConfigError
from pet_loader.openmmlab import Compose
from pet_loader.openmmlab._toolbox import Results, checked, flattened, needed, ratio
from pet_loader.pointcloud._points import turn_about
from pet_loader.pointcloud._transform import (
    SEMANTIC,
    Apply,
    PointTransform,
    masks_in,
    plan_steps,
    points_in,
)

_INSIDE = 1e-5  # radians, by which a pitch beyond the range is moved into it


class _Cloud(NamedTuple):
    points: np.ndarray
    masks: dict[str, np.ndarray]

    def rows(self, rows: np.ndarray) -> "_Cloud":
        masks = {key: mask.take(rows) for key, mask in self.masks.items()}
        return _Cloud(self.points.take(rows, axis=0), masks)


class _Mix(PointTransform):
    def __init__(self, pre_transform: Sequence[Any] | None, prob: float):
        self.pre_transform = Compose(pre_transform)
        self.prob = checked(self, "prob", prob, ratio)

    def transform(self, results: Results) -> Results:
        draws = current_draws().next_slot()
        drawn = [values[0] for values in self._draw(draws)]
        with drawing_from(draws):  # `pre_transform` may have steps that cannot be planned
            return self._apply(results, self.pre_transform, *drawn)

    def _plan(self, draws: Draws) -> Apply:
        drawn = self._draw(draws)
        load = plan_steps(flattened(self.pre_transform), draws)
        return lambda results, row: self._apply(
            results, lambda entry: load(entry, row), *(values[row] for values in drawn)
        )

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        return draws.uniform() < self.prob, draws.uniform()

    def _apply(self, results: Results, *drawn: Any) -> Results:
        load, is_chosen, place, *numbers = drawn
        if not is_chosen:
            return results
        first, second = self._cloud(results), self._cloud(self._other(results, load, place))
        if (
            first.masks.keys() != second.masks.keys()
            or first.points.shape[1] != second.points.shape[1]
        ):
            raise ConfigError(
                f"{type(self).__name__}'s pre_transform must load what the sample has: "
                f"{_contents(first)}. It gave {_contents(second)}.",
                record="pre_transform",
            )
        parts = self._parts(first, second, *numbers)
        results |= {key: np.concatenate([part.masks[key] for part in parts]) for key in first.masks}
        points = np.concatenate([part.points for part in parts])
        results["points"] = results["points"]._with(Points(points))
        return results

    @abstractmethod
    def _parts(self, first: _Cloud, second: _Cloud, *drawn: Any) -> list[_Cloud]:
        """Returns the pieces of the mixed cloud, in order."""

    def _other(self, results: Results, load: Callable[[Results], Any], place: float) -> Results:
        dataset = needed(self, results, "dataset")
        other = load(dataset.get_data_info(int(place * len(dataset))) | {"dataset": dataset})
        if other is None or "points" not in other:
            message = f"{type(self).__name__}'s pre_transform must load the other scan's points."
            raise ConfigError(message, record="pre_transform")
        return other

    def _cloud(self, results: Results) -> _Cloud:
        points = points_in(self, results, 3)._rows.evaluate()
        return _Cloud(points, {key: mask.evaluate() for key, mask in masks_in(results).items()})

    def _inner(self) -> list[Compose]:
        return [self.pre_transform]


class LaserMix(_Mix):
    """Cuts two scans into bands of pitch, and takes them from each in turn, from the top.

    Args:
        num_areas: The numbers of bands, of which one is drawn.
        pitch_angles: The lowest and highest pitch, in degrees. The outer bands take what is beyond.
        pre_transform: The steps that load the other scan and its labels.
        prob: The chance of mixing.
    """

    def __init__(
        self,
        num_areas: Sequence[int],
        pitch_angles: Sequence[float],
        pre_transform: Sequence[Any] | None = None,
        prob: float = 1.0,
    ):
        super().__init__(pre_transform, prob)
        self.num_areas = checked(self, "num_areas", num_areas, checks.many(checks.integer(1)))
        angles = checks.many(checks.number(), 2)
        self.pitch_angles = checked(self, "pitch_angles", pitch_angles, angles)
        if self.pitch_angles[0] >= self.pitch_angles[1]:
            message = f"LaserMix's pitch_angles are the lowest and the highest, got {pitch_angles}."
            raise ConfigError(message, record="pitch_angles")

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        return *super()._draw(draws), draws.choice(self.num_areas)

    def _parts(self, first: _Cloud, second: _Cloud, *drawn: Any) -> list[_Cloud]:
        (bands,) = drawn
        lowest, highest = map(math.radians, self.pitch_angles)
        edges = np.linspace(highest, lowest, bands + 1).astype(np.float32)
        clouds = first, second
        pitches = [_pitch(cloud).clip(lowest + _INSIDE, highest - _INSIDE) for cloud in clouds]
        parts = []
        for band in range(bands):
            cloud, pitch = clouds[band % 2], pitches[band % 2]
            parts.append(
                cloud.rows(np.flatnonzero((pitch <= edges[band]) & (pitch > edges[band + 1])))
            )
        return parts


class PolarMix(_Mix):
    """Swaps half a turn of a scan for another's, and adds three copies of that one's objects.

    Args:
        instance_classes: The labels of the objects. Two of the copies are turned about z.
        swap_ratio: The chance of the swap.
        rotate_paste_ratio: The chance of the copies.
        pre_transform: The steps that load the other scan and its labels.
        prob: The chance of trying either.
    """

    def __init__(
        self,
        instance_classes: Sequence[int],
        swap_ratio: float = 0.5,
        rotate_paste_ratio: float = 1.0,
        pre_transform: Sequence[Any] | None = None,
        prob: float = 1.0,
    ):
        super().__init__(pre_transform, prob)
        labels = checks.many(checks.integer())
        self.instance_classes = checked(self, "instance_classes", instance_classes, labels)
        self.swap_ratio = checked(self, "swap_ratio", swap_ratio, ratio)
        self.rotate_paste_ratio = checked(self, "rotate_paste_ratio", rotate_paste_ratio, ratio)

    def _draw(self, draws: Draws) -> tuple[np.ndarray, ...]:
        shared, third = super()._draw(draws), math.tau / 3
        swap = draws.uniform() < self.swap_ratio, draws.uniform(-math.pi, 0)
        pastes = draws.uniform() < self.rotate_paste_ratio
        return *shared, *swap, pastes, draws.uniform(0, third), draws.uniform(third, 2 * third)

    def _parts(self, first: _Cloud, second: _Cloud, *drawn: Any) -> list[_Cloud]:
        swaps, start, pastes, *angles = drawn
        parts = [first]
        if swaps:
            kept, added = ~_in_half_turn(first, start), _in_half_turn(second, start)
            parts = [first.rows(np.flatnonzero(kept)), second.rows(np.flatnonzero(added))]
        if pastes:
            labels = needed(self, second.masks, SEMANTIC)
            rows = [np.flatnonzero(labels == label) for label in self.instance_classes]
            objects = second.rows(np.concatenate(rows))
            parts += [objects, *(_turned(objects, angle) for angle in angles)]
        return parts


def _contents(cloud: _Cloud) -> str:
    return " and ".join([f"points of {cloud.points.shape[1]} columns", *cloud.masks])


def _pitch(cloud: _Cloud) -> np.ndarray:
    x, y, z = cloud.points[:, :3].T
    return np.arctan2(z.copy(), np.sqrt(x * x + y * y))  # NumPy is faster on contiguous values


def _in_half_turn(cloud: _Cloud, start: float) -> np.ndarray:
    x, y = cloud.points[:, :2].T.copy()
    yaw = -np.arctan2(y, x)
    return (yaw > np.float32(start)) & (yaw < np.float32(start + math.pi))


def _turned(cloud: _Cloud, angle: float) -> _Cloud:
    motion = np.eye(4)
    motion[:3, :3] = turn_about(2, angle).T
    return _Cloud(Points(cloud.points).moved(motion).evaluate(), cloud.masks)
