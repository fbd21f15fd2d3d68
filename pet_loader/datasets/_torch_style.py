"""The base of datasets whose items have torchvision's form, not Pet's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pet_loader._plan.tv_targets import host_target
from pet_loader.datasets._base import PlannedDataset
from pet_loader.transforms._base import as_torchvision_calls
from pet_loader.transforms._direct import lending
from pet_loader.transforms._torchvision.calling import minding_keypoints, with_each_replaced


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
        image, target = self._item(idx)
        if self.transform is not None:
            with as_torchvision_calls():
                image = self.transform(image)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if (steps := self.transforms) is None:
            return image, target
        if "keypoints" in self._schema.kinds:
            partners = self._schema.partners
            steps = with_each_replaced(steps, partial(minding_keypoints, partners=partners))
        with lending(self, idx):
            return steps(image, target)

    def _item(self, idx: int) -> tuple[Any, Any]:
        samples = self._samples(np.array([idx]))
        if samples.boxes is None:
            return self.pull_image(idx), int(samples.labels[0])
        return self.pull_image(idx), {"image_id": samples.image_ids[0], **host_target(samples, 0)}
