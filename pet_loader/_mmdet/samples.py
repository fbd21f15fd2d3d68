"""The records of a detection sample, for use without the toolbox."""

from typing import Any

from pet_loader._base.user_code import built_in
from pet_loader.openmmlab._toolbox import DataElement, toolbox_class


@built_in
class DetDataSample(DataElement):
    """What goes with one image: `gt_instances`, `ignored_instances`, `gt_sem_seg` and metainfo."""

    _toolbox_class = "mmdet.structures.DetDataSample"


@built_in
class HorizontalBoxes(DataElement):
    """An (n, 4) `tensor` of xyxy boxes."""

    _toolbox_class = "mmdet.structures.bbox.HorizontalBoxes"

    def __len__(self) -> int:
        return len(self.tensor)

    def _in_toolbox(self, scope: str) -> Any:
        return toolbox_class(self._toolbox_class)(self.tensor, clone=False)


@built_in
class BitmapMasks(DataElement):
    """An (n, `height`, `width`) uint8 array of `masks`, on the host."""

    _toolbox_class = "mmdet.structures.mask.BitmapMasks"

    def __len__(self) -> int:
        return len(self.masks)

    def _in_toolbox(self, scope: str) -> Any:
        twin = toolbox_class(self._toolbox_class)([], self.height, self.width)
        twin.masks = self.masks  # its constructor would copy them
        return twin


@built_in
class PolygonMasks(BitmapMasks):
    """`masks` has a list of flat x, y arrays for each object."""

    _toolbox_class = "mmdet.structures.mask.PolygonMasks"
