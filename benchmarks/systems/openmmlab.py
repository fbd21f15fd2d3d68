"""What the benchmarks of OpenMMLab-style configs share."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from pet_loader.openmmlab import DATA_SAMPLERS, build_dataloader, pseudo_collate
from pet_loader.openmmlab._files import scope_of

Config = dict[str, Any]

ENTRIES = 2000  # a smaller dataset is repeated to this many


@dataclass
class Sample:
    """A baseline's data sample."""

    data: dict[str, torch.Tensor]
    metainfo: dict[str, Any]


def find(root: Path, folders: Sequence[str], marker: str) -> Path:
    """Returns the first of the folders under `root` that holds `marker`."""
    for folder in folders:
        if (root.expanduser() / folder / marker).exists():
            return (root.expanduser() / folder).resolve()
    raise FileNotFoundError(f"'{root}' has no {marker}, nor do its {', '.join(folders[1:])}.")


def configured(raw: Config, batch_size: int | None, threads: int, **dataset: Any) -> Config:
    """Returns a copy of a config, with other settings of its training loader and set."""
    cfg = copy.deepcopy(raw)
    block = cfg["train_dataloader"]
    block.update(batch_size=batch_size or block["batch_size"], num_workers=threads)
    block["dataset"].update(dataset)
    return cfg


def our_batches(cfg: Config, backend: str, device: torch.device) -> Iterator[Any]:
    """Yields this loader's batches, epoch after epoch."""
    block, scope = cfg["train_dataloader"], scope_of(cfg)
    with build_dataloader(block, backend=backend, scope=scope, device=device) as loader:
        for epoch in count():
            loader.set_epoch(epoch)
            yield from loader


def worker_batches(block: Config, dataset: Dataset[Any]) -> Iterator[Any]:
    """Yields the batches of a `DataLoader` as mmengine sets it up, epoch after epoch."""
    sampler, workers = (
        DATA_SAMPLERS.build(block["sampler"], {"dataset": dataset}),
        block["num_workers"],
    )
    loader = DataLoader(
        dataset,
        block["batch_size"],
        sampler=sampler,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
        collate_fn=pseudo_collate,
        pin_memory=block.get("pin_memory", False),
        worker_init_fn=lambda _: cv2.setNumThreads(0),
    )
    for epoch in count():
        sampler.set_epoch(epoch)
        yield from loader
