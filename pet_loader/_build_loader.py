"""Builds loaders from a config and a dataset."""

import json
import logging
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch.utils.data import BatchSampler

from pet_loader import _build_samplers as samplers
from pet_loader._build_dataset import build_each
from pet_loader._job import Job
from pet_loader._per_sample import load_per_sample
from pet_loader._planned import OffFastPath, members, plan_batches, plannable_steps
from pet_loader.config._tree import Config, settings
from pet_loader.datasets import ConcatDataset
from pet_loader.engine import Loader
from pet_loader.engine._execute import Resources, execute
from pet_loader.engine._placement import choose_backend, find_device, find_shard
from pet_loader.engine._producer import Batches
from pet_loader.errors import ConfigError, ImageError
from pet_loader.samplers import DistributedSampler, IterationBasedBatchSampler

_Device = torch.device | str | int | None
_Adapter = Callable[[Any], Any] | None


def make_train_data_loader(
    cfg: Any,
    datasets: Any,
    start_iter: int = 1,
    *,
    device: _Device = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: _Adapter = None,
) -> Loader:
    """Returns the loader of the whole training schedule, which yields `(images, targets, idxs)`.

    It uses the transforms that the dataset has at this call.

    Args:
        cfg: A config from `load_config`, or any tree of attributes or dicts.
        datasets: What `build_dataset` returned, or any dataset of `(image, target, idx)`.
        start_iter: The first iteration, counted from 1. The batches are an unbroken run's.
        device: Where batches arrive. By default torch's current GPU if the program has chosen
            one, else that of `LOCAL_RANK`, else the CPU.
        rank: By default the process group's, else `RANK`, else 0.
        world_size: By default the process group's, else `WORLD_SIZE`, else 1.
        adapter: Called on each batch, in the consumer's thread; see `ClassAdapter`.
    """
    cfg = settings(cfg)
    rank, world_size = find_shard(rank, world_size)
    if not len(datasets):
        raise ValueError("The training dataset is empty: it has 0 samples left after filtering.")
    batch_size = _share(cfg.TRAIN.BATCH_SIZE, world_size, "TRAIN.BATCH_SIZE")
    sampler = samplers.make_data_sampler(cfg, datasets, rank=rank, world_size=world_size)
    one_pass = samplers.make_batch_data_sampler(
        datasets, sampler, cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING, batch_size, cfg.MISC.CUDNN
    )
    epochs, iterations = cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS, cfg.SOLVER.SCHEDULER.TOTAL_ITERS
    if epochs is not None:
        iterations = epochs * samplers.longest_pass(one_pass)
    elif iterations is None:
        raise ConfigError("SOLVER.SCHEDULER needs TOTAL_EPOCHS or TOTAL_ITERS, but both are null.")
    schedule = IterationBasedBatchSampler(one_pass, iterations=iterations, start_iter=start_iter)
    schedule._begin_pass(0)  # an empty pass is an error now, not at the first batch
    job = _job(cfg, datasets, batch_size, cfg.TRAIN.SIZE_DIVISIBILITY, rank, world_size)
    order = {"sampler": json.loads(json.dumps(cfg.DATA.SAMPLER)), "drop_last": cfg.MISC.CUDNN}
    return _loader(cfg, job, schedule, start_iter - 1, device, adapter, order)


def make_test_data_loader(
    cfg: Any,
    dataset: Any,
    *,
    device: _Device = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: _Adapter = None,
) -> Loader:
    """Returns the loader of one ordered pass, in batches of `TEST.IMS_PER_GPU`.

    Ranks get equal shares, so the last ranks may repeat the first indices. The keywords are those
    of `make_train_data_loader`.
    """
    cfg = settings(cfg)
    rank, world_size = find_shard(rank, world_size)
    sampler = DistributedSampler(dataset, world_size, rank, shuffle=False)
    batch_size = cfg.TEST.IMS_PER_GPU
    if cfg.TEST.IMS_PER_BATCH is not None:
        batch_size = _share(cfg.TEST.IMS_PER_BATCH, world_size, "TEST.IMS_PER_BATCH")
    job = _job(cfg, dataset, batch_size, cfg.TEST.SIZE_DIVISIBILITY, rank, world_size)
    return _loader(cfg, job, BatchSampler(sampler, batch_size, False), 0, device, adapter, {})


