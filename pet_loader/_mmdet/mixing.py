"""The mosaics, blends and warps of YOLOX and RTMDet.

Upstream's cached forms take their other samples from those that a worker has just made. Here any
sample of the dataset is drawn and goes through the steps before, so a run can be resumed.
"""

from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np

from dali_pipes.steps import Filter
from dali_pipes.target_plan import Op
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, bgr_fill, only, span
from pet_loader._mmdet.annotations import has_objects
from pet_loader._plan.samples import Dataset
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import ratio
from pet_loader.transforms._mixing import tile_corners
from pet_loader.transforms._yolox import yolox_matrices


class _Mixing(Step):
    img_scale: list[int] = arg(checks.pair, default=(640, 640))
    pad_val: tuple[int, ...] = arg(bgr_fill, default=114)
    bbox_clip_border: bool = only(default=True)

    _is_cached: ClassVar[bool] = False

    def _prepared(self, others: Scene, draws: Draws, run: Run) -> Scene:
        """Returns others, after the steps that upstream's would have been through."""
        steps: Sequence[Step] | None = run.earlier if self._is_cached else run.loading
        if steps is None:
            raise ConfigError(f"{type(self).__name__} works only in a MultiImageMixDataset.")
        Run(others._recording, run.loading).plan(steps, others, draws)
        return others

    def _fit(self, size_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the factors that make pictures fit in `img_scale`, and their sizes then."""
        zoom = (self.img_scale / size_wh).min(axis=1, keepdims=True)
        return zoom, np.maximum((size_wh * zoom).astype(np.int64), 1)


class Mosaic(_Mixing):
    """Sets a sample and three others around a random joint, on a canvas of twice `img_scale`."""

    center_ratio_range: list[float] = arg(span(0), default=(0.5, 1.5))
    prob: float = arg(ratio, default=1)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        chosen = draws.uniform() < self.prob
        scene, draws = scene.where(chosen), draws.where(chosen)
        others = self._prepared(scene.others(3, draws), draws.repeat(3), run)
        joint = (draws.branch(2).uniform(*self.center_ratio_range) * self.img_scale).astype(int)
        for tiles in scene, others:
            _resize(tiles, *self._fit(tiles.size_wh))
        canvas_wh = np.tile(self.img_scale, (len(scene), 1)) * 2
        scene._crop(scene.size_wh - joint, canvas_wh, self.pad_val)
        scene._paste(others, tile_corners(joint, others.size_wh), None, covers=False)


class MixUp(_Mixing):
    """Blends a sample half and half with another that has objects, zoomed, mirrored and cut."""

    ratio_range: list[float] = arg(span(1e-3), default=(0.5, 1.5))
    flip_ratio: float = arg(ratio, default=0.5)
    max_iters: int = arg(checks.integer(1), default=15)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        other = self._prepared(scene._others(self._items(scene, draws)), draws.next_slot(), run)
        has_some = has_objects(other)
        scene, other, draws = scene.where(has_some), other.where(has_some), draws.where(has_some)
        jitter = draws.uniform(*self.ratio_range)[:, None]
        is_mirrored = draws.uniform() > self.flip_ratio

        # Upstream fits the other in `img_scale`, pads it, and resizes that. One resize does here.
        zoom, fitted_wh = self._fit(other.size_wh)
        padded_wh = np.maximum((jitter * self.img_scale).astype(np.int64), 1)
        size_wh = np.maximum(np.rint(fitted_wh * padded_wh / self.img_scale), 1).astype(np.int64)
        _resize(other, zoom * jitter, size_wh)
        other._add_op(Op.CLIP, padded_wh)
        other.where(is_mirrored)._mirror(0, to_remove=0)
        corner = draws.branch(2).integers(0, np.maximum(padded_wh - scene.size_wh - 1, 0))
        corner[is_mirrored, 0] -= (padded_wh - size_wh)[is_mirrored, 0]
        other._crop(corner, scene.size_wh, self.pad_val)
        scene._paste(other, np.zeros_like(corner), np.full(len(scene), 0.5), covers=False)
        run.dtype = "uint8"

    def _items(self, scene: Scene, draws: Draws) -> np.ndarray:
        """Draws each row's other, as a column, until it has objects or `max_iters` are used."""
        dataset, own = cast(Dataset, scene._shared.dataset), np.asarray(scene._recording.items)
        first, length = dataset._member_ranges(own[scene._rows])
        tries = first[:, None] + draws.branch(self.max_iters).integers(0, length[:, None] - 1)
        items, pending = tries[:, 0].copy(), np.arange(len(scene))
        for column in tries.T[1:]:
            pending = pending[np.diff(dataset._samples(items[pending]).object_starts) == 0]
            if not len(pending):
                break
            items[pending] = column[pending]
        return items[:, None]


class _Cached(Step):
    max_cached_images: int = arg(checks.integer(2), default=40)
    random_pop: bool = arg(checks.boolean, default=True)

    _is_cached: ClassVar[bool] = True


class CachedMosaic(_Cached, Mosaic):
    """A `Mosaic` in a dataset's own pipeline."""


class CachedMixUp(_Cached, MixUp):
    """A `MixUp` in a dataset's own pipeline, with probability `prob`."""

    prob: float = arg(ratio, default=1)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        chosen = draws.uniform() < self.prob
        super().plan(scene.where(chosen), draws.where(chosen), run)


class RandomAffine(Step):
    """Turns, zooms, shears and shifts a sample, onto a canvas that is `border` wider each way."""

    max_rotate_degree: float = arg(checks.number(0), default=10)
    max_translate_ratio: float = arg(ratio, default=0.1)
    scaling_ratio_range: list[float] = arg(span(1e-3), default=(0.5, 1.5))
    max_shear_degree: float = arg(checks.number(0, 44), default=2)
    border: list[int] = arg(checks.many(checks.integer(), 2), default=(0, 0))
    border_val: tuple[int, ...] = arg(bgr_fill, default=114)
    bbox_clip_border: bool = only(default=True)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        size_wh = scene.size_wh + 2 * np.array(self.border)
        if (size_wh < 1).any():
            message = f"RandomAffine's border {self.border} leaves nothing of a picture."
            raise ConfigError(message, record="border")
        ranges = self.scaling_ratio_range, self.max_rotate_degree, self.max_shear_degree
        matrices = yolox_matrices(draws, size_wh, *ranges, self.max_translate_ratio)
        scene._warp(matrices, size_wh, self.border_val, as_opencv=True)


def _resize(scene: Scene, zoom: np.ndarray, size_wh: np.ndarray) -> None:
    """Resizes bilinearly. As upstream, boxes follow the factor and not the rounded size."""
    filters = np.full(len(scene), Filter.LINEAR)
    scene._resize(size_wh, opencv_filters=filters, ratio_xy=np.tile(zoom, 2), labels_as_opencv=True)
