"""The baseline's per-image targets. As in Pet, they are torch tensors, one for each polygon."""

import random
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch.nn import functional

FLIP_INDS = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


@dataclass
class Target:
    """Labels, xyxy boxes, and perhaps polygons and keypoints."""

    CROP_REDRAWS: ClassVar[int] = 50

    size: tuple[int, int]
    to_remove: int
    labels: torch.Tensor
    boxes: torch.Tensor
    polygons: list[list[torch.Tensor]] | None
    keypoints: torch.Tensor | None

    def resize(self, size: tuple[int, int]) -> "Target":
        rx, ry = size[0] / self.size[0], size[1] / self.size[1]
        ratios = torch.tensor([rx, ry])
        return replace(
            self,
            size=size,
            boxes=self.boxes * ratios.repeat(2),
            polygons=self._each_polygon(lambda points: points * ratios),
            keypoints=None
            if self.keypoints is None
            else self.keypoints * torch.tensor([rx, ry, 1]),
        )

    def flip(self, axis: int) -> "Target":
        side = self.size[axis] - self.to_remove

        def mirrored(points: torch.Tensor) -> torch.Tensor:
            points = points.clone()
            points[..., axis] = side - points[..., axis]
            return points

        boxes, keypoints = self.boxes.clone(), self.keypoints
        boxes[:, [axis, axis + 2]] = (self.size[1] if axis else side) - boxes[:, [axis + 2, axis]]
        if keypoints is not None:
            keypoints = mirrored(keypoints[:, FLIP_INDS])
            keypoints[keypoints[..., 2] == 0] = 0
        return replace(
            self, boxes=boxes, polygons=self._each_polygon(mirrored), keypoints=keypoints
        )

    def crop(self, left: int, top: int, size: tuple[int, int]) -> "Target":
        corner, limit, keypoints = torch.tensor([left, top]), torch.tensor(size), self.keypoints
        if keypoints is not None:
            keypoints = keypoints - torch.tensor([left, top, 0])
            keypoints[((keypoints[..., :2] < 0) | (keypoints[..., :2] > limit)).any(dim=2)] = 0
        return replace(
            self,
            size=size,
            boxes=torch.minimum((self.boxes - corner.repeat(2)).clamp(min=0), limit.repeat(2)),
            polygons=self._each_polygon(lambda points: points - corner),
            keypoints=keypoints,
        )

    def try_crop(
        self, left: int, top: int, size: tuple[int, int], block: Any
    ) -> tuple["Target", bool]:
        """Returns the objects that survive a `RANDOM_CROP` window, and whether it will do."""
        cropped = self.crop(left, top, size)
        centres = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2 - torch.tensor([left, top])
        kept = ((centres > 0) & (centres < torch.tensor(size))).all(dim=1)
        kept &= cropped.areas() >= random.choice(block.IOU_THS) * self.areas()
        return cropped.select(kept), bool(kept.any()) or not len(kept)

    def clip(self) -> "Target":
        """Clips the boxes to the image, and drops the objects that leaves empty."""
        boxes = torch.minimum(self.boxes.clamp(min=0), torch.tensor(self.size * 2) - self.to_remove)
        return replace(self, boxes=boxes).select((boxes[:, 2:] > boxes[:, :2]).all(dim=1))

    def join(self, other: "Target") -> "Target":
        joined = replace(
            self,
            labels=torch.cat([self.labels, other.labels]),
            boxes=torch.cat([self.boxes, other.boxes]),
        )
        if self.polygons is not None and other.polygons is not None:
            joined.polygons = self.polygons + other.polygons
        if self.keypoints is not None and other.keypoints is not None:
            joined.keypoints = torch.cat([self.keypoints, other.keypoints])
        return joined

    def areas(self) -> torch.Tensor:
        return (self.boxes[:, 2:] - self.boxes[:, :2] + self.to_remove).prod(dim=1)

    def select(self, kept: torch.Tensor) -> "Target":
        rows = kept.nonzero()[:, 0].tolist()
        return replace(
            self,
            labels=self.labels[kept],
            boxes=self.boxes[kept],
            polygons=None if self.polygons is None else [self.polygons[row] for row in rows],
            keypoints=None if self.keypoints is None else self.keypoints[kept],
        )

    def to(self, device: torch.device) -> "Target":
        """Moves everything but the polygons, which Pet leaves on the host."""
        keypoints = None if self.keypoints is None else self.keypoints.to(device)
        labels, boxes = self.labels.to(device), self.boxes.to(device)
        return replace(self, labels=labels, boxes=boxes, keypoints=keypoints)

    def _each_polygon(self, change: Any) -> list[list[torch.Tensor]] | None:
        if self.polygons is None:
            return None
        return [[change(points) for points in rings] for rings in self.polygons]


@dataclass
class LabelMap:
    """A class for each pixel, as uint8 of shape (1, H, W)."""

    CROP_REDRAWS: ClassVar[int] = 10

    semseg: torch.Tensor
    ignore_label: int

    def resize(self, size: tuple[int, int]) -> "LabelMap":
        return replace(self, semseg=functional.interpolate(self.semseg[None], size[::-1])[0])

    def flip(self, axis: int) -> "LabelMap":
        return replace(self, semseg=self.semseg.flip(2 - axis))

    def try_crop(
        self, left: int, top: int, size: tuple[int, int], block: Any
    ) -> tuple["LabelMap", bool]:
        """Returns a `RANDOM_CROP` window, and whether its classes are mixed enough."""
        _, height, width = self.semseg.shape
        margins = -left, left + size[0] - width, -top, top + size[1] - height  # negative ones cut
        cropped = replace(
            self, semseg=functional.pad(self.semseg, margins, value=self.ignore_label)
        )
        if block.CAT_MAX_THS >= 1:
            return cropped, True
        counts = torch.bincount(cropped.semseg.ravel(), minlength=256)
        counts[block.IGNORE_LABEL] = 0
        return cropped, bool(counts.max() < block.CAT_MAX_THS * counts.sum())

    def to(self, device: torch.device) -> "LabelMap":
        return replace(self, semseg=self.semseg.to(device))


class NoGeometry:
    """Stands in for a class label, which no transform changes."""

    CROP_REDRAWS = 0

    def resize(self, size: tuple[int, int]) -> "NoGeometry":
        return self

    def flip(self, axis: int) -> "NoGeometry":
        return self

    def try_crop(self, *window: Any) -> tuple["NoGeometry", bool]:
        return self, True
