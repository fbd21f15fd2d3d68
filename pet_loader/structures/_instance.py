"""The target of a top-down model: one object, on its way to a warped crop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pet_loader.structures import _base
from pet_loader.structures._heatmaps import check_heatmaps, render_heatmaps
from pet_loader.structures._keypoints import NO_PAIRS, PERSON_PARTNERS


class HeatMapKeypoints:
    """One object's keypoints, as (K, 3) float32 arrays `joints` and `joints_vis`.

    A joint is (x, y, 0). Its visibility is (1, 1, 0) if it is labelled, even as hidden, else 0.

    Args:
        keypoints: K triples of x, y and COCO's visibility. They are copied.
        flip_inds: The joint that a mirror exchanges each with. The default is COCO's.
    """

    def __init__(self, keypoints: Any, *, flip_inds: Sequence[int] | None = None):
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
            raise ValueError(NO_PAIRS)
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
        return render_heatmaps(
            self._points(), size_wh=heatmap_size, image_wh=train_size, sigma=sigma
        )

    def __len__(self) -> int:
        return len(self.joints)


class KeypointsInstance:
    """One object. The instance transforms update it in place.

    They set `center`, `scale`, `rotation` (degrees) and `trans` (2 x 3, source to crop), move
    `keypoints`, and store `heatmaps` and `weights`.

    Args:
        bbox: x, y, width and height in the source image.
        image_size: (width, height) of that image.
        labels: The object's class.
        ann_types: The annotation types in use; by default those in `instances`.
        instances: Raw annotations by type, such as `{"keypoints": [x, y, v, ...]}`.
        image_id: The image's id in the annotation file.
        score: The detector's confidence in the box.
    """

    def __init__(
        self,
        bbox: Any,
        image_size: Any,
        labels: Any,
        ann_types: Iterable[str] | None = None,
        instances: Mapping[str, Any] | None = None,
        *,
        image_id: int | str = -1,
        score: float = 1.0,
    ):
        self.bbox = np.asarray(bbox, np.float32).reshape(4).copy()
        self.size = self.image_size = _base.as_size(image_size)
        self.labels = labels
        self.instances = dict(instances or {})
        self.ann_types = set(self.instances if ann_types is None else ann_types)
        self.image_id = image_id
        self.score = score
        points = self.instances.get("keypoints") if "keypoints" in self.ann_types else None
        self.keypoints = None if points is None else HeatMapKeypoints(points)
        self.center: np.ndarray | None = None
        self.scale: np.ndarray | None = None
        self.rotation = 0.0
        self.pixel_std = 200.0
        self.trans: np.ndarray | None = None
        self.heatmaps: np.ndarray | None = None
        self.weights: np.ndarray | None = None

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return f"KeypointsInstance(bbox={self.bbox.tolist()}, size={self.size})"
