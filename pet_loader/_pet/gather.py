"""Collects every rank's evaluation results."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import distributed

from pet_loader._base.devices import to_device
from pet_loader.engine import Loader
from pet_loader.samplers._distributed import group_shard


def gather_results(loader: Loader, results: Iterable[Any]) -> list[Any]:
    """Returns one result for each item of the dataset, in its order and on the CPU, on all ranks.

    The samples that were repeated to give ranks equal shares are dropped. Every rank of the
    process group must call it. It also works without a group.

        results = [result for images, _, _ in loader for result in model(images)]
        everything = gather_results(loader, results)

    Args:
        loader: A test loader that has made one whole pass.
        results: One picklable value for each sample that it delivered on this rank, in order.
    """
    idxs = [idx for batch in loader.batch_sampler for idx in batch]
    # A GPU tensor would be unpickled onto its own rank's GPU, from every other rank.
    shares = [(idxs, [to_device(result, torch.device("cpu")) for result in results])]
    if (shard := group_shard()) is not None:
        _, world_size = shard
        local_share = shares[0]
        shares *= world_size
        distributed.all_gather_object(shares, local_share)

    # Check only now, so that all ranks raise, and none is left waiting.
    found: dict[int, Any] = {}
    for rank, (idxs, values) in enumerate(shares):
        if len(values) != len(idxs):
            raise ValueError(
                f"Rank {rank} gave {len(values)} results for its {len(idxs)} samples. Give one "
                "for each sample, in the order of delivery."
            )
        for idx, value in zip(idxs, values, strict=True):
            found.setdefault(idx, value)
    if len(found) != len(loader.dataset):
        raise ValueError(
            f"The results cover {len(found)} of {len(loader.dataset)} samples. Pass a test loader, "
            "and make the process group before gathering."
        )
    return [found[idx] for idx in range(len(found))]
