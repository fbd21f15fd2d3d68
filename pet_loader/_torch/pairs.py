"""Plans the batches of datasets that give `(image, target)`."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dali_pipes.program import TensorFormat
from pet_loader._base.draws import Draws, draws_at
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Mirror, Recording, Shared, check_calls
from pet_loader._plan.scene import Scene
from pet_loader._torch.pair_batch import Chunk, PairBatch
from pet_loader._torch.sources import Source
from pet_loader._torch.twins import CocoTwin, VocTwin
from pet_loader.datasets import _nested
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import Work
from pet_loader.errors import DataWarning
from pet_loader.transforms._base import plan_steps
from pet_loader.transforms._torchvision.state import form_of
from pet_loader.transforms._torchvision.translate import description, in_sequence, translate


class PairPlanner:
    """Plans chunks of a nesting's items. Its leaves may differ in the middle of their pipelines.

    Args:
        nesting: The dataset.
        sources: One for each leaf.
        finish: Makes what the user gets from a batch's images and its targets.

    Raises:
        OffFastPath: The leaves or their steps cannot be planned.
    """

    def __init__(
        self, nesting: _nested.Nesting, sources: Sequence[Source], finish: Callable[..., Any]
    ):
        if nesting.joined_idxs is not None:
            raise OffFastPath("Pet's ConcatDataset makes triples of these pairs; use torch's")
        if any(source.keys != sources[0].keys for source in sources):
            raise OffFastPath("the joined datasets differ in their targets")
        self._sources, self._finish = sources, finish
        self.dataset = _nested.NestedDataset(nesting, [source.dataset for source in sources])
        pipelines = [[*in_sequence([each.image_step, each.joint_step])] for each in sources]
        head, middles, tail = _split(pipelines)
        self._head, self._tail = translate(head), translate(tail)
        self._middles = list(map(translate, middles))
        trial = self._trial()
        self._declared, self.form = trial.shared.calls, form_of(Scene(trial))
        self.format, self.chunk_samples = _format_of(trial), trial.chunk_samples
        if self.form.holder == "PIL":
            raise OffFastPath("the transforms give PIL images, and no tensors")
        self._warn_of_wrong_targets(trial)

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        """Plans the samples with these dataset indices."""
        recording = self._record(items, draws)
        if recording.shared.calls != self._declared:  # rightly so, if a setting has changed
            self._declared = self._trial().shared.calls
            check_calls(self._declared, recording.shared.calls)
        program, form = lower(recording, _format_of(recording)), form_of(Scene(recording))
        nesting = self.dataset.nesting
        leaves, indices = nesting.leaves_of(items).tolist(), nesting.indices[items].tolist()
        origins = [(self._sources[leaf], idx) for leaf, idx in zip(leaves, indices, strict=True)]
        chunk = Chunk.of(recording, form, self._sources[0].keys)

        def work_of(rows: slice) -> Work:
            return PairBatch(chunk, program.rows(rows), rows, origins[rows]).work(self._finish)

        return work_of

    def _trial(self) -> Recording:
        return self._record(np.arange(0), draws_at(0, []))

    def _record(self, items: np.ndarray, draws: Draws) -> Recording:
        shared = Shared(dataset=self.dataset)
        shared.form.has_labels = "labels" in self._sources[0].keys
        recording = Recording(self.dataset._samples(items), shared, items, clips=False)
        scene, leaves = Scene(recording), self.dataset.nesting.leaves_of(items)
        plan_steps(self._head, scene, draws)
        for leaf, steps in enumerate(self._middles):
            chosen = leaves == leaf
            plan_steps(steps, scene.where(chosen), draws._aside().where(chosen))
        plan_steps(self._tail, scene, draws)
        return recording

    def _warn_of_wrong_targets(self, trial: Recording) -> None:
        schema, first = self.dataset._schema, self._sources[0]
        is_unwrapped = isinstance(first.dataset, CocoTwin | VocTwin) and not first.keys
        moves = trial.ops.shape[1] > 0 or trial.has_moved_targets
        if is_unwrapped and first.joint_step is not None and moves:
            _warn(
                "The transforms move the pixels, but not this dataset's plain annotations. Wrap "
                "it with torchvision.datasets.wrap_dataset_for_transforms_v2."
            )
        mirrors = any(isinstance(step, Mirror) for step in trial.steps)
        if mirrors and "keypoints" in schema.kinds and schema.partners is None:
            _warn("Without the dataset's flip_idx, a flip exchanges no left and right keypoints.")


def _split(pipelines: list[list[Any]]) -> tuple[list[Any], list[list[Any]], list[Any]]:
    """Returns the steps that all begin with, each one's own, and those that all end with."""
    first, described = pipelines[0], [[*map(description, steps)] for steps in pipelines]

    def in_common(lists: list[list[object]]) -> int:
        differs = (any(each != same[0] for each in same) for same in zip(*lists, strict=False))
        return next((i for i, flag in enumerate(differs) if flag), min(map(len, lists)))

    head = in_common(described)
    tail = in_common([steps[head:][::-1] for steps in described])
    middles = [steps[head : len(steps) - tail] for steps in pipelines]
    return first[:head], middles, first[len(first) - tail :]


def _format_of(recording: Recording) -> TensorFormat:
    present = recording.shared.format
    if present is None:
        return TensorFormat(bgr=False, dtype="uint8")
    is_half = recording.shared.form.dtype == torch.float16
    return replace(present, dtype="float16" if is_half else "float32")


def _warn(message: str) -> None:
    warnings.warn(DataWarning(message, kind="config"), stacklevel=2)
