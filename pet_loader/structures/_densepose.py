"""DensePose annotations: surface points and part masks, relative to each person's box.

An entry is `[dp_x, dp_y, dp_I, dp_U, dp_V, dp_masks]`, or `[]` for a person who has none.
"""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch

from pet_loader.errors import AnnotationError, with_kind
from pet_loader.structures import _base
from pet_loader.structures._base import (
    BoxLike,
    Device,
    Rows,
    SizeLike,
    Structure,
)
from pet_loader.structures._box_list import BoxList
from pet_loader.structures._rle import mask_api, paint_rles

Entry = Sequence[Any]
UvRoot = str | os.PathLike[str] | None

SIDE = 256
MAX_POINTS = 196
NO_VERTICAL_FLIP = "DensePose annotations cannot be flipped vertically."

_TABLES = os.path.join("DensePoseData", "UV_data", "UV_symmetry_transforms.mat")
_MIRRORED_PATCH = _base.partners_of([(patch, patch + 1) for patch in range(3, 25, 2)], 25)
_MIRRORED_PART = _base.partners_of([(part, part + 1) for part in range(2, 14, 2)], 15)


class DenseposeUVs(Structure):
    """The entries of one image, in `dp_uvs`. `to_tensors` decodes them.

    Args:
        dp_uvs: One entry per object.
        size: (width, height) of the image.
        flip: Whether the image is the mirror of the one that the entries describe.
        uv_root: The folder that holds DensePoseData/UV_data, whose tables a flip needs.
    """

    def __init__(
        self, dp_uvs: Sequence[Entry], size: SizeLike, flip: bool = False, *, uv_root: UvRoot = None
    ):
        self.dp_uvs = list(dp_uvs)
        self.size = _base.as_size(size)
        self.flip = flip
        self.uv_root = uv_root
        self.device = torch.device("cpu")

    def to_tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns points and part masks on `device`, with any flip applied.

        Points are (n, 5, 196) float32 rows of x, y (0..255 across the box), I, U and V, padded
        with 0. Part masks are (n, 256, 256) uint8.
        """
        points = np.zeros((len(self), 5, MAX_POINTS), np.float32)
        parts = np.zeros((len(self), SIDE, SIDE), np.uint8)
        for row, entry in enumerate(self.dp_uvs):
            person_points, person_parts = decode(entry)
            if self.flip and entry:
                person_points, person_parts = mirrored(person_points, person_parts, self.uv_root)
            points[row] = padded(person_points)
            parts[row] = person_parts
        return (
            _base.sent(torch.from_numpy(points), self.device),
            _base.sent(torch.from_numpy(parts), self.device),
        )

    def resize(self, size: SizeLike) -> Self:
        """Returns the same entries, with the new (width, height)."""
        return self._with(size=_base.as_size(size))

    def transpose(self, method: int) -> Self:
        """Returns the same entries, with `flip` toggled."""
        _base.check_flip(method)
        if method != _base.FLIP_LEFT_RIGHT:
            raise NotImplementedError(NO_VERTICAL_FLIP)
        return self._with(flip=not self.flip)

    def crop(self, box: BoxLike, boxes: BoxList | None = None) -> Self:
        """Returns the entries within a window, relative to the clipped boxes.

        Args:
            box: The window (left, top, right, bottom).
            boxes: The objects' `BoxList` before the crop. A container or `BoxList` passes its own.
        """
        if boxes is None:
            raise ValueError("Cropping DensePose entries needs their boxes: crop(box, boxes).")
        left, top, right, bottom = window = _base.as_box(box)
        pairs = zip(self.dp_uvs, boxes.convert("xyxy").bbox.tolist(), strict=True)
        entries = [cropped(entry, xyxy, window, flip=self.flip) for entry, xyxy in pairs]
        return self._with(dp_uvs=entries, size=(right - left, bottom - top))

    _crop_with_boxes = crop

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the same entries, whose tensors will be made on `device`."""
        return self._with(device=torch.device(device))

    def __len__(self) -> int:
        return len(self.dp_uvs)

    def _select(self, rows: Rows) -> Self:
        return self._with(dp_uvs=_base.select(self.dp_uvs, rows))


