"""The target of a top-down model: one object, on its way to a warped crop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from dali_pipes.target_plan import Heatmaps
from pet_loader.structures import _base, _densepose
from pet_loader.structures._base import Size, SizeLike, Values
from pet_loader.structures._densepose import UvRoot
from pet_loader.structures._heatmaps import check_heatmaps, render_heatmaps
from pet_loader.structures._keypoints import PERSON_PARTNERS, no_pairs
from pet_loader.structures._rings import Rings
from pet_loader.structures._rle import decode_rle


class HeatMapKeypoints:
    """One object's keypoints, as (K, 3) float32 arrays `joints` and `joints_vis`.

    A joint is (x, y, 0). Its visibility is (1, 1, 0) if it is labelled, even as hidden, else 0.

    Args:
        keypoints: K triples of x, y and COCO's visibility. They are copied.
        flip_inds: The joint that a mirror exchanges each with. The default is COCO's.
    """

    def __init__(self, keypoints: Values, *, flip_inds: Sequence[int] | None = None):
        self._store(np.asarray(keypoints, np.float32).reshape(-1, 3))
        self.flip_inds = PERSON_PARTNERS if flip_inds is None else flip_inds

    def _store(self, points: np.ndarray) -> None:
        self.joints = points * np.array([1, 1, 0], np.float32)
        self.joints_vis = np.minimum(points[:, 2:], 1) * np.array([1, 1, 0], np.float32)

    def _points(self) -> np.ndarray:
        return np.hstack([self.joints[:, :2], self.joints_vis[:, :1]]).astype(np.float32)

    def flip(self, image_w: int) -> Self:
        """Mirrors the joints in place, exchanging left and right, and returns them."""
        if len(self.flip_inds) != len(self.joints):
            raise no_pairs()
        points = self._points()[list(self.flip_inds)]
        points[:, 0] = image_w - points[:, 0] - 1
        points[points[:, 2] == 0] = 0
        self._store(points)
        return self

    def make_heatmap(
        self, target_type: str, sigma: float, heatmap_size: Sequence[int], train_size: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns (K, h, w) maps and (K, 1) weights. Both sizes are (width, height)."""
        check_heatmaps(target_type, sigma, heatmap_size, train_size)
        (width, height), (image_w, image_h) = heatmap_size, train_size
        maps = Heatmaps(size_wh=(width, height), image_wh=(image_w, image_h), sigma=sigma)
        return render_heatmaps(self._points(), maps)

    def __len__(self) -> int:
        return len(self.joints)


class KeypointsInstance:
    """One object. The instance transforms update it in place.

    They set `center`, `scale`, `rotation` (degrees) and `trans` (2 x 3, source to crop), move
    `keypoints`, `mask`, `parsing`, `uv` and `uv_mask`, and store `heatmaps` and `weights`.

    Args:
        bbox: x, y, width and height in the source image.
        image_size: (width, height) of that image.
        labels: The object's class.
        ann_types: The annotation types in use; by default those in `instances`.
        instances: Raw annotations by type: "keypoints" as `[x, y, v, ...]`, "mask" as polygons, an
            RLE or pixels, "parsing" as (H, W) labels, and "uv" as a DensePose entry.
        image_id: The image's id in the annotation file.
        score: The detector's confidence in the box.
        flip_map: The pairs of parsing labels that a mirror exchanges.
        uv_root: The folder that holds DensePoseData/UV_data.
    """

    def __init__(
        self,
        bbox: Any,
        image_size: SizeLike,
        labels: Values,
        ann_types: Iterable[str] | None = None,
        instances: Mapping[str, Any] | None = None,
        *,
        image_id: int | str = -1,
        score: float = 1.0,
        flip_map: Sequence[Sequence[int]] = (),
        uv_root: UvRoot = None,
    ):
        self.bbox = np.asarray(bbox, np.float32).reshape(4).copy()
        self.size = self.image_size = _base.as_size(image_size)
        self.labels = labels
        self.instances = dict(instances or {})
        self.ann_types = set(self.instances if ann_types is None else ann_types)
        self.image_id = image_id
        self.score = score
        self.flip_map = flip_map
        self.uv_root = uv_root
        used = {kind: self.instances.get(kind) for kind in self.ann_types}
        points, mask, parsing, uv = map(used.get, ("keypoints", "mask", "parsing", "uv"))
        self.keypoints = None if points is None else HeatMapKeypoints(points)
        self.mask = None if mask is None else _pixels_of(mask, self.size)
        self.parsing: np.ndarray | None = None if parsing is None else np.asarray(parsing, np.uint8)
        # `uv` and `uv_mask` are relative to the box until the warp, and then to the crop.
        self.uv: np.ndarray | None
        self.uv_mask: np.ndarray | None
        self.uv, self.uv_mask = (None, None) if uv is None else _densepose.decode(uv)
        self._uv_box: np.ndarray | None = self.bbox.astype(np.float64)
        self.center: np.ndarray | None = None
        self.scale: np.ndarray | None = None
        self.rotation = 0.0
        self.pixel_std = 200.0
        self.trans: np.ndarray | None = None
        self.heatmaps: np.ndarray | None = None
        self.weights: np.ndarray | None = None
        self._other_labels: dict[str, np.ndarray] = {}  # SimCC's, or those for regression

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return f"KeypointsInstance(bbox={self.bbox.tolist()}, size={self.size})"


def _pixels_of(mask: Any, size: Size) -> np.ndarray:
    if isinstance(mask, list):
        return Rings.from_lists([mask]).rasterize(*size)[0]
    return np.ascontiguousarray(decode_rle(mask) if isinstance(mask, dict) else mask, np.uint8)
