"""The base of datasets whose items have torchvision's form, not Pet's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pet_loader._plan.samples import Samples
from pet_loader.datasets._base import PlannedDataset


class TorchStyleDataset(PlannedDataset):
    """Items are `(PIL image, label)`, or `(PIL image, dict)` if the schema has boxes.

    The dict has "image_id", "boxes" and "labels"; "masks" with polygons; and "keypoints" and
    "visibility" with keypoints. `transform` is called on the image, `target_transform` on the
    target, and `transforms` on both. Only torchvision's kinds of target need torchvision.
    """

    transforms: Callable[..., Any] | None = None
    transform: Callable[..., Any] | None = None
    target_transform: Callable[..., Any] | None = None

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        idx = self._checked(idx)
        samples = self._samples(np.array([idx]))
        image, target = self.pull_image(idx), torchvision_target(samples, 0)
        if self.transform is not None:
            image = self.transform(image)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target


def torchvision_target(samples: Samples, row: int) -> int | dict[str, Any]:
    """Returns one row's untransformed target. Its boxes are as `samples` has them."""
    objects, (width, height) = samples.objects(row), samples.size(row)
    if samples.boxes is None:
        return int(samples.labels[objects.start])
    from torchvision import tv_tensors

    target = {
        "image_id": samples.image_ids[row],
        "boxes": tv_tensors.BoundingBoxes(
            samples.boxes[objects], format="XYXY", canvas_size=(height, width)
        ),
        "labels": torch.from_numpy(samples.labels[objects]),
    }
    if samples.rings is not None:
        rings = samples.rings.span(objects.start, objects.stop)
        target["masks"] = tv_tensors.Mask(rings.rasterize(width, height))
    if samples.keypoints is not None:
        points = torch.from_numpy(samples.keypoints[objects])
        xy = points[..., :2].contiguous()
        target["keypoints"] = tv_tensors.KeyPoints(xy, canvas_size=(height, width))
        target["visibility"] = points[..., 2].to(torch.int64)
    return target
