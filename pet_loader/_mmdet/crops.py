"""The steps that mirror, pad and crop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pet_loader._base import checks, ragged
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, bgr_fill, only, span
from pet_loader._mmdet.annotations import has_objects
from pet_loader._plan.masks import fit_boxes_to_masks
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import checked, ratio
from pet_loader.transforms._detection_crops import MOST_ROUNDS, iou, is_centred, keep_centred

_AXES = {"horizontal": [0], "vertical": [1], "diagonal": [0, 1]}
_IGNORE_LABEL = 255
_TRIALS = 50


class RandomFlip(Step):
    """Mirrors in one of the directions. One `prob` is shared among them."""

    prob: list[float] = arg(checks.many(ratio))
    direction: list[str] = arg(checks.many(checks.choice(*_AXES)), default="horizontal")
    swap_seg_labels: Any = only(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.prob) not in (1, len(self.direction)) or sum(self.prob) > 1 + 1e-9:
            message = "RandomFlip takes one prob, or one for each direction, and 1 at most in all."
            raise ConfigError(message, record="prob")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        shares = np.resize(self.prob, len(self.direction)) * len(self.prob) / len(self.direction)
        numbers = np.searchsorted(shares.cumsum(), draws.uniform(), side="right")
        run.note(scene, flip=False, flip_direction=None)
        for number, direction in enumerate(self.direction):
            mirrored = scene.where(numbers == number)
            for axis in _AXES[direction]:
                mirrored._mirror(axis, to_remove=0)
            run.note(mirrored, flip=True, flip_direction=direction)


class Pad(Step):
    """Pads right and below: to `size`, to a square, or to a multiple of `size_divisor`."""

    size: list[int] | None = arg(checks.optional(checks.pair), default=None)
    size_divisor: int | None = arg(checks.optional(checks.integer(1)), default=None)
    pad_to_square: bool = arg(checks.boolean, default=False)
    pad_val: Any = arg(lambda v: dict(v) if isinstance(v, Mapping) else {"img": v}, default=0)
    padding_mode: str = only(default="constant")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.size is not None) == (self.size_divisor is not None or self.pad_to_square):
            message = "Pad takes either a size, or a size_divisor or pad_to_square."
            raise ConfigError(message, record="size")
        defaults = {"seg": _IGNORE_LABEL, "masks": 0}
        if defaults | self.pad_val | {"img": 0} != defaults | {"img": 0}:
            raise self._not_built_in("pad_val")
        self._fill = checked(self, "pad_val", self.pad_val.get("img", 0), bgr_fill)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        size, unit = np.maximum(scene.size_wh, self.size or 0), self.size_divisor or 1
        if self.pad_to_square:
            size = np.maximum(size, size[:, ::-1])
        size = -(-size // unit) * unit
        scene._crop(np.zeros_like(size), size, self._fill, is_canvas=True)
        run.note(
            scene,
            pad_shape=np.insert(size[:, ::-1], 2, 3, axis=1),
            pad_fixed_size=self.size and tuple(self.size),
            pad_size_divisor=self.size_divisor,
        )


class Expand(Step):
    """Sets the picture somewhere on a larger canvas of the colour `mean`."""

    mean: list[float] = arg(checks.many(checks.number(0, 255), 3), default=(0, 0, 0))
    to_rgb: bool = arg(checks.boolean, default=True)
    ratio_range: list[float] = arg(span(1), default=(1, 4))
    seg_ignore_label: int | None = only(default=None, also=[_IGNORE_LABEL])
    prob: float = arg(ratio, default=0.5)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        chosen = draws.uniform() < self.prob
        scene, draws = scene.where(chosen), draws.where(chosen)
        canvas = scene.size_wh * draws.uniform(*self.ratio_range)[:, None]
        inset = draws.branch(2).uniform(0, canvas - scene.size_wh).astype(np.int64)
        fill = tuple(map(int, self.mean if self.to_rgb else self.mean[::-1]))
        scene._crop(-inset, canvas.astype(np.int64), fill, is_canvas=True)


class RandomCrop(Step):
    """Cuts a window. Without `allow_negative_crop`, a sample with no object left is discarded."""

    crop_size: list[float] = arg(checks.many(checks.positive, 2))
    crop_type: str = arg(
        checks.choice("absolute", "absolute_range", "relative", "relative_range"),
        default="absolute",
    )
    allow_negative_crop: bool = arg(checks.boolean, default=False)
    recompute_bbox: bool = arg(checks.boolean, default=False)
    bbox_clip_border: bool = only(default=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_absolute = self.crop_type.startswith("absolute")
        check = checks.pair if is_absolute else checks.many(ratio)
        self.crop_size = checked(self, "crop_size", self.crop_size, check)
        if self.crop_type == "absolute_range" and self.crop_size[0] > self.crop_size[1]:
            message = f"RandomCrop's crop_size is a range, low to high, got {self.crop_size}."
            raise ConfigError(message, record="crop_size")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        size = np.clip(self._size(scene.size_wh, draws), 1, scene.size_wh).astype(np.int64)
        scene._crop(draws.branch(2).integers(0, scene.size_wh - size), size, None)
        if "bbox" not in scene._schema.kinds:
            return
        near, far = np.hsplit(scene.boxes, 2)
        scene.keep(((near < size[scene.box_rows]) & (far > 0)).all(axis=1))
        if not self.allow_negative_crop:
            run.discarded[scene._rows] |= ~has_objects(scene)
        if self.recompute_bbox and "mask" in scene._schema.kinds:
            fit_boxes_to_masks(scene)

    def _size(self, size_wh: np.ndarray, draws: Draws) -> np.ndarray:
        if self.crop_type == "absolute":
            return np.minimum(size_wh, self.crop_size)
        if self.crop_type == "absolute_range":
            return draws.branch(2).integers(*(np.minimum(size_wh, end) for end in self.crop_size))
        if self.crop_type == "relative":
            return size_wh * self.crop_size + 0.5
        least = np.array(self.crop_size[::-1], np.float32)  # this type alone has the height first
        return size_wh * draws.branch(2).uniform(least, 1) + 0.5


class MinIoURandomCrop(Step):
    """Cuts a window that overlaps every box well enough, and keeps the objects centred in it."""

    min_ious: list[float] = arg(checks.many(ratio), default=(0.1, 0.3, 0.5, 0.7, 0.9))
    min_crop_size: float = arg(ratio, default=0.3)
    bbox_clip_border: bool = only(default=True)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        windows, is_cropped = np.zeros((len(scene), 4), np.int64), np.zeros(len(scene), bool)
        boxes, starts, pending = scene.boxes, scene._box_starts(), np.arange(len(scene))
        for _ in range(MOST_ROUNDS):
            attempt = draws.next_slot().where(pending)
            least_iou = attempt.choice([1, *self.min_ious, 0])
            tried, is_good = self._trials(scene.size_wh[pending], attempt)
            of_pending, objects = ragged.select(starts, pending)
            owners = ragged.owners(of_pending)
            pairs = boxes[objects, None], tried[owners]
            np.logical_and.at(is_good, owners, iou(*pairs) >= least_iou[owners, None])
            shows_one = np.repeat(np.diff(of_pending)[:, None] == 0, _TRIALS, axis=1)
            np.logical_or.at(shows_one, owners, is_centred(*pairs))
            is_good &= shows_one & (least_iou[:, None] < 1)
            windows[pending] = tried[np.arange(len(pending)), is_good.argmax(axis=1)]
            is_cropped[pending] = is_good.any(axis=1)
            if not len(pending := pending[~is_good.any(axis=1) & (least_iou < 1)]):
                break
        cropped, windows = scene.where(is_cropped), windows[is_cropped]
        keep_centred(cropped, windows)
        cropped._crop(windows[:, :2], windows[:, 2:] - windows[:, :2], None)

    def _trials(self, size_wh: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Returns (rows, trials, 4) xyxy windows, and which of them have an allowed shape."""
        trials, size = draws.branch(_TRIALS), size_wh[:, None]
        sides = size * np.dstack([trials.uniform(self.min_crop_size, 1) for _ in "wh"])
        room = size - sides
        corner = room + (1 - room) * np.dstack([trials.uniform() for _ in "xy"])  # from 1, upstream
        windows = np.dstack([corner, np.minimum(corner + sides, size)]).astype(np.int64)
        is_shapely = (sides <= 2 * sides[..., ::-1]).all(axis=2)
        return windows, is_shapely & (windows[..., 2:] > windows[..., :2]).all(axis=2)
