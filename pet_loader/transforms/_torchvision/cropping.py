"""torchvision's crops and paddings."""

from typing import Any

import numpy as np

from dali_pipes.steps import Border
from dali_pipes.target_plan import Op
from pet_loader._base import ragged
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import with_kind
from pet_loader.transforms._classification import crop_centre, random_window
from pet_loader.transforms._torchvision.resizing import resize_to
from pet_loader.transforms._torchvision.state import as_levels, fill_of, on_levels, require

_MOST_ROUNDS = 100  # of RandomIoUCrop, which would try for ever


def center_crop(step: Any, scene: Scene, draws: Draws) -> None:
    black = as_levels(scene, 0)
    with on_levels(scene):
        crop_centre(scene, step.size, black)


def random_resized_crop(step: Any, scene: Scene, draws: Draws) -> None:
    with on_levels(scene):
        scene._crop(*random_window(scene.size_wh, draws, step.scale, step.ratio), None)
    resize_to(step, scene, np.tile(step.size[::-1], (len(scene), 1)))


def pad(step: Any, scene: Scene, draws: Draws) -> None:
    before, after = _margins(step.padding)
    origin = np.tile(-before, (len(scene), 1))
    _overhanging_crop(step, scene, origin, scene.size_wh + before + after)


def random_crop(step: Any, scene: Scene, draws: Draws) -> None:
    padding, size = step.padding or 0, np.tile(step.size[::-1], (len(scene), 1))
    if padding and hasattr(step, "_fill"):  # v2 holds them as left, right, top, bottom
        padding = [step.padding[position] for position in (0, 2, 1, 3)]
    before, after = _margins(padding)
    lacking = np.maximum(size - scene.size_wh - before - after, 0)
    if lacking.any() and not step.pad_if_needed:
        width, height = scene.size_wh[lacking.any(axis=1)][0].tolist()
        message = (
            f"RandomCrop's size {tuple(step.size)} is larger than an image of {(height, width)}. "
            "Resize first, or pass pad_if_needed=True."
        )
        raise with_kind(ValueError(message), "config")
    spare = scene.size_wh + before + after + 2 * lacking - size
    corner = np.column_stack([draws.integers(0, spare[:, axis]) for axis in (0, 1)])
    origin = corner - before - lacking
    if padding or step.pad_if_needed:
        changes = (size != scene.size_wh).any(axis=1) | before.any() | after.any()
        _overhanging_crop(step, scene.where(changes), origin[changes], size[changes])
    else:
        changes = spare.any(axis=1)  # boxes are clamped only then
        with on_levels(scene):
            scene.where(changes)._crop(origin[changes], size[changes], None)


def random_zoom_out(step: Any, scene: Scene, draws: Draws) -> None:
    size, fill = scene.size_wh, fill_of(step, scene)
    zoom = draws.uniform(*step.side_range).astype(np.float32)
    canvas = (size.astype(np.float32) * zoom[:, None]).astype(np.int64)
    inset = ((canvas - size) * draws.branch(2).uniform()).astype(np.int64)
    with on_levels(scene):
        scene._crop(-inset, canvas, fill, is_canvas=True)


def random_iou_crop(step: Any, scene: Scene, draws: Draws) -> None:
    require("bbox" in scene._schema.kinds, "gets no boxes")
    windows, is_cropped = np.zeros((len(scene), 4), np.int64), np.zeros(len(scene), bool)
    boxes, starts = scene.boxes, scene._box_starts()
    pending = np.flatnonzero(np.diff(starts))
    for _ in range(_MOST_ROUNDS):
        attempt = draws.next_slot().where(pending)
        least_iou = attempt.choice(step.options)
        tried, is_shapely = _trial_windows(step, scene.size_wh[pending], attempt)
        of_pending, objects = ragged.select(starts, pending)
        owners = ragged.owners(of_pending)
        is_met = _iou_if_centred(boxes[objects, None], tried[owners]) >= least_iou[owners, None]
        is_good = is_shapely & np.logical_or.reduceat(is_met, of_pending[:-1])
        is_found = is_good.any(axis=1) & (least_iou < 1)
        windows[pending] = tried[np.arange(len(pending)), is_good.argmax(axis=1)]
        is_cropped[pending] = is_found
        pending = pending[~is_found & (least_iou < 1)]
        if not len(pending):
            break
    cropped, windows = scene.where(is_cropped), windows[is_cropped]
    if scene._schema.tv_tensors:
        cropped._add_op(Op.ZERO_OFF_CENTRE, windows)
    else:
        cropped.keep(_iou_if_centred(cropped.boxes, windows[cropped.box_rows]) >= 0)
    with on_levels(scene):
        cropped._crop(windows[:, :2], windows[:, 2:] - windows[:, :2], None)


def _trial_windows(step: Any, size_wh: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Returns (rows, trials, 4) xyxy windows, and which of them have an allowed shape."""
    trials, size = draws.branch(step.trials), size_wh[:, None]
    shares = np.dstack([trials.uniform(step.min_scale, step.max_scale) for _ in "wh"])
    sides = (size * shares).astype(np.int64)
    corner = ((size - sides) * np.dstack([trials.uniform() for _ in "xy"])).astype(np.int64)
    aspect = sides[..., 0] / np.maximum(sides[..., 1], 1)
    is_allowed = (aspect >= step.min_aspect_ratio) & (aspect <= step.max_aspect_ratio)
    return np.dstack([corner, corner + sides]), is_allowed & sides.all(axis=2)


def _iou_if_centred(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Returns each box's IoU with its window, or -1 if its centre is not inside that."""
    near, far, start, end = boxes[..., :2], boxes[..., 2:], windows[..., :2], windows[..., 2:]
    is_centred = ((near + far > 2 * start) & (near + far < 2 * end)).all(axis=-1)
    shared = (np.minimum(far, end) - np.maximum(near, start)).prod(axis=-1)
    union = (far - near).prod(axis=-1) + (end - start).prod(axis=-1) - shared
    return np.where(is_centred, shared / np.maximum(union, 1e-9), -1)


def _margins(padding: Any) -> np.ndarray:
    """Returns (left, top) and (right, bottom), from one, two or four numbers."""
    require(np.min(padding) >= 0, "has a negative padding")
    return np.resize(np.asarray(padding, np.int64), (2, 2))


def _overhanging_crop(step: Any, scene: Scene, origin_xy: np.ndarray, size_wh: np.ndarray) -> None:
    fill, mode = fill_of(step, scene), step.padding_mode
    with on_levels(scene):
        if mode == "constant":
            scene._crop(origin_xy, size_wh, fill)
            return
        require(set(scene._schema.kinds) <= {"label", "camera"}, f"pads targets in the mode {mode}")
        shifts = np.dstack([np.tile(np.eye(2), (len(scene), 1, 1)), -origin_xy])
        scene._warp(shifts, size_wh, fill, nearest=True, border=Border[mode.upper()])
