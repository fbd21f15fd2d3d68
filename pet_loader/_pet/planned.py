"""The fast path: plans many batches at once, and cuts the plan into work for the engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from dali_pipes.program import Op, Program
from pet_loader._base import ragged
from pet_loader._base.draws import Draws, draws_at
from pet_loader._base.pool import Pool
from pet_loader._base.user_code import users_methods
from pet_loader._cpu.targets import padded_edges
from pet_loader._pet.assemble_images import ImageBatch
from pet_loader._pet.assemble_instances import instance_work
from pet_loader._pet.job import Job
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.scene import Instances, Planner
from pet_loader.datasets import ConcatDataset
from pet_loader.datasets._base import PlannedDataset
from pet_loader.datasets._mosaic import mosaic_plan
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import Work
from pet_loader.errors import ConfigError
from pet_loader.structures._densepose import symmetry_tables
from pet_loader.structures._rings import NO_EDGES
from pet_loader.transforms import Flip
from pet_loader.transforms._base import Transform, flatten, is_built_in, plan_steps

_CHUNK_SAMPLES = 512
_SEMSEG_CHUNK_SAMPLES = 16  # a crop may have to hold their label maps


def plannable_steps(job: Job) -> list[Transform]:
    """Returns the dataset's transforms, after a trial plan that shows faults in their order.

    Raises:
        OffFastPath: The dataset or a transform runs code of the user's.
    """
    first, *others = members(job.dataset)
    schema = first._schema
    if job.form != "container" and (schema.instances or "bbox" not in schema.kinds):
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
        if other._schema != schema or _recipe(other) != _recipe(first):
            raise OffFastPath("the joined datasets differ in their transforms or targets")

    _, plan = _plan(first, np.arange(0), steps, draws_at(0, []), job.threads)
    if plan.format is None or plan.as_bgr_array:
        raise ConfigError(
            "The dataset's transforms give no tensor, so its images cannot be batched. Add "
            "to_tensor (ToTensor), or BGR_Normalize for instances."
        )
    if plan.instances is not None and (
        not plan.instances.extracted or plan.instances.matrix is None
    ):
        raise OffFastPath("the transforms lack Affine or ExtractTargetTensor")
    if "uv" in schema.kinds and any(isinstance(step, Flip) and step.flip for step in steps):
        symmetry_tables(schema.uv_root)  # say now if they are missing
    return steps


def chunk_samples(dataset: Any) -> int:
    """Returns about how many samples to plan at once."""
    has_semseg = "semseg" in members(dataset)[0]._schema.kinds
    return _SEMSEG_CHUNK_SAMPLES if has_semseg else _CHUNK_SAMPLES


def plan_chunk(job: Job, steps: Sequence[Transform], items: np.ndarray, draws: Draws) -> Planned:
    """Plans the samples with these dataset indices."""
    samples, plan = _plan(job.dataset, items, steps, draws, job.threads)
    _warn_of_idle_steps(job, steps)
    _warn_of_padding(job, samples.schema, plan.size_wh)
    pixels, ops = _pixel_plan(job, samples, plan), plan.ops()
    if plan.labels is not None:
        samples = replace(samples, labels=plan.labels).keep(plan.kept)
    if plan.instances is None and job.form != "torchvision":
        samples = _off_the_padding(samples, ops)

    def work_of(rows: slice) -> Work:
        idxs = items[rows].tolist()
        if plan.instances is None:
            return ImageBatch(pixels.rows(rows), samples, rows, ops[rows], job.form).work(idxs)
        return instance_work(pixels.rows(rows), samples, rows, ops[rows], idxs, plan.instances)

    return work_of


def gives_crops(schema: Schema) -> bool:
    """Tells whether the samples are for a model that takes one exact size, without padding."""
    return schema.instances or ("label" in schema.kinds and "bbox" not in schema.kinds)


def members(dataset: Any) -> list[Any]:
    """Returns the datasets behind `dataset`, if all of them load items the way ours do."""
    name = type(dataset).__name__
    if not isinstance(dataset, PlannedDataset | ConcatDataset):
        raise OffFastPath(f"{name} is not one of pet_loader's datasets")
    if replaced := users_methods(dataset, "__getitem__", "__len__", "pull_image"):
        raise OffFastPath(f"{name} has its own {replaced[0]}")
    for option in "load_bytes", "target_transform":
        if getattr(dataset, option, None):
            raise OffFastPath(f"{name} has {option}")
    if isinstance(dataset, ConcatDataset):
        return [member for part in dataset.datasets for member in members(part)]
    return [dataset]


def _off_the_padding(samples: Samples, ops: np.ndarray) -> Samples:
    """Cuts the polygons that are delivered as such. Those that are drawn get bounds instead."""
    if samples.rings is None or samples.dense is None or not (ops[..., 0] == Op.CROP).any():
        return samples
    edges = np.where(samples.dense[:, None], NO_EDGES, padded_edges(samples.size_wh, ops))
    return replace(samples, rings=samples.rings.within(edges[ragged.owners(samples.object_starts)]))


def _warn_of_idle_steps(job: Job, steps: Sequence[Transform]) -> None:
    first, *others = members(job.dataset)
    differ = any(_recipe(other) != _recipe(first) for other in others)
    if differ or list(flatten(first.transforms)) != list(steps):
        job.warn_once(
            "The dataset's transforms have changed, but this loader keeps those that it was built "
            "with. Build a new one."
        )


def _warn_of_padding(job: Job, schema: Schema, size_wh: np.ndarray) -> None:
    is_one_size = len(size_wh) > 1 and not np.ptp(size_wh, axis=0).any()
    if gives_crops(schema) and is_one_size and (size_wh[0] % max(job.size_divisible, 1)).any():
        width, height = size_wh[0].tolist()
        job.warn_once(
            f"Crops of {width} x {height} are padded to a multiple of {job.size_divisible}. To "
            "keep their size, set TRAIN.SIZE_DIVISIBILITY and TEST.SIZE_DIVISIBILITY to 0."
        )


def _plan(
    dataset: Any, items: np.ndarray, steps: Sequence[Transform], draws: Draws, threads: int
) -> tuple[Samples, Planner]:
    mosaic = members(dataset)[0]._schema.mosaic
    samples: Samples = dataset._samples(items, draws.next_slot() if mosaic else None)
    schema, options = samples.schema, dict[str, Any]()
    if schema.instances and samples.boxes is not None:
        options["instances"] = Instances(
            boxes_xywh=samples.boxes, image_ids=samples.image_ids.tolist()
        )
    elif samples.boxes is not None:
        options.update(
            boxes=samples.boxes, object_starts=samples.object_starts, labels=samples.labels
        )
    if samples.semseg is not None:
        options["semseg"] = cache(partial(_read_now, samples.semseg, schema.ignore_label, threads))
    paired = schema.partners is not None
    plan = Planner(
        samples.size_wh, to_remove=schema.to_remove, kinds=schema.kinds, paired=paired, **options
    )
    if "boxes" in options:
        plan.clip()
    plan_steps(steps, plan, draws)
    return samples, plan


def _read_now(loads: np.ndarray, ignore_label: int, threads: int) -> tuple[list[np.ndarray], int]:
    """Returns the semantic maps, and makes their `Load`s give them without reading again."""
    with Pool(threads) as pool:
        maps = pool.submit([partial(load, {}) for load in loads]).results()
    for row, labels in enumerate(maps):
        loads[row] = lambda _, labels=labels: labels
    return maps, ignore_label


def _pixel_plan(job: Job, samples: Samples, plan: Planner) -> Program:
    if plan.format is None:
        raise ConfigError("The transforms give no tensor.")
    paths, source_wh, mosaic = samples.paths, samples.size_wh, None
    if samples.tiles is not None and samples.tile_paths is not None:
        mosaic, used = mosaic_plan(samples.tiles)
        paths, source_wh = samples.tile_paths[used], mosaic.tiles.input_wh
    return Program(
        paths=paths.tolist(),
        source_wh=source_wh,
        arrays=samples.arrays,
        mosaic=mosaic,
        steps=tuple(plan.steps),
        output_wh=plan.size_wh,
        format=replace(plan.format, dtype=job.dtype, channels_last=job.channels_last),
        erased=plan.erased,
        size_divisible=job.size_divisible,
        exif_orientation=samples.schema.exif_orientation,
    )


def _recipe(dataset: Any) -> list[Any]:
    steps = flatten(dataset.transforms)
    return [(type(step), vars(step)) if is_built_in(step) else None for step in steps]
