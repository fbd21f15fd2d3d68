"""Keypoints of all objects in an image."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch

from pet_loader.errors import ConfigError
from pet_loader.structures import _base
from pet_loader.structures._base import (
    BoxLike,
    Device,
    Rows,
    SizeLike,
    Structure,
    Values,
)

NO_VERTICAL_FLIP = "Keypoints cannot be flipped vertically."


def no_pairs() -> ConfigError:
    """Returns the error for mirroring keypoints that have no partners."""
    return ConfigError(
        "These keypoints cannot be mirrored, because their left/right pairs are unknown. Name them "
        "left_* and right_*, at the same positions in every category, or give the dataset "
        "annotation_fields={'keypoints': {'flip_map': [[1, 2], ...]}}, or turn flipping off.",
        kind="flip-pairs",
    )


class Keypoints(Structure):
    """An (n, K, 3) float32 tensor of x, y and visibility; 0 means unlabelled.

    Args:
        keypoints: (n, K, 3) or (n, 3K) values. A float32 tensor is not copied.
        size: (width, height) of the image.
        mode: Kept for the caller; it has no effect.
        to_remove: 1 to mirror about `width - 1`, as maskrcnn-benchmark does.
        flip_inds: The keypoint that a mirror exchanges each with. The default is `FLIP_INDS`.
    """

    NAMES: ClassVar[Sequence[str]] = ()
    FLIP_INDS: ClassVar[Any] = None

    def __init__(
        self,
        keypoints: Values,
        size: SizeLike,
        mode: str | None = None,
        *,
        to_remove: int = 0,
        flip_inds: Sequence[int] | None = None,
    ):
        points = torch.as_tensor(keypoints, dtype=torch.float32)
        if points.ndim != 3:
            count = points[0].numel() // 3 if len(points) else len(self.NAMES)
            points = points.reshape(len(points), count, 3)
        self.keypoints = points
        self.size = _base.as_size(size)
        self.mode = mode
        self.to_remove = to_remove
        self.flip_inds = self.FLIP_INDS if flip_inds is None else flip_inds

    def resize(self, size: SizeLike) -> Self:
        """Returns the keypoints for an image of the new (width, height)."""
        size = _base.as_size(size)
        rx, ry = _base.ratios(self.size, size)
        x, y, v = self.keypoints.unbind(dim=2)
        return self._with(keypoints=torch.stack([x * rx, y * ry, v], dim=2), size=size)

    def transpose(self, method: int) -> Self:
        """Returns the keypoints of the mirrored image, with left and right exchanged."""
        _base.check_flip(method)
        if method != _base.FLIP_LEFT_RIGHT:
            raise NotImplementedError(NO_VERTICAL_FLIP)
        if not len(self):
            return self._with()
        if self.flip_inds is None or len(self.flip_inds) != self.keypoints.shape[1]:
            raise no_pairs()
        partners = _base.sent(torch.as_tensor(self.flip_inds), self.keypoints.device)
        x, y, v = self.keypoints[:, partners].unbind(dim=2)
        points = torch.stack([self.size[0] - x - self.to_remove, y, v], dim=2)
        return self._with(keypoints=points.masked_fill((v == 0)[..., None], 0))

    def crop(self, box: BoxLike) -> Self:
        """Returns the keypoints in a window (left, top, right, bottom); those outside become 0."""
        left, top, right, bottom = _base.as_box(box)
        x, y, v = self.keypoints.unbind(dim=2)
        outside = (x < left) | (x > right) | (y < top) | (y > bottom)
        points = torch.stack([x - left, y - top, v], dim=2).masked_fill(outside[..., None], 0)
        return self._with(keypoints=points, size=(right - left, bottom - top))

    def to(self, device: Device, **options: Any) -> Self:
        """Returns the keypoints on `device`."""
        return self._with(keypoints=self.keypoints.to(device, **options))

    def __len__(self) -> int:
        return self.keypoints.shape[0]

    def _select(self, rows: Rows) -> Self:
        return self._with(keypoints=_base.take(self.keypoints, rows))


_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
PERSON_PARTNERS = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)


class PersonKeypoints(Keypoints):
    """COCO's 17 keypoints of a person."""

    NAMES: ClassVar[Sequence[str]] = [
        "nose",
        *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")),
    ]
    FLIP_INDS = torch.tensor(PERSON_PARTNERS)
