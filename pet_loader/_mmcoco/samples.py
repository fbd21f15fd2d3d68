"""The records inside a data sample, for use without the toolbox."""

import numpy as np
import torch

from pet_loader._base.user_code import built_in
from pet_loader.openmmlab._toolbox import DataElement


@built_in
class InstanceData(DataElement):
    """Fields with one value for each object."""

    _toolbox_class = "mmengine.structures.InstanceData"

    def __len__(self) -> int:
        return len(next(iter(self._data.values()), ()))


@built_in
class PixelData(DataElement):
    """Fields of the shape (C, H, W)."""

    _toolbox_class = "mmengine.structures.PixelData"


def images_of(batch: torch.Tensor, size_wh: np.ndarray) -> list[torch.Tensor]:
    """Returns the (3, H, W) views of a padded batch's images."""
    pairs = zip(batch.unbind(), size_wh.tolist(), strict=True)
    whole = list(batch.shape[:1:-1])
    return [image if size == whole else image[:, : size[1], : size[0]] for image, size in pairs]
