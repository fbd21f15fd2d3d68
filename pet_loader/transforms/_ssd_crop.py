"""SSD's crop and zoom-out."""

from collections.abc import Sequence

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._base import Transform
from pet_loader.transforms._tensor import check_mode, rgb_levels

_NO_CROP = np.inf
_LEAST_IOUS = _NO_CROP, 0.1, 0.3, 0.5, 0.7, 0.9, 0.0
_WINDOWS = 50
_LEAST_SHARE = 0.01


class SSDCropAndExpand(Transform):
    """Crops around the boxes, and then perhaps sets the picture on a canvas up to 4 times as wide.

    Boxes whose centre is cut off, or that end up under 1% of a side, are dropped. If none would
    remain, the sample stays as it is. When a resize follows, the canvas is never built.

    Args:
        expand_prob: The share of samples that get a canvas.
        pad_pixel: Its colour.
        mode: The channel order and range of `pad_pixel`, as for `Normalize`.
    """

    _for_instances = False
    _refuses = ("mask",)

    def __init__(
        self, expand_prob: float = 0.5, pad_pixel: Sequence[float] = (0, 0, 0), mode: str = "bgr255"
    ):
        if not 0 <= expand_prob <= 1:
            raise ConfigError(f"The probability must lie in 0..1, got {expand_prob!r}.")
        self.expand_prob = expand_prob
        self.pad_pixel = tuple(np.broadcast_to(pad_pixel, 3).tolist())
        self.mode = check_mode(mode)

    def plan(self, scene: Scene, draws: Draws) -> None:
        window = _search(scene, draws.next_slot())
        size = window[:, 2:] - window[:, :2]
        scale = draws.uniform(1, 4)
        shape = np.sqrt(draws.uniform(np.maximum(0.5, scale**-2), np.minimum(2, scale**2)))
        canvas = np.maximum((np.stack([scale * shape, scale / shape], 1) * size).astype(int), size)
        canvas = np.where((draws.uniform() < self.expand_prob)[:, None], canvas, size)
        inset = np.stack([draws.integers(0, (canvas - size)[:, i]) for i in (0, 1)], axis=1)
        self._apply(scene, window, inset, canvas)

    def _apply(
        self, scene: Scene, window: np.ndarray, inset: np.ndarray, canvas: np.ndarray
    ) -> None:
        """Cuts (left, top, right, bottom) windows, and sets them on canvases at `inset`."""
        boxes, owners = scene.boxes, scene.box_rows
        whole = np.hstack([np.zeros_like(scene.size_wh), scene.size_wh])
        cut = (window != whole).any(axis=1)[owners]
        sides = _overlap(boxes, window[owners])
        kept = ~cut | _centred(boxes, window[owners])
        kept &= (sides > _LEAST_SHARE * canvas[owners]).all(axis=1)

        changed = ragged.sums(scene._box_starts(), kept)[:, None] > 0
        window = np.where(changed, window, whole)
        canvas = np.where(changed, canvas, scene.size_wh)
        scene.keep(kept | ~changed[owners, 0])
        scene._crop(window[:, :2], window[:, 2:] - window[:, :2], None)
        scene.pad(inset * changed, canvas, rgb_levels(self.pad_pixel, self.mode))


class SSD_CROP_EXPAND(SSDCropAndExpand):
    """`SSDCropAndExpand` for BGR arrays, with `fill` as one level or as BGR levels."""

    _takes_bgr = True

    def __init__(self, fill: float | Sequence[float] = 0, prob: float = 0.5):
        super().__init__(prob, np.broadcast_to(fill, 3).tolist(), "bgr255")


def _search(scene: Scene, draws: Draws) -> np.ndarray:
    """Returns each row's window. All rows that still lack one try 50 windows at once."""
    boxes, starts = scene.boxes.astype(np.float64), scene._box_starts()
    result = np.hstack([np.zeros_like(scene.size_wh), scene.size_wh])
    rows = np.flatnonzero(np.diff(starts))
    while len(rows):
        attempt = draws.next_slot().where(rows)
        least = attempt.choice(_LEAST_IOUS)
        cropping = np.flatnonzero(least != _NO_CROP)
        rows, least = rows[cropping], least[cropping]
        if not len(rows):
            break
        windows = _windows(scene.size_wh[rows, None], attempt.where(cropping).branch(_WINDOWS))

        row_starts, objects = ragged.select(starts, rows)
        good = _suit(windows, boxes[objects], row_starts, least)
        found = good.any(axis=1)
        result[rows[found]] = windows[found, good[found].argmax(axis=1)]
        rows = rows[~found]
    return result


def _suit(
    windows: np.ndarray, boxes: np.ndarray, starts: np.ndarray, least_iou: np.ndarray
) -> np.ndarray:
    """Tells which (rows, tries) windows hold a centre, and overlap all their row's boxes enough."""
    # With each coordinate in an array of its own, NumPy is several times as fast.
    tried = np.ascontiguousarray(windows.transpose(2, 0, 1), np.float64)
    left, top, right, bottom = tried.repeat(np.diff(starts), axis=1)
    x0, y0, x1, y1 = boxes.T[..., None]
    across = np.maximum(np.minimum(x1, right) - np.maximum(x0, left), 0)
    shared = across * np.maximum(np.minimum(y1, bottom) - np.maximum(y0, top), 0)
    areas = np.maximum(x1 - x0, 0) * np.maximum(y1 - y0, 0)
    ious = shared / (areas + (right - left) * (bottom - top) - shared)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    holds_centre = (x > left) & (x < right) & (y > top) & (y < bottom)
    overlaps = np.minimum.reduceat(ious, starts[:-1]) >= least_iou[:, None]
    return overlaps & np.logical_or.reduceat(holds_centre, starts[:-1])


def _windows(image_wh: np.ndarray, draws: Draws) -> np.ndarray:
    scale = draws.uniform(0.3, 1)
    shape = np.sqrt(draws.uniform(np.maximum(0.5, scale**2), np.minimum(2, scale**-2)))
    size = np.maximum((np.stack([scale * shape, scale / shape], axis=2) * image_wh).astype(int), 1)
    spare = np.maximum(image_wh - size - 1, 0)
    corner = np.stack([draws.integers(0, spare[..., i]) for i in (0, 1)], axis=2)
    return np.concatenate([corner, corner + size], axis=2)


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the width and height that xyxy boxes share."""
    far, near = (
        np.minimum(first[..., 2:], second[..., 2:]),
        np.maximum(first[..., :2], second[..., :2]),
    )
    return np.maximum(far - near, 0)


def _centred(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    return ((centres > windows[..., :2]) & (centres < windows[..., 2:])).all(axis=-1)
