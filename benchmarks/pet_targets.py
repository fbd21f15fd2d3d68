"""The baseline's per-image target. As in Pet, it is torch tensors, one for each polygon."""

from dataclasses import dataclass, replace
from typing import Any

import torch

FLIP_INDS = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


@dataclass
class Target:
    """Labels, xyxy boxes, and perhaps polygons and keypoints."""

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