def make_data_loader(
    cfg: Any,
    is_train: bool = True,
    is_distributed: bool = False,
    start_iter: int = 0,
    is_for_period: bool = False,
    *,
    device: _Device = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: _Adapter = None,
) -> Any:
    """Builds datasets and loaders in one call, as maskrcnn-benchmark's function does.

    Args:
        cfg: maskrcnn-benchmark's config, or one of Pet's.
        is_train: Whether to return the training loader, or a list with one loader per test set.
        is_distributed: Whether to shard. If not, every process loads everything.
        start_iter: The number of iterations already done.
        is_for_period: Whether to return one loader of all test sets joined, without the images
            that training would leave out, for computing a validation loss.

    The keywords are those of `make_train_data_loader`.
    """
    cfg = settings(cfg)
    if not is_distributed and world_size is None:
        rank, world_size = 0, 1
    options: dict[str, Any] = {
        "device": device,
        "rank": rank,
        "world_size": world_size,
        "adapter": adapter,
    }
    datasets = build_each(cfg, is_train, filtered=is_train or is_for_period)
    if not is_train and not is_for_period:
        return [make_test_data_loader(cfg, dataset, **options) for dataset in datasets]
    joined = datasets[0] if len(datasets) == 1 else ConcatDataset(datasets)
    if is_train:
        return make_train_data_loader(cfg, joined, start_iter + 1, **options)
    return make_test_data_loader(cfg, joined, **options)


def _share(total: int, world_size: int, key: str) -> int:
    if total % world_size:
        raise ValueError(
            f"The batch size {key} ({total}) must be divisible by the number of ranks "
            f"({world_size}). Use a multiple, such as {(total // world_size + 1) * world_size}."
        )
    return total // world_size


def _job(
    cfg: Config, dataset: Any, batch_size: int, size_divisible: int, rank: int, world_size: int
) -> Job:
    return Job(
        dataset=dataset,
        batch_size=batch_size,
        size_divisible=size_divisible,
        form=cfg.DATA.FORMAT.TARGET,
        seed=cfg.MISC.SEED or 0,
        rank=rank,
        world_size=world_size,
        threads=max(cfg.DATA.LOADER_THREADS, 1),
        half=cfg.DATA.FORMAT.DTYPE == "float16",
        channels_last=cfg.DATA.FORMAT.CHANNELS_LAST,
    )


def _loader(
    cfg: Config,
    job: Job,
    schedule: Any,
    start: int,
    device: _Device,
    adapter: _Adapter,
    order: dict[str, Any],
) -> Loader:
    place = find_device(device)
    backend = choose_backend(cfg.DATA.BACKEND, place)
    steps = None
    try:
        steps = plannable_steps(job)
    except OffFastPath as reason:
        logging.getLogger("pet_loader").warning(
            "Loading sample by sample with OpenCV, off the fast path, because %s.", reason
        )
        backend = "opencv"
    max_rows = job.batch_size * (
        4 if steps is not None and members(job.dataset)[0]._schema.mosaic else 1
    )
    resources = Resources(backend=backend, device=place, threads=job.threads, max_rows=max_rows)

    def produce(done: int) -> Batches:
        batches = enumerate(_after(samplers.private_copy(schedule), done), done)
        if steps is None:
            return load_per_sample(job, batches, resources)
        return _forgetting_sizes(job.dataset, execute(plan_batches(job, steps, batches), resources))

    return Loader(
        produce,
        dataset=job.dataset,
        batch_sampler=schedule,
        backend=backend,
        device=place,
        start=start,
        prefetch=cfg.DATA.PREFETCH,
        adapter=adapter,
        fingerprint={
            "samples": len(job.dataset),
            "batch_size": job.batch_size * job.world_size,
            "world_size": job.world_size,
            "seed": job.seed,
            **order,
        },
    )


def _forgetting_sizes(dataset: Any, batches: Batches) -> Batches:
    """Passes batches on. A file rewritten in place changes no folder, so its size can be stale."""
    try:
        yield from batches
    except ImageError as error:
        if "its record says" in str(error) and dataset._forget_sizes():
            error.add_note(
                "The file has changed since its size was cached. The next start rereads it."
            )
        raise


def _after(schedule: Any, done: int) -> Iterator[list[int]]:
    if isinstance(schedule, IterationBasedBatchSampler):
        return schedule._after(done)
    return islice(schedule, done, None)
