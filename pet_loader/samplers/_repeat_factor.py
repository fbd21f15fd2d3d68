"""Oversampling of images with rare categories, as in the LVIS paper."""

from collections.abc import Mapping, Sized
from functools import partial

import numpy as np
import torch

from pet_loader.errors import ConfigError
from pet_loader.samplers._distributed import ShardedSampler
from pet_loader.samplers._wrapped import item_labels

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
        dataset: Sized,
        config: object,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
    ):
        super().__init__(num_replicas, rank, shuffle)
        read = config.get if isinstance(config, Mapping) else partial(getattr, config)
        threshold, power, least, most = (
            float(read(key, default)) for key, default in _DEFAULTS.items()
        )
        if not (threshold >= 0 and power >= 0 and 0 <= least <= most):
            raise ConfigError(
                "RFTSAMPLER takes no negative value, and no MIN_REPEAT_TIMES above "
                f"MAX_REPEAT_TIMES, got {config!r}.",
                record="DATA.SAMPLER.RFTSAMPLER",
            )
        items, labels = item_labels(dataset)
        # Count a label once per image: pack each pair into one number, and keep the distinct ones.
        base = int(labels.max(initial=0)) + 1
        items, labels = np.divmod(np.unique(items * base + labels), base)
        frequency = np.bincount(labels)[labels] / len(dataset)
        factors = np.zeros(len(dataset))
        np.maximum.at(factors, items, np.clip((threshold / frequency) ** power, least, most))
        factors[np.bincount(items, minlength=len(dataset)) == 0] = 1  # images without objects
        self.repeat_factors = torch.from_numpy(factors.astype(np.float32))

    def _shares(self) -> np.ndarray:
        repeats, generator = self._repeats()
        order = np.repeat(np.arange(len(repeats)), repeats)
        if self.shuffle:
            order = order[torch.randperm(len(order), generator=generator, device="cpu").numpy()]
        count = len(order) // self.num_replicas
        return order[: count * self.num_replicas].reshape(self.num_replicas, count)

    def __len__(self) -> int:
        return int(self._repeats()[0].sum()) // self.num_replicas

    def _repeats(self) -> tuple[np.ndarray, torch.Generator]:
        generator = torch.Generator().manual_seed(self.epoch)
        factors = self.repeat_factors
        draws = torch.rand(len(factors), generator=generator, dtype=torch.float32, device="cpu")
        return (factors.floor() + (draws < factors.frac())).long().numpy(), generator
