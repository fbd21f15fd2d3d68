"""torchvision's crops and paddings."""

from typing import Any

import numpy as np

from dali_pipes.steps import Border, Filter
from dali_pipes.target_plan import Op
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import with_kind
from pet_loader.transforms._classification import crop_centre, random_window
from pet_loader.transforms._detection_crops import iou_windows, keep_centred, zoomed_out
from pet_loader.transforms._torchvision.resizing import resize_to
from pet_loader.transforms._torchvision.state import as_levels, fill_of, on_levels, require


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
    fill = fill_of(step, scene)
    inset, canvas = zoomed_out(scene.size_wh, draws, step.side_range)
    with on_levels(scene):
        scene._crop(-inset, canvas, fill, is_canvas=True)


def random_iou_crop(step: Any, scene: Scene, draws: Draws) -> None:
    require("bbox" in scene._schema.kinds, "gets no boxes")
    cropped, windows = iou_windows(step, scene, draws)
    if scene._schema.tv_tensors:
        cropped._add_op(Op.ZERO_OFF_CENTRE, windows)
    else:
        keep_centred(cropped, windows)
    with on_levels(scene):
        cropped._crop(windows[:, :2], windows[:, 2:] - windows[:, :2], None)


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
        scene._warp(shifts, size_wh, fill, kind=Filter.NEAREST, border=Border[mode.upper()])
