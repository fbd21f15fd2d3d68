"""A sampler, and the steps that its pairs pass through."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pet_loader._base.user_code import behaves_as
from pet_loader.errors import ConfigError
from pet_loader.tracking._component import TRACK_DATAPIPELINES, Component
from pet_loader.tracking._crop import RandomCropTransformer
from pet_loader.tracking._densebox import DenseboxTarget
from pet_loader.tracking._sampler import TrackPairSampler


@TRACK_DATAPIPELINES.register
class RegularDatapipeline(Component):
    """Passes `sampler[item]` through the steps, and turns every array into a float32 tensor."""

    def __init__(self, sampler: Any, pipeline: Sequence[Callable[[Any], Any]] = ()):
        super().__init__()
        self.sampler, self.pipeline = sampler, list(pipeline)
        self._check_steps()

    def __getitem__(self, item: int) -> Any:
        sample = self.sampler[item]
        for step in self.pipeline:
            sample = step(sample)
        return _as_tensors(sample)

    def _check_steps(self) -> None:
        crops = [step for step in self.pipeline if isinstance(step, RandomCropTransformer)]
        if not crops:
            return
        masks = behaves_as(self.sampler, TrackPairSampler, "__getitem__") and self.sampler._masks
        if masks and behaves_as(self.pipeline[0], RandomCropTransformer, "__call__"):
            raise ConfigError(
                "RandomCropTransformer crops around boxes, but TrackPairSampler.target_type is "
                "'mask'. Masks need a transformer of your own."
            )
        for target in (step for step in self.pipeline if isinstance(step, DenseboxTarget)):
            for key in "z_size", "x_size":
                cut, labelled = crops[-1].get_hps()[key], target.get_hps()[key]
                if cut != labelled:
                    raise ConfigError(
                        f"RandomCropTransformer.{key} is {cut}, but DenseboxTarget.{key} is "
                        f"{labelled}. They must be equal."
                    )


def _as_tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_tensors(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray):
        return torch.from_numpy(np.array(value, np.float32, order="C"))
    return value
