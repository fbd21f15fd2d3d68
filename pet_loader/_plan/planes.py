"""Moves one mask or label map on the host. Loads call these on their threads."""

from collections.abc import Sequence

import numpy as np

from dali_pipes.layers import Runs
from pet_loader._cpu.layers import drawn
from pet_loader._plan.layers import Geometry, Plane, Warped, size_of
from pet_loader.structures._label_maps import FlipMap

_NO_OPS = np.zeros((0, 1))


def pixels_of(plane: Plane) -> np.ndarray:
    """Returns a plane as (H, W) uint8 pixels."""
    if isinstance(plane, Warped):
        return drawn(Geometry(_NO_OPS, plane.size_wh).labels(plane, fill=plane.fill))
    return drawn(plane) if isinstance(plane, Runs) else plane


def settled(ops: np.ndarray, flip_map: FlipMap | None, fill: int, plane: Plane) -> Plane:
    """Returns a label map after a row's ops; or a mask, which has no `flip_map`."""
    geometry = Geometry(ops, size_of(plane))
    if geometry.moves_no_pixel:
        return plane
    if flip_map is None:
        return drawn(geometry.bitmap(plane))
    return drawn(geometry.labels(plane, flip_map, fill))


def warped(matrix: np.ndarray, size_wh: np.ndarray, fill: int, plane: Plane) -> Warped:
    """Returns a plane under a (2, 3) matrix, in which the top-left pixel spans 0 to 1."""
    return Warped(pixels_of(plane), between_centres(matrix), tuple(size_wh.tolist()), fill)


def covered(rectangle: np.ndarray, plane: Plane) -> np.ndarray:
    """Returns an object's plane with 0 in an xyxy rectangle."""
    pixels, (left, top, right, bottom) = pixels_of(plane).copy(), rectangle.astype(int).tolist()
    pixels[top:bottom, left:right] = 0
    return pixels


def pasted(canvas: Plane, patches: Sequence[tuple[np.ndarray, Plane]]) -> np.ndarray:
    """Returns a label map with the part of each other one, of its size, in an xyxy rectangle."""
    pixels = pixels_of(canvas).copy()
    for rectangle, patch in patches:
        left, top, right, bottom = rectangle.astype(int).tolist()
        pixels[top:bottom, left:right] = pixels_of(patch)[top:bottom, left:right]
    return pixels


def between_centres(matrix: np.ndarray) -> np.ndarray:
    """Returns (..., 2, 3) matrices for coordinates that are whole at pixels' centres."""
    moved = matrix.copy()
    moved[..., 2] += matrix[..., :2].sum(axis=-1) / 2 - 0.5
    return moved
