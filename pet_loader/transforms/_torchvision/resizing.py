"""torchvision's resizes."""

from typing import Any

import numpy as np

from dali_pipes.steps import Filter
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.transforms._torchvision.state import form_of, interpolation_of, on_levels, require


def resize(step: Any, scene: Scene, draws: Draws) -> None:
    sides = np.ravel(step.size)
    if len(sides) == 2:
        require(step.max_size is None, "has a max_size beside two sides")
        resize_to(step, scene, np.tile(sides[::-1], (len(scene), 1)))
    else:
        require(None in (step.size, step.max_size) or step.max_size > sides[0], "is over max_size")
        resize_to(step, scene, _with_short_side(scene.size_wh, sides[0], step.max_size))


def random_resize(step: Any, scene: Scene, draws: Draws) -> None:
    short = draws.integers(step.min_size, step.max_size - 1)
    resize_to(step, scene, _with_short_side(scene.size_wh, short, None))


def random_shortest_size(step: Any, scene: Scene, draws: Draws) -> None:
    size_wh = scene.size_wh
    zoom = draws.choice(step.min_size) / size_wh.min(axis=1)
    if step.max_size is not None:
        zoom = np.minimum(zoom, step.max_size / size_wh.max(axis=1))
    resize_to(step, scene, (size_wh * zoom[:, None]).astype(np.int64))


def scale_jitter(step: Any, scene: Scene, draws: Draws) -> None:
    fitting = (np.array(step.target_size) / scene.size_wh).min(axis=1)
    zoom = fitting.astype(np.float32) * draws.uniform(*step.scale_range).astype(np.float32)
    resize_to(step, scene, (scene.size_wh.astype(np.float32) * zoom[:, None]).astype(np.int64))


def resize_to(step: Any, scene: Scene, size_wh: np.ndarray) -> None:
    """Resizes with the filter that the step's settings mean for the image's present type."""
    name, is_tensor = interpolation_of(step), form_of(scene).holder != "PIL"
    size_wh = np.maximum(size_wh, 1)
    overshoots = name in ("bicubic", "lanczos") and scene._shared.format is not None
    require(not overshoots, f"uses {name} on floats, which it does not clamp")
    with on_levels(scene):
        if is_tensor and (name == "nearest" or (name == "bilinear" and not step.antialias)):
            scene._resize(size_wh, opencv_filters=np.full(len(scene), FILTERS[name]))
        elif name == "nearest-exact":
            require("mask" not in scene._schema.kinds, "uses nearest-exact on masks")
            scene._resize(size_wh, pillow_filter=Filter.NEAREST)
        else:
            require(name in FILTERS, f"uses the filter {name}")
            require(step.antialias or not is_tensor, f"uses {name} without antialias")
            scene._resize(size_wh, pillow_filter=FILTERS[name])


def _with_short_side(size_wh: np.ndarray, wanted: Any, max_size: int | None) -> np.ndarray:
    """Returns the new sizes. Without a `wanted` short side, the long one becomes `max_size`."""
    short, long = np.sort(size_wh, axis=1).T
    if wanted is None:
        new_short, new_long = max_size * short // long, np.full_like(long, max_size)
    else:
        new_short, new_long = wanted + 0 * short, wanted * long // short
        if max_size is not None:
            new_short = np.where(new_long > max_size, max_size * new_short // new_long, new_short)
            new_long = np.minimum(new_long, max_size)
    sides = np.column_stack([new_short, new_long])
    return np.where(size_wh[:, :1] <= size_wh[:, 1:], sides, sides[:, ::-1])
