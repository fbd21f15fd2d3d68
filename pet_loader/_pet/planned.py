"""The fast path: plans many batches at once, and cuts the plan into work for the engine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dali_pipes.target_plan import Op
from pet_loader._base import ragged
from pet_loader._base.draws import Draws, draws_at
from pet_loader._base.user_code import users_methods
from pet_loader._cpu.targets import padded_edges
from pet_loader._pet.assemble_images import ImageBatch
from pet_loader._pet.assemble_instances import instance_work
from pet_loader._pet.job import Job
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Instances, Mirror, Recording, Shared, check_calls
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.scene import Scene
from pet_loader.datasets import _nested
from pet_loader.datasets._base import DatasetMosaic, PlannedDataset
from pet_loader.datasets._torch_style import TorchStyleDataset
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import Work
from pet_loader.errors import ConfigError
from pet_loader.structures._densepose import symmetry_tables
from pet_loader.structures._rings import NO_EDGES
from pet_loader.transforms._base import Transform, flatten, plan_steps
from pet_loader.transforms._torchvision.state import form_of
from pet_loader.transforms._torchvision.translate import description, in_sequence, translate

NOT_BYTES = (
    "DATA.FORMAT.DTYPE is uint8, but the transforms give other values than 8-bit levels. Take "
    "out random_erasing, and any Normalize that this config has not built."
)


class FastPath:
    """Plans chunks of a job's samples with the transforms that its dataset has now.

    A trial without samples shows faults in their order, and declares the calls that they make.

    Raises:
        OffFastPath: The dataset or a transform cannot be planned.
    """

    def __init__(self, job: Job, nesting: _nested.Nesting | None = None):
        nesting = _nested.flatten(job.dataset) if nesting is None else nesting
        leaves = [_plannable(leaf) for leaf in nesting.leaves]
        self._job, self.steps = job, _plannable_steps(job, leaves)
        self.dataset = _nested.NestedDataset(nesting, leaves)
        self._schema = self.dataset._schema
        trial = self._trial()
        shared = trial.shared
        self.chunk_samples = trial.chunk_samples
        form = form_of(Scene(trial))
        if form.was_translated and (form.dtype, form.channels) != (torch.float32, 3):
            raise OffFastPath("torchvision's steps do not end in three channels of float32")
        if shared.format is None or shared.as_bgr_array:
            raise ConfigError(
                "The dataset's transforms give no tensor, so its images cannot be batched. Add "
                "to_tensor (ToTensor), or BGR_Normalize for instances."
            )
        is_plain = not any(shared.format.mean) and set(shared.format.std) == {1}
        if job.dtype == "uint8" and not (is_plain and shared.erased is None):
            raise ConfigError(NOT_BYTES, record="DATA.FORMAT.DTYPE")
        if (instances := shared.instances) is not None:
            if not instances.extracted or instances.matrix is None:
                raise OffFastPath("the transforms lack Affine or ExtractTargetTensor")
            if "uv" in self._schema.kinds and any(isinstance(s, Mirror) for s in trial.steps):
                symmetry_tables(self._schema.uv_root)  # say now if they are missing
        self._declared = shared.calls

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        """Plans the samples with these dataset indices."""
        job, recording = self._job, self._record(items, draws)
        shared, ops = recording.shared, recording.ops
        if shared.calls != self._declared:  # rightly so, if a setting has changed
            self._declared = self._trial().shared.calls
            check_calls(self._declared, shared.calls)
        _warn_of_changes(job, self.dataset, self.steps)
        _warn_of_padding(job, self._schema, recording.size_wh)
        if shared.format is None:
            raise ConfigError("The transforms give no tensor.")
        # Neither DALI nor NumPy has bfloat16, so the finished batch is converted.
        dtype = "float32" if job.dtype == "bfloat16" else job.dtype
        form = replace(shared.format, dtype=dtype, channels_last=job.channels_last)
        if dtype != job.dtype and shared.erased is None:
            form = replace(form, ends_as_bfloat16=True)
        program = lower(recording, form, job.size_divisible)
        samples, instances = recording.targets.keep(recording.kept), shared.instances
        if instances is None and job.form != "torchvision":
            samples = _off_the_padding(samples, ops)

        def work_of(rows: slice) -> Work:
            idxs, pixels = items[rows].tolist(), program.rows(rows)
            if instances is None:
                return ImageBatch(pixels, samples, rows, ops[rows], job.form).work(idxs)
            return instance_work(pixels, samples, rows, ops[rows], idxs, instances)

        return work_of if dtype == job.dtype else lambda rows: _in_bfloat16(work_of(rows))

    def _trial(self) -> Recording:
        try:
            return self._record(np.arange(0), draws_at(0, []))
        except (IndexError, ValueError) as error:
            if not isinstance(error, ConfigError):
                error.add_note(
                    "This arose as the loader tried the transforms on a scene without rows, for "
                    "which plan must work too. Sizes and draws are arrays with one entry per row: "
                    "choose rows with scene.where, not with an if."
                )
            raise

    def _record(self, items: np.ndarray, draws: Draws) -> Recording:
        dataset = self.dataset
        samples = dataset._samples(items)
        shared = Shared(dataset=dataset, threads=self._job.threads)
        if self._schema.instances and samples.boxes is not None:
            image_ids, rotation = samples.image_ids.tolist(), np.zeros(len(items))
            shared.instances = Instances(
                boxes_xywh=samples.boxes,
                keypoints=samples.keypoints,
                image_ids=image_ids,
                rotation=rotation,
            )
        recording = Recording(samples, shared, items)
        mosaic = [DatasetMosaic(dataset)] if self._schema.mosaic else []
        plan_steps([*mosaic, *translate(self.steps)], Scene(recording), draws)
        return recording


def _in_bfloat16(work: Work) -> Work:
    def assemble(batches: list[torch.Tensor], results: Any) -> Any:
        return work.assemble([batch.bfloat16() for batch in batches], results)

    return replace(work, assemble=assemble)


def _plannable_steps(job: Job, leaves: Sequence[PlannedDataset]) -> list[Transform]:
    first, *others = leaves
    schema = first._schema
    if job.form != "container" and (schema.instances or "bbox" not in schema.kinds):
        raise ConfigError(
            f"DATA.FORMAT.TARGET: {job.form} needs per-image boxes: a coco_dataset with "
            "MODEL.HAS_BOX."
        )
    steps = list(flatten(first.transforms))
    translate(steps)
    for other in others:
        if other._schema != schema or not _have_the_same_steps(first, other):
            raise OffFastPath("the joined datasets differ in their transforms or targets")
    return steps


def gives_crops(schema: Schema) -> bool:
    """Tells whether the samples are for a model that takes one exact size, without padding."""
    return schema.instances or ("label" in schema.kinds and "bbox" not in schema.kinds)


def _plannable(leaf: Any) -> PlannedDataset:
    """Returns the dataset, if it loads items the way ours do."""
    name = type(leaf).__name__
    if _nested.is_wrapper(leaf):
        raise OffFastPath(_nested.why_not_resolved(leaf))
    if not isinstance(leaf, PlannedDataset):
        raise OffFastPath(f"{name} is not one of pet_loader's datasets")
    if isinstance(leaf, TorchStyleDataset):
        raise OffFastPath(f"{name} has torchvision's targets, which pet_loader.DataLoader plans")
    if replaced := users_methods(leaf, "__getitem__", "__len__", "pull_image"):
        raise OffFastPath(f"{name} has its own {replaced[0]}")
    for option in "load_bytes", "target_transform":
        if getattr(leaf, option, None):
            raise OffFastPath(f"{name} has {option}")
    return leaf


def _off_the_padding(samples: Samples, ops: np.ndarray) -> Samples:
    """Cuts the polygons that are delivered as such. Those that are drawn get bounds instead."""
    if samples.rings is None or samples.dense is None or not (ops[..., 0] == Op.CROP).any():
        return samples
    edges = np.where(samples.dense[:, None], NO_EDGES, padded_edges(samples.size_wh, ops))
    return replace(samples, rings=samples.rings.within(edges[ragged.owners(samples.object_starts)]))


def _warn_of_changes(job: Job, dataset: _nested.NestedDataset, steps: Sequence[Transform]) -> None:
    if dataset.nesting.has_changed():
        job.warn_once(
            "A Subset's indices have changed, but this loader keeps those that it was built with. "
            "Build a new one."
        )
    first, *others = dataset.leaves
    differ = not all(_have_the_same_steps(first, other) for other in others)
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


def _have_the_same_steps(first: Any, second: Any) -> bool:
    def described(dataset: Any) -> list[object]:
        return [*map(description, in_sequence([dataset.transforms]))]

    return first.transforms is second.transforms or described(first) == described(second)
