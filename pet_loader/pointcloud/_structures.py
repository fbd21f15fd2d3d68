"""The records that a batch holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from dali_pipes.kernels.points import POINTS
from pet_loader.openmmlab._toolbox import DataElement, Results, toolbox_class


class PointData(DataElement):
    """Fields with one value for each point, such as `pts_semantic_mask`."""

    _toolbox_class = "mmdet3d.structures.PointData"


class Det3DDataSample(DataElement):
    """What goes with one cloud: `gt_pts_seg`, `eval_ann_info`, and the metainfo."""

    _toolbox_class = "mmdet3d.structures.Det3DDataSample"

    def _in_toolbox(self, scope: str) -> Any:
        twin, no_objects = (
            super()._in_toolbox(scope),
            toolbox_class("mmengine.structures.InstanceData"),
        )
        twin.gt_instances_3d, twin.gt_instances = no_objects(), no_objects()  # as upstream packs
        return twin


@dataclass(frozen=True, kw_only=True)
class Wrapping:
    """All of a sample but its per-point arrays."""

    keys: list[str]
    metainfo: Results
    eval_ann_info: Results | None

    def around(self, tensors: Mapping[str, torch.Tensor]) -> Results:
        """Returns the sample that holds the tensors of its keys."""
        masks = PointData()
        masks.set_data({key: tensors[key] for key in self.keys if key != POINTS})
        sample = Det3DDataSample(
            metainfo=self.metainfo, gt_pts_seg=masks, eval_ann_info=self.eval_ann_info
        )
        inputs = {POINTS: tensors[POINTS]} if POINTS in self.keys else {}
        return {"inputs": inputs, "data_samples": sample}
