"""The zooms and crops of the DETR family, as torchvision defines them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.checks import (
    integer,
    many,
    number,
    positive,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.arguments import fill_levels
from pet_loader._plan.pasting import has_area
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, limits, setting, share
from pet_loader.transforms._base import Transform

MOST_ROUNDS = 100  # of a search for a window, which would try for ever


class RandomZoomOut(Transform):
    """Sets a sample somewhere on a larger canvas, with probability `p`.

    Args:
        fill: The canvas's colour: one level of 255, or red, green and blue.
        side_range: The range of the factor on both sides.
    """

    fill = Setting(fill_levels)
    side_range = limits(1)
    p = Setting(share)

    def __init__(
        self, fill: int | Sequence[int] = 0, side_range: Sequence[float] = (1, 4), p: float = 0.5
    ):
        self.fill, self.side_range, self.p = fill, side_range, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each canvas, and the picture's place on it."""
        chosen = draws.uniform() < self.p
        scene = scene.where(chosen)
        scene.pad(*zoomed_out(scene.size_wh, draws.where(chosen), self.side_range), self.fill)


class RandomIoUCrop(Transform):
    """Cuts a window that overlaps some box well enough, and keeps the objects centred in it.

    Args:
        min_scale: The least share of each side that a window has.
        max_scale: The largest.
        min_aspect_ratio: Its least width / height.
        max_aspect_ratio: The largest.
        options: The least IoUs, of which a sample draws one. From 1 up it stays whole.
        trials: How many windows are tried before another option is drawn.
        p: The share of samples that draw at all.
    """

    min_scale = Setting(share)
    max_scale = Setting(share)
    min_aspect_ratio = setting(positive)
    max_aspect_ratio = setting(positive)
    options = setting(many(number(0)))
    trials = setting(integer(1, 1000))
    p = Setting(share)

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        options: Sequence[float] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0),
        trials: int = 40,
        p: float = 1.0,
    ):
        self.min_scale, self.max_scale = min_scale, max_scale
        self.min_aspect_ratio, self.max_aspect_ratio = min_aspect_ratio, max_aspect_ratio
        self.options, self.trials, self.p = options, trials, p

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Searches each sample's window."""
        if "bbox" not in scene._schema.kinds:
            raise ConfigError("RandomIoUCrop needs a target with boxes.")
        chosen = draws.uniform() < self.p
        cropped, windows = iou_windows(self, scene.where(chosen), draws.where(chosen))
        keep_centred(cropped, windows)
        cropped._crop(windows[:, :2], windows[:, 2:] - windows[:, :2], None)


class RandomSizeCrop(Transform):
    """DETR's: cuts a window, each of whose sides is drawn from `min_side` to `max_side`.

    No side is longer than the picture's.
    """

    min_side = setting(integer(1))
    max_side = setting(integer(1))

    def __init__(self, min_side: int = 384, max_side: int = 600):
        self.min_side, self.max_side = min_side, max_side
        if min_side > max_side:
            raise ConfigError(f"RandomSizeCrop's min_side {min_side} is over max_side {max_side}.")

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's window."""
        scene._refuse_instances("crop")
        low, high = (np.minimum(scene.size_wh, side) for side in (self.min_side, self.max_side))
        size = draws.branch(2).integers(low, high)
        scene._crop(draws.branch(2).integers(0, scene.size_wh - size), size, None)
        scene.keep(has_area(scene.boxes))


class DropSmallBoxes(Transform):
    """Drops the objects whose box has a side under `min_side` pixels."""

    min_side = setting(number(0))

    def __init__(self, min_side: float = 1):
        self.min_side = min_side

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Measures the boxes as they are now."""
        near, far = np.hsplit(scene.boxes, 2)
        scene.keep((far - near >= self.min_side).all(axis=1))


def zoomed_out(
    size: np.ndarray, draws: Draws, side_range: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each picture's corner on its canvas, and that canvas's size."""
    zoom = draws.uniform(*side_range).astype(np.float32)
    canvas = (size.astype(np.float32) * zoom[:, None]).astype(np.int64)
    inset = ((canvas - size) * draws.branch(2).uniform()).astype(np.int64)
    return inset, canvas


def iou_windows(step: Any, scene: Scene, draws: Draws) -> tuple[Scene, np.ndarray]:
    """Returns the rows that our `RandomIoUCrop` or torchvision's crops, and their xyxy windows."""
    windows, is_cropped = np.zeros((len(scene), 4), np.int64), np.zeros(len(scene), bool)
    boxes, starts = scene.boxes, scene._box_starts()
    pending = np.flatnonzero(np.diff(starts))
    for _ in range(MOST_ROUNDS):
        attempt = draws.next_slot().where(pending)
        least_iou = attempt.choice(step.options)
        tried, is_shapely = _trial_windows(step, scene.size_wh[pending], attempt)
        of_pending, objects = ragged.select(starts, pending)
        owners = ragged.owners(of_pending)
        pairs = boxes[objects, None], tried[owners]
        is_met = is_centred(*pairs) & (iou(*pairs) >= least_iou[owners, None])
        is_good = is_shapely & np.logical_or.reduceat(is_met, of_pending[:-1])
        is_found = is_good.any(axis=1) & (least_iou < 1)
        windows[pending] = tried[np.arange(len(pending)), is_good.argmax(axis=1)]
        is_cropped[pending] = is_found
        pending = pending[~is_found & (least_iou < 1)]
        if not len(pending):
            break
    return scene.where(is_cropped), windows[is_cropped]


def keep_centred(scene: Scene, windows: np.ndarray) -> None:
    """Drops the objects whose centre is not in their row's window."""
    scene.keep(is_centred(scene.boxes, windows[scene.box_rows]))


def _trial_windows(step: Any, size_wh: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Returns (rows, trials, 4) xyxy windows, and which of them have an allowed shape."""
    trials, size = draws.branch(step.trials), size_wh[:, None]
    shares = np.dstack([trials.uniform(step.min_scale, step.max_scale) for _ in "wh"])
    sides = (size * shares).astype(np.int64)
    corner = ((size - sides) * np.dstack([trials.uniform() for _ in "xy"])).astype(np.int64)
    aspect = sides[..., 0] / np.maximum(sides[..., 1], 1)
    is_allowed = (aspect >= step.min_aspect_ratio) & (aspect <= step.max_aspect_ratio)
    return np.dstack([corner, corner + sides]), is_allowed & sides.all(axis=2)


def is_centred(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Tells which boxes have their centre inside their window."""
    doubled = boxes[..., :2] + boxes[..., 2:]
    return ((doubled > 2 * windows[..., :2]) & (doubled < 2 * windows[..., 2:])).all(axis=-1)


def iou(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Returns each box's IoU with its window."""
    near, far, start, end = boxes[..., :2], boxes[..., 2:], windows[..., :2], windows[..., 2:]
    shared = np.maximum(np.minimum(far, end) - np.maximum(near, start), 0).prod(axis=-1)
    union = (far - near).prod(axis=-1) + (end - start).prod(axis=-1) - shared
    return shared / np.maximum(union, 1e-9)
