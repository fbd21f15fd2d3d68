"""Random crops that keep boxes."""

from collections.abc import Sequence

import cv2
import numpy as np

from dali_pipes.layers import Sampled
from pet_loader._base import ragged
from pet_loader._base.checks import checked, integer, many, number, positive
from pet_loader._base.draws import Draws
from pet_loader._cpu.layers import drawn
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import SHARE, pixels
from pet_loader.transforms._base import Transform
from pet_loader.transforms._tensor import check_mode, rgb_levels

_REDRAWS = 50
_CLASS_REDRAWS = 10


class RandomCrop(Transform):
    """Cuts a window that may overhang the image, and drops the objects that it mostly misses.

    An object stays if its centre is inside and enough of its box is. If none would, the position
    and the threshold are drawn again, up to 50 times.

    Args:
        crop_sizes: The (height, width) pairs to pick from.
        iou_threshs: The shares of a box that must be inside, to pick from.
        border: The margin between the window's centre and the image's edge, halved until it fits.
            If negative, half the window.
        cat_max_ths: Under 1, the window is drawn again, up to 10 times, until a semantic map shows
            two classes in it, and none has this share of the labelled pixels.
        ignore_label: The label of pixels that do not count in that.
        pad_pixel: The colour outside the image.
        mode: The channel order and range of `pad_pixel`, as for `Normalize`.
        to_remove: 1 if box areas count both edge pixels.
    """

    _for_instances = False

    def __init__(
        self,
        crop_sizes: Sequence[Sequence[int]] | Sequence[int],
        iou_threshs: Sequence[float] = (0.7,),
        border: int = -1,
        cat_max_ths: float = 1.0,
        ignore_label: int = 255,
        pad_pixel: Sequence[float] = (0, 0, 0),
        mode: str = "bgr255",
        *,
        to_remove: int = 0,
    ):
        sizes = np.atleast_2d(np.reshape(pixels("crop_sizes", crop_sizes), np.shape(crop_sizes)))
        if sizes.shape[1:] != (2,) or sizes.min() < 1:
            raise ConfigError(f"crop_sizes takes positive (height, width) pairs, got {crop_sizes}.")
        self.crop_sizes = sizes.tolist()
        self.iou_threshs = checked("iou_threshs", np.ravel(iou_threshs), many(SHARE))
        (self.border,) = pixels("border", border)
        self.cat_max_ths = checked("cat_max_ths", cat_max_ths, positive)
        self.ignore_label = checked("ignore_label", ignore_label, integer())
        self.pad_pixel = tuple(checked("pad_pixel", pad_pixel, many(number(), 3)))
        self.mode = check_mode(mode)
        self.to_remove = checked("to_remove", int(to_remove), integer(0, 1))

    def plan(self, scene: Scene, draws: Draws) -> None:
        crop_wh = draws.choice(self.crop_sizes)[:, ::-1]
        margin = crop_wh / 2
        if self.border >= 0:
            margin = np.full(crop_wh.shape, self.border)
            while (wide := margin >= scene.size_wh / 2).any():
                margin = np.where(wide, margin // 2, margin)
        low, high = np.sort(np.array([margin, scene.size_wh - margin]).astype(np.int64), axis=0)

        boxes, owners, starts = scene.boxes, scene.box_rows, scene._box_starts()
        had_objects = np.diff(starts) > 0
        origin, kept = np.zeros_like(crop_wh), np.ones(len(boxes), bool)
        pending = np.ones(len(scene), bool)
        maps = scene._semantic_maps() if self.cat_max_ths < 1 else []
        for attempt in range(1 + _REDRAWS):
            centre = np.stack([draws.integers(low[:, i], high[:, i]) for i in (0, 1)], axis=1)
            origin[pending] = (centre - crop_wh // 2)[pending]
            threshold = draws.choice(self.iou_threshs)
            tried = np.flatnonzero(pending[owners])
            rows = owners[tried]
            kept[tried] = self._survives(boxes[tried], origin[rows], crop_wh[rows], threshold[rows])
            was_pending, pending = pending, had_objects & (ragged.sums(starts, kept) == 0)
            if maps and attempt < _CLASS_REDRAWS:
                for row in np.flatnonzero(was_pending & ~pending).tolist():
                    pending[row] = not self._is_varied(maps[row], origin[row], crop_wh[row])
            if not pending.any():
                break

        scene._crop(origin, crop_wh, rgb_levels(self.pad_pixel, self.mode))
        scene.keep(kept)

    def _is_varied(self, labels: Sampled, origin_xy: np.ndarray, size_wh: np.ndarray) -> bool:
        xs, ys = map(slice, np.maximum(origin_xy, 0), np.maximum(origin_xy + size_wh, 0))
        window = drawn(labels.window(xs, ys))
        if not window.size:
            return False
        counts = cv2.calcHist([window], [0], None, [256], [0, 256]).ravel()
        counts[np.isin(np.arange(256), [self.ignore_label, labels.fill])] = 0
        return bool(counts.max() < self.cat_max_ths * counts.sum())  # so two classes at least

    def _survives(
        self, boxes: np.ndarray, origin: np.ndarray, size: np.ndarray, threshold: np.ndarray
    ) -> np.ndarray:
        near, far = boxes[:, :2] - origin, boxes[:, 2:] - origin
        centred = ((near + far > 0) & (near + far < 2 * size)).all(axis=1)
        inside = (np.clip(far, 0, size) - np.clip(near, 0, size) + self.to_remove).prod(axis=1)
        return centred & (inside >= threshold * (far - near + self.to_remove).prod(axis=1))
