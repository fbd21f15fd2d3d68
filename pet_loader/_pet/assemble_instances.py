"""The targets of a batch of object crops: what to execute, and the tensors of each object."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from dali_pipes.layers import Layer
from dali_pipes.program import Program
from dali_pipes.target_plan import Layout, TargetPlan, label_shapes
from dali_pipes.views import part_of
from pet_loader._pet.assemble import Results, assemble, id_column, keypoint_fields
from pet_loader._plan.recording import Instances
from pet_loader._plan.samples import Samples
from pet_loader._plan.structures import instance_target
from pet_loader.engine._annotations import AnnotationWork
from pet_loader.engine._work import Work
from pet_loader.structures import ImageContainer, _densepose
from pet_loader.structures._container import Deferred
from pet_loader.transforms._direct_instance import LABEL_KEYS
from pet_loader.transforms._instance_planes import PLANE_TYPES, move_planes

_ALWAYS = "label", "image_id", "center", "scale", "score", "bbox"
_FLAG_OF_1 = np.array([np.inf, np.inf, 1], np.float32)  # for any labelled joint, as `joints_vis`


def instance_work(
    pixels: Program,
    samples: Samples,
    rows: slice,
    ops: np.ndarray,
    idxs: Sequence[int],
    planned: Instances,
) -> Work:
    """Returns the work for the batch that is `rows` of `samples`, whose steps are `ops`."""
    image_ids, kinds, count = samples.image_ids[rows], samples.schema.kinds, len(idxs)
    sizes = list(map(tuple, pixels.output_wh.tolist()))
    columns = {
        "center": planned.center,
        "scale": planned.scale,
        "score": samples.scores,
        "bbox": samples.boxes,
    }
    copied = {key: np.asarray(column)[rows].astype(np.float32) for key, column in columns.items()}
    copied |= {"label": samples.labels[rows], **id_column(image_ids)}
    dense: dict[str, Layout] = {
        name: ((count, *sizes[0][::-1]), np.dtype(dtype))
        for name, dtype in PLANE_TYPES.items()
        if name.removesuffix("_mask") in kinds
    }
    if "uv" in kinds:
        copied["uv"] = np.empty((count, 5, _densepose.MAX_POINTS), np.float32)
    plan = TargetPlan(ops=ops, object_starts=np.arange(count + 1), copied=copied, dense=dense)
    sources = {key: key for key in (*dense, "uv", *_ALWAYS) if key in dense or key in copied}
    if samples.keypoints is not None:
        labels = planned.joint_labels
        fields = keypoint_fields(samples, rows)
        fields["keypoints"] = np.minimum(fields["keypoints"], _FLAG_OF_1)
        plan = replace(plan, joint_labels=labels, **fields)
        names = {} if labels is None else label_shapes(labels)
        sources = {LABEL_KEYS[name]: name for name in names} | sources | {"joints": "keypoints"}

    def load(row: int) -> list[Layer]:
        instance = instance_target(samples, rows.start + row)
        layers = move_planes(instance, ops[row], sizes[row])
        if instance.uv is not None:
            copied["uv"][row] = _densepose.padded(instance.uv)
        return [Layer(name, row, source) for name, source in layers.items()]

    def targets(results: Results, device: torch.device) -> list[ImageContainer]:
        entries = {
            key: Deferred(partial(part_of, results, name), device) for key, name in sources.items()
        }
        containers = ImageContainer._rows(sizes, entries)
        if "image_id" not in sources:
            for container, image_id in zip(containers, image_ids, strict=True):
                container["image_id"] = image_id
        return containers

    loads = [partial(load, row) for row in range(count)] if dense else []
    build = partial(assemble, pixels, idxs, targets, sources)
    return Work(
        pixels=(pixels,), targets=AnnotationWork(plan, loads, pixels.erased), assemble=build
    )
