"""The fast path: plans many batches at once, and cuts the plan into work for the engine."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from dali_pipes.plan import PixelPlan
from pet_loader._assemble import image_work, instance_work
from pet_loader._job import Batch, Job
from pet_loader.datasets import COCODataset, COCOInstanceDataset, ConcatDataset
from pet_loader.datasets._samples import Samples
from pet_loader.engine._draws import Draws
from pet_loader.engine._execute import Work
from pet_loader.errors import ConfigError
from pet_loader.transforms._base import Transform, flatten, is_built_in, plan_steps
from pet_loader.transforms._planner import Instances, Planner

_CHUNK_SAMPLES = 512  # a NumPy call costs the same for 2 samples as for hundreds


class OffFastPath(Exception):
    """Says why a dataset cannot be planned."""


def plannable_steps(job: Job) -> list[Transform]:
    """Returns the dataset's transforms, after a trial plan that shows faults in their order.

    Raises:
        OffFastPath: The dataset or a transform runs code of the user's.
    """
    first, *others = _members(job.dataset)
    if job.form != "container" and (first._schema.instances or not first._schema.objects):
        raise ConfigError(
            f"DATA.FORMAT.TARGET: {job.form} needs per-image boxes: a coco_dataset with "
            "MODEL.HAS_BOX."
        )
    steps = list(flatten(first.transforms))
    for step in steps:
        if not is_built_in(step):
            name = getattr(step, "__qualname__", type(step).__name__)
            raise OffFastPath(f"the step {name} is not a built-in transform")
    for other in others:
        if other._schema != first._schema or _recipe(other) != _recipe(first):
            raise OffFastPath("the joined datasets differ in their transforms or targets")

    plan = _plan(first._samples(np.arange(0)), steps, Draws.of(0, []))
    if plan.format is None:
        raise ValueError(
            "The dataset's transforms give no tensor, so its images cannot be batched. Add "
            "to_tensor (ToTensor), or BGR_Normalize for instances."
        )
    if plan.instances is not None and not plan.instances.extracted:
        raise OffFastPath("the transforms do not end with ExtractTargetTensor")
    return steps


def plan_batches(job: Job, steps: Sequence[Transform], batches: Iterator[Batch]) -> Iterator[Work]:
    """Yields the work of each batch."""
    while chunk := list(islice(batches, max(_CHUNK_SAMPLES // job.batch_size, 1))):
        samples = job.dataset._samples(np.array([idx for _, idxs in chunk for idx in idxs]))
        places = [place for batch in chunk for place in job.places(batch)]
        plan = _plan(samples, steps, Draws.of(job.seed, places))
        if plan.format is None:
            raise ValueError("The transforms give no tensor.")
        pixels = PixelPlan(
            paths=samples.paths.tolist(),
            source_wh=samples.size_wh,
            steps=tuple(plan.steps),
            output_wh=plan.size_wh,
            format=plan.format,
            size_divisible=job.size_divisible,
            exif_orientation=samples.schema.exif_orientation,
        )
        samples, ops, first = samples.keep(plan.kept), plan.ops(), 0
        for _, idxs in chunk:
            rows = slice(first, first + len(idxs))
            first = rows.stop
            if plan.instances is None:
                yield image_work(pixels.rows(rows), samples, rows, ops[rows], idxs, job.form)
            else:
                yield instance_work(
                    pixels.rows(rows), samples, rows, ops[rows], idxs, plan.instances
                )


def _plan(samples: Samples, steps: Sequence[Transform], draws: Draws) -> Planner:
    schema = samples.schema
    instances = Instances(boxes_xywh=samples.boxes, image_ids=samples.image_ids.tolist())
    plan = Planner(
        samples.size_wh,
        boxes=samples.boxes,
        object_starts=samples.object_starts,
        to_remove=schema.to_remove,
        keypoints=schema.keypoint_count > 0,
        paired=schema.partners is not None,
        instances=instances if schema.instances else None,
    )
    if not schema.instances:
        plan.clip()
    plan_steps(steps, plan, draws)
    return plan


def _members(dataset: Any) -> list[Any]:
    """Returns the datasets behind `dataset`, if all of them load items the way ours do."""
    for ours in COCODataset, COCOInstanceDataset, ConcatDataset:
        if isinstance(dataset, ours):
            for method in "__getitem__", "__len__", "pull_image":
                if getattr(type(dataset), method, None) is not getattr(ours, method, None):
                    raise OffFastPath(f"{type(dataset).__name__} has its own {method}")
            if isinstance(dataset, ConcatDataset):
                return [member for part in dataset.datasets for member in _members(part)]
            return [dataset]
    raise OffFastPath(f"{type(dataset).__name__} is not one of pet_loader's datasets")


def _recipe(dataset: Any) -> list[Any]:
    steps = flatten(dataset.transforms)
    return [(type(step), vars(step)) if is_built_in(step) else None for step in steps]
