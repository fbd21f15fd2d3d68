"""Pet's configs, behind the interface of `systems.System`."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks.baselines.pet import baseline_batches, sample_order
from benchmarks.harness import data
from benchmarks.oracles import has_oracle, oracle_batches
from benchmarks.peers import Settings, peer_batches
from benchmarks.peers.workload import workload_type
from pet_loader import build_dataset, make_train_data_loader
from pet_loader.config._tree import Config, settings
from pet_loader.engine._placement import find_shard


def prepare(
    raw: dict[str, Any],
    *,
    data_root: Path | None,
    scratch: Path,
    batch_size: int | None,
    threads: int,
) -> tuple[Any, str, int, int]:
    """Returns an endless config, its data's origin, their number of entries and the batch size."""
    cfg = settings(raw)
    cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS, cfg.SOLVER.SCHEDULER.TOTAL_ITERS = None, 10**9
    cfg.TRAIN.BATCH_SIZE = batch_size or cfg.TRAIN.BATCH_SIZE
    cfg.DATA.LOADER_THREADS = threads
    origin = "the config's DATA.CATALOG"
    if data_root:
        data.use_data_root(cfg, data_root)
        origin = str(data_root)
    elif data.built_in_names(cfg):
        data.use_generated(cfg, scratch)
        origin = "generated data"
    try:
        data.lengthen(cfg, scratch)
    except NotADirectoryError as error:
        raise FileNotFoundError(str(error)) from None
    dataset = build_dataset(cfg)
    cfg.DATA.BACKEND = "opencv"  # only for this check: each trial sets the back end that it times
    make_train_data_loader(cfg, dataset)  # bad settings fail here
    return cfg, origin, len(dataset), cfg.TRAIN.BATCH_SIZE


def consume(targets: Any, cfg: Config, device: torch.device) -> Any:
    """Takes a batch's targets as a training loop would, since they are only made on access."""
    if cfg.DATA.DATASET_TYPE == "coco_dataset":
        return [t.to(device).items() if hasattr(t, "add_extra_data") else t for t in targets]
    return {key: targets.stacked(key).to(device) for key in targets._whole or ["label"]}


def ours(cfg: Config, backend: str, device: torch.device) -> Iterator[int]:
    """Yields the size of each of pet-loader's batches."""
    cfg = copy.deepcopy(cfg)
    cfg.DATA.BACKEND = backend
    with make_train_data_loader(cfg, build_dataset(cfg), device=device) as loader:
        for _, targets, idxs in loader:
            consume(targets, cfg, device)
            yield len(idxs)


def baseline(cfg: Config, device: torch.device) -> Iterator[int]:
    """Yields the size of each batch of the Pet-style loader, or for a recipe of its oracle."""
    dataset, world_size = build_dataset(cfg), find_shard(None, None)[1]
    batches = baseline_batches(cfg, dataset, device, world_size)
    if has_oracle(cfg):
        batches = oracle_batches(cfg, dataset, sample_order(cfg, dataset, world_size), device)
    for images, *_ in batches:
        yield len(images)


def peer(cfg: Config, name: str, device: torch.device, chosen: Settings) -> Iterator[int]:
    """Yields the size of each of a peer's batches."""
    work = workload_type(cfg)(cfg, build_dataset(cfg), find_shard(None, None)[1])
    for images, _ in peer_batches(name, work, device, chosen):
        yield len(images)
