"""The last step of a pipeline, which turns a results dict into inputs and a data sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dali_pipes.kernels.points import POINTS, Scan
from pet_loader.errors import with_kind
from pet_loader.openmmlab._toolbox import (
    NotBuiltIn,
    PackingStep,
    Results,
    checked,
    installed_scope,
    names,
    warn_of_absent,
)
from pet_loader.pointcloud._planned import ScanPlanner
from pet_loader.pointcloud._points import LiDARPoints
from pet_loader.pointcloud._structures import Wrapping
from pet_loader.pointcloud._transform import MASKS, finish_masks, masks_in

_META_KEYS = (
    *("lidar_path", "num_pts_feats", "sample_idx", "transformation_3d_flow"),
    *("pcd_horizontal_flip", "pcd_vertical_flip", "pcd_rotation", "pcd_rotation_angle"),
    *("pcd_scale_factor", "pcd_trans"),
)


class Pack3DDetInputs(PackingStep):
    """Returns `{"inputs": {"points": float32 (N, D)}, "data_samples": Det3DDataSample}`.

    Args:
        keys: Any of "points", "pts_semantic_mask" and "pts_instance_mask". The masks become int64
            fields of `gt_pts_seg`. An absent key is skipped, with a warning.
        meta_keys: The metainfo, as far as the sample has it.
    """

    _planner_type = ScanPlanner

    def __init__(self, keys: Sequence[str], meta_keys: Sequence[str] = _META_KEYS):
        self.keys = checked(self, "keys", keys, names)
        self.meta_keys = checked(self, "meta_keys", meta_keys, names)
        if installed_scope() and not {POINTS, *MASKS}.issuperset(self.keys):
            raise NotBuiltIn(f"Pack3DDetInputs has no place for all of {self.keys}.")

    def transform(self, results: Results) -> Results:
        scan, wrapping = self._parts(results)
        arrays = scan.evaluate().items()
        return wrapping.around({k: torch.from_numpy(np.ascontiguousarray(v)) for k, v in arrays})

    def _parts(self, results: Results) -> tuple[Scan, Wrapping]:
        warn_of_absent(self, "keys", self.keys, results)
        keys = [key for key in self.keys if key in results]
        if unknown := [key for key in keys if key not in (POINTS, *MASKS)]:
            message = (
                f"Pack3DDetInputs has no place for {unknown}, only for {[POINTS, *MASKS]}. Other "
                "values can go in meta_keys."
            )
            raise with_kind(NotImplementedError(message), "config")
        points: Any = results.get(POINTS, np.empty((0, 3)))
        if not isinstance(points, LiDARPoints):
            points = LiDARPoints(getattr(points, "tensor", points))
        masks = {key: mask for key, mask in masks_in(results).items() if key in keys}
        finish_masks(results.get("eval_ann_info") or {})
        metainfo = {key: results[key] for key in self.meta_keys if key in results}
        finish_masks(metainfo)
        wrapping = Wrapping(
            keys=[key for key in keys if key == POINTS or key in masks],
            metainfo=metainfo,
            eval_ann_info=results.get("eval_ann_info"),
        )
        return Scan(points._rows, masks), wrapping
