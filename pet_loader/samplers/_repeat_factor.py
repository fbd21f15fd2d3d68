"""Oversampling of images with rare categories, as in the LVIS paper."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from pet_loader.samplers._distributed import ShardedSampler

_DEFAULTS = {
    "REPEAT_THRESHOLD": 0.001,
    "POW": 0.5,
    "MIN_REPEAT_TIMES": 1.0,
    "MAX_REPEAT_TIMES": 10000.0,
}


class RepeatFactorTrainingSampler(ShardedSampler):
    """Repeats each image by its rarest category's factor, rounded at random in each epoch.

    Args:
        dataset: A COCO dataset, or a `ConcatDataset` of them.
        config: The `DATA.SAMPLER.RFTSAMPLER` block.
        num_replicas: The number of ranks; by default the process group's, or 1.
        rank: This process's rank; by default the process group's, or 0.
        shuffle: Whether to shuffle each pass.
    """

    def __init__(
        self,
        dataset: Any,
        config: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
    ):
        super().__init__(num_replicas, rank, shuffle)
        if not hasattr(dataset, "_item_labels"):
            raise TypeError(f"Repeat factors need a COCO dataset, got {type(dataset).__name__}.")
        threshold, power, least, most = (
            float(config.get(k, v) if isinstance(config, Mapping) else getattr(config, k, v))
            for k, v in _DEFAULTS.items()
        )
        items, labels = dataset._item_labels()
        base = int(labels.max(initial=0)) + 1
        items, labels = np.divmod(np.unique(items * base + labels), base)
        frequency = np.bincount(labels)[labels] / len(dataset)
        factors = np.zeros(len(dataset))
        np.maximum.at(factors, items, np.clip((threshold / frequency) ** power, least, most))
        factors[np.bincount(items, minlength=len(dataset)) == 0] = 1
        self.repeat_factors = torch.from_numpy(factors.astype(np.float32))

    def __iter__(self) -> Iterator[int]:
        repeats, generator = self._repeats()
        order = np.repeat(np.arange(len(repeats)), repeats)
        if self.shuffle:
            order = order[torch.randperm(len(order), generator=generator, device="cpu").numpy()]
        return self._share(order, len(order) // self.num_replicas)

    def __len__(self) -> int:
        return int(self._repeats()[0].sum()) // self.num_replicas

    def _repeats(self) -> tuple[np.ndarray, torch.Generator]:
        generator = torch.Generator().manual_seed(self.epoch)
        factors = self.repeat_factors
        draws = torch.rand(len(factors), generator=generator, dtype=torch.float32, device="cpu")
        return (factors.floor() + (draws < factors.frac())).long().numpy(), generator