def decode(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """Returns an entry's (5, m) points and its (256, 256) part mask."""
    rles = {part: rle for part, rle in enumerate(entry[5] if entry else (), 1) if rle}
    return np.array(entry[:5], np.float64).reshape(5, -1), paint_rles(rles, SIDE)


def padded(points: np.ndarray) -> np.ndarray:
    """Returns (5, m) points as (5, 196) float32."""
    if points.shape[1] > MAX_POINTS:
        raise AnnotationError(f"A person has {points.shape[1]} DensePose points; {MAX_POINTS} fit.")
    result = np.zeros((5, MAX_POINTS), np.float32)
    result[:, : points.shape[1]] = points
    return result


def mirrored(
    points: np.ndarray, parts: np.ndarray, uv_root: UvRoot
) -> tuple[np.ndarray, np.ndarray]:
    """Returns decoded points and parts as they are on the mirrored person."""
    x, y, patch, u, v = points
    patch = patch.astype(np.int64)
    line, column = (np.clip((255 * value).astype(np.int64), 0, 255) for value in (v, u))
    u, v = symmetry_tables(uv_root)[:, patch - 1, line, column]
    points = np.array([SIDE - x, y, _MIRRORED_PATCH[patch], u, v])
    return points, _MIRRORED_PART.astype(np.uint8).take(parts[:, ::-1])


def cropped(entry: Entry, box: Sequence[float], window: Sequence[float], *, flip: bool) -> Entry:
    """Returns the entry for what a window leaves of its xyxy box."""
    corners = np.reshape(box, (2, 2))
    clipped = np.clip(corners, window[:2], window[2:])
    if not entry or (clipped == corners).all():
        return entry
    if (clipped[1] <= clipped[0]).any():
        return []
    # Where the clipped box's corners lie within the whole one, from 0 to 1.
    shares = (clipped - corners[0]) / (corners[1] - corners[0])
    if flip:
        shares[:, 0] = 1 - shares[::-1, 0]
    low, high = shares[..., None] * SIDE
    points, parts = decode(entry)
    is_inside = ((points[:2] >= low) & (points[:2] <= high)).all(axis=0)
    points = points[:, is_inside]
    points[:2] = (points[:2] - low) / (high - low) * SIDE
    xs, ys = (low + (np.arange(SIDE) + 0.5) / SIDE * (high - low)).astype(np.int64)
    return encode(points, parts[ys][:, xs])


def mirrored_entry(entry: Entry, uv_root: UvRoot) -> Entry:
    """Returns an entry as it is on the mirrored person."""
    return encode(*mirrored(*decode(entry), uv_root)) if entry else entry


def encode(points: np.ndarray, parts: np.ndarray) -> Entry:
    """Returns the entry of (5, m) points and a (256, 256) part mask."""
    parts = np.asfortranarray(parts)
    masks = [parts == part for part in range(1, 15)]
    rles: list[Any] = [
        mask_api().encode(mask.view(np.uint8)) if mask.any() else [] for mask in masks
    ]
    return [*points.tolist(), rles]


def symmetry_tables(uv_root: UvRoot) -> np.ndarray:
    """Returns the (2, 24, 256, 256) tables of U and V on the mirrored body."""
    path = os.path.join(os.path.expanduser(uv_root or "<uv_root>"), _TABLES)
    if not os.path.isfile(path):
        error = FileNotFoundError(
            f"Flipping DensePose annotations needs '{path}', from the DensePose project. Put it "
            "there, or set annotation_fields.uv.uv_root, or turn flipping off."
        )
        raise with_kind(error, "not-found", path=path)
    return _read_tables(os.path.abspath(path))


@lru_cache(maxsize=2)
def _read_tables(path: str) -> np.ndarray:
    from scipy.io import loadmat, matlab

    try:
        file = loadmat(path)
        cells = [file[name] for name in ("U_transforms", "V_transforms")]
        tables = [list(cell.ravel()) if cell.dtype == object else cell for cell in cells]
        return np.array(tables, np.float32).reshape(2, 24, SIDE, SIDE)
    except (OSError, ValueError, KeyError, TypeError, IndexError, matlab.MatReadError) as error:
        raise AnnotationError(
            f"'{path}' does not hold DensePose's symmetry tables: {error!r}.", path=path
        ) from error
