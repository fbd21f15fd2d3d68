"""Executes a target plan with kernels: one upload, then one launch for each kind of target."""

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch, dense
from dali_pipes.target_plan import Layout, TargetPlan

_FLOAT = np.dtype(np.float32)


def run_kernels(plan: TargetPlan, device: torch.device, launch: Launch) -> Arena:
    """Returns the plan's copied arrays and its results, queued on the current stream.

    The results are "boxes", "keypoints", "vertices", "heatmaps", "weights" and the dense stacks,
    as planned.
    """
    kinds = {
        "boxes": (plan.boxes, plan.object_starts),
        "keypoints": (plan.keypoints, plan.object_starts),
        "vertices": (plan.vertices, plan.vertex_starts),
    }
    uploads = {**plan.copied, "ops": np.asarray(plan.ops, _FLOAT)}
    outputs: dict[str, Layout] = {}
    for kind, (values, starts) in kinds.items():
        if values is not None:
            uploads[f"{kind}.source"] = np.asarray(values, _FLOAT)
            uploads[f"{kind}.starts"] = np.asarray(starts, np.int32)
            outputs[kind] = values.shape, _FLOAT
    objects, joints = (0, 0) if plan.keypoints is None else plan.keypoints.shape[:2]
    partners = np.arange(joints) if plan.partners is None else plan.partners
    uploads["partners"] = np.asarray(partners, np.int32)
    if plan.heatmaps is not None:
        outputs["heatmaps"] = (objects, joints, *plan.heatmaps.size_wh[::-1]), _FLOAT
        outputs["weights"] = (objects, joints, 1), _FLOAT

    arena = Arena(uploads | dense.pack(plan), device, outputs | plan.dense)
    if plan.layers:
        dense.draw(plan, arena, launch)
    at = arena.pointer
    rows, slots = plan.ops.shape[:2]
    for kind, (values, _) in kinds.items():
        if values is not None and values.size:
            arrays = at(f"{kind}.starts"), at(f"{kind}.source"), at(kind)
            extra = (np.int32(joints), at("partners")) if kind == "keypoints" else ()
            launch(f"transform_{kind}", rows, (at("ops"), np.int32(slots), *arrays, *extra))
    if plan.heatmaps is not None and objects * joints:
        (width, height), (image_w, image_h) = plan.heatmaps.size_wh, plan.heatmaps.image_wh
        grid = map(np.int32, (width, height, image_w // width, image_h // height))
        arrays = at("keypoints"), at("heatmaps"), at("weights")
        launch("draw_heatmaps", objects * joints, (*arrays, *grid, np.float64(plan.heatmaps.sigma)))
    return arena
