"""Batches of P identities with K images each, for re-identification and metric learning."""

from collections import deque
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader._base.checks import checked, integer
from pet_loader.errors import ConfigError
from pet_loader.samplers._distributed import ShardedSampler
from pet_loader.samplers._wrapped import item_labels


class IdentitySampler(ShardedSampler):
    """Orders items so that each `batch_size` of them are `instances` images of distinct identities.

    A pass cuts each identity's shuffled images into groups, of which the last is filled up with
    repeats. It spreads them over whole batches, and leaves out those that fill none.

    Args:
        labels: Each item's identity; or a dataset of ours with one label for each image.
        batch_size: That of this rank's loader.
        instances: The images of each identity in a batch.
        num_replicas: The number of ranks. It and `rank` default to the process group's.
    """

    def __init__(
        self,
        labels: Any,
        batch_size: int,
        instances: int = 4,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
    ):
        super().__init__(num_replicas, rank, shuffle=True)
        self.batch_size = checked("batch_size", batch_size, integer(1))
        self.instances, self.seed = checked("instances", instances, integer(1)), seed
        self.identities = np.unique(_labels_in(labels), return_inverse=True)[1]
        self._counts = np.bincount(self.identities)
        self._group_counts = -(-self._counts // instances)
        self._per_batch, spare = divmod(batch_size, instances)
        batch = f"A batch of {batch_size} on each rank (TRAIN.BATCH_SIZE)"
        each = f"{instances} images each (DATA.SAMPLER.INSTANCES)"
        if spare:
            raise ConfigError(f"{batch} does not divide into identities with {each}.")
        if self._per_batch > len(self._counts):
            needs = f"needs {self._per_batch} identities with {each}"
            raise ConfigError(f"{batch} {needs}, but the dataset has {len(self._counts)}.")

    def __len__(self) -> int:
        batches = self._group_counts.sum() // self._per_batch // self.num_replicas
        return int(max(batches, 1)) * self.batch_size

    def _shares(self) -> np.ndarray:
        rng = np.random.default_rng([self.seed % 2**64, self.epoch])
        shuffled = np.lexsort((rng.random(len(self.identities)), self.identities))
        batches = self._identities_of_batches(rng).ravel()
        # An identity's nth turn takes its nth group, and wraps around its images.
        by_identity = np.argsort(batches, kind="stable")
        turns = np.argsort(by_identity) - np.searchsorted(batches[by_identity], batches)
        numbers = turns[:, None] * self.instances + np.arange(self.instances)
        firsts = ragged.starts_of(self._counts)[batches, None]
        items = shuffled[firsts + numbers % self._counts[batches, None]]
        in_turn = items.reshape(-1, self.num_replicas, self.batch_size)
        return in_turn.transpose(1, 0, 2).reshape(self.num_replicas, -1)

    def _identities_of_batches(self, rng: np.random.Generator) -> np.ndarray:
        starts = ragged.starts_of(self._group_counts)
        owners = ragged.owners(starts)
        # Each of an identity's groups is due at a random time within its own part of the pass.
        numbers = np.arange(len(owners)) - starts[owners]
        times = (numbers + rng.random(len(owners))) / self._group_counts[owners]
        due = deque(owners[np.argsort(times)].tolist())
        waiting: dict[int, int] = {}  # how often each was due while it was in the batch already
        batches = []
        for _ in range(len(self) // self.batch_size * self.num_replicas):
            batch = list(waiting)[: self._per_batch]
            waiting = {who: left for who, n in waiting.items() if (left := n - (who in batch))}
            while len(batch) < self._per_batch:
                is_due = bool(due)
                who = due.popleft() if is_due else int(rng.integers(len(self._counts)))
                if who not in batch:
                    batch.append(who)
                elif is_due:
                    waiting[who] = waiting.get(who, 0) + 1
            batches.append(batch)
        return np.array(batches)


def _labels_in(source: Any) -> np.ndarray:
    if isinstance(source, list | tuple) or hasattr(source, "__array__"):
        return np.asarray(source).ravel()
    try:
        items, labels = item_labels(source)
    except TypeError:
        items = labels = np.empty(0, np.int64)
    if not np.array_equal(items, np.arange(len(source))):
        raise ConfigError(
            f"IdentitySampler finds no single label for each item of this {type(source).__name__}. "
            "Give it the list of labels, such as dataset.targets."
        )
    return labels
