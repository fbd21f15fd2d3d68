"""torchvision's flips, rotations and affine maps."""

from typing import Any

import numpy as np

from pet_loader._base.draws import Draws
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.transforms._torchvision.state import fill_of, interpolation_of, on_levels, require


def horizontal_flip(step: Any, scene: Scene, draws: Draws) -> None:
    with on_levels(scene):
        scene.mirror()


def vertical_flip(step: Any, scene: Scene, draws: Draws) -> None:
    with on_levels(scene):
        scene.mirror(vertically=True)


def random_rotation(step: Any, scene: Scene, draws: Draws) -> None:
    linear, size = _turn(-np.radians(draws.uniform(*step.degrees))), scene.size_wh
    if not step.expand:
        _warp(step, scene, linear, np.zeros(size.shape), size)
        return
    require(step.center is None, "has both expand and a center")
    half = (np.abs(linear) @ size[:, :, None])[:, :, 0] / 2
    far, near = (np.round(size / 2 + reach, 4) for reach in (half, -half))
    is_quarter_turn = np.isclose(np.abs(linear), 1).any(axis=(1, 2))[:, None]
    expanded = np.where(is_quarter_turn, np.rint(2 * half), np.ceil(far) - np.floor(near))
    _warp(step, scene, linear, (expanded - size) / 2, expanded.astype(np.int64))


def random_affine(step: Any, scene: Scene, draws: Draws) -> None:
    turn = _turn(np.radians(draws.uniform(*step.degrees)))
    reach = scene.size_wh * (step.translate or 0)
    shift = np.rint(draws.branch(2).uniform(-reach, reach))
    zoom = draws.uniform(*step.scale or (1, 1))
    shears = [*(step.shear or ()), 0, 0, 0, 0]
    along_x, along_y = np.tile(np.eye(2), (2, len(scene), 1, 1))
    along_x[:, 0, 1] = -np.tan(np.radians(draws.uniform(*shears[:2])))
    along_y[:, 1, 0] = -np.tan(np.radians(draws.uniform(*shears[2:4])))
    _warp(step, scene, zoom[:, None, None] * turn @ along_y @ along_x, shift, scene.size_wh)


def _turn(radians: np.ndarray) -> np.ndarray:
    """Returns (n, 2, 2) clockwise turns of a picture."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)


def _warp(
    step: Any, scene: Scene, linear: np.ndarray, shift: np.ndarray, size_wh: np.ndarray
) -> None:
    """Applies a linear map about the step's centre, and then a shift."""
    name, fill = interpolation_of(step), fill_of(step, scene)
    require(name in ("nearest", "bilinear"), f"uses the filter {name}")
    centre = scene.size_wh / 2 if step.center is None else np.tile(step.center, (len(scene), 1))
    offset = centre + shift - (linear @ centre[:, :, None])[:, :, 0]
    with on_levels(scene):
        drops = not scene._schema.tv_tensors
        scene._warp(np.dstack([linear, offset]), size_wh, fill, kind=FILTERS[name], drops=drops)
