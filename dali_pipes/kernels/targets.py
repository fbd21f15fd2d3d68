"""Executes a target plan with kernels: one upload, then one launch for each kind of target."""

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch, dense
from dali_pipes.target_plan import Heatmaps, JointLabels, Layout, SimCC, TargetPlan, label_shapes

_FLOAT = np.dtype(np.float32)


def run_kernels(plan: TargetPlan, device: torch.device, launch: Launch) -> Arena:
    """Returns the plan's copied arrays and its results, queued on the current stream.

    The results are "boxes", "keypoints", "vertices", the joint labels, the separable maps and
    the dense stacks, as planned.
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
    shapes = {} if plan.joint_labels is None else label_shapes(plan.joint_labels)
    outputs |= {name: ((objects, joints, *shape), _FLOAT) for name, shape in shapes.items()}
    for name, (along_x, along_y) in plan.separable.items():
        uploads |= {f"{name}.x": along_x, f"{name}.y": along_y}
        outputs[name] = (*along_y.shape, along_x.shape[-1]), _FLOAT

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
    if plan.joint_labels is not None and objects * joints:
        kernel, settings = _labelling(plan.joint_labels)
        launch(kernel, objects * joints, (at("keypoints"), *map(at, shapes), *settings))
    for name, (along_x, along_y) in plan.separable.items():
        width, height = along_x.shape[-1], along_y.shape[-1]
        arrays = at(f"{name}.x"), at(f"{name}.y"), at(name)
        launch("multiply_axes", along_x.size // width, (*arrays, np.int32(width), np.int32(height)))
    return arena


def _labelling(labels: JointLabels) -> tuple[str, list[np.generic]]:
    """Returns the kernel that makes some labels, and its arguments after the arrays."""
    if isinstance(labels, Heatmaps):
        whole, reals = (*labels.size_wh, labels.udp), (*labels.stride_xy, labels.sigma)
        return "draw_heatmaps", [*map(np.int32, whole), *map(np.float64, reals)]
    if isinstance(labels, SimCC):
        reals = labels.split_ratio, *labels.sigma_xy, *labels.peak_xy
        return "draw_simcc", [*map(np.int32, labels.bins_xy), *map(np.float32, reals)]
    return "write_shares", [*map(np.float32, labels.image_wh)]
