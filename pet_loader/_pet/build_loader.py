"""Builds loaders from a config and a dataset."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.data import BatchSampler

from pet_loader._base.dropped import summary
from pet_loader._io.listing import forget_stale_sizes
from pet_loader._pet import build_samplers as samplers
from pet_loader._pet.build_dataset import build_each, compare_with_training
from pet_loader._pet.fingerprint import StepSettings, fingerprint
from pet_loader._pet.job import Job
from pet_loader._pet.per_sample import plan_per_sample
from pet_loader._pet.planned import (
    OffFastPath,
    chunk_samples,
    gives_crops,
    members,
    plan_batches,
    plannable_steps,
)
from pet_loader._pet.schedule import OnePass, Training
from pet_loader.config._tree import MISSING, Config, is_foreign, lookup, settings
from pet_loader.datasets import ConcatDataset
from pet_loader.engine import Loader
from pet_loader.engine._placement import find_device, find_shard, share_of
from pet_loader.engine._work import Options, Source
from pet_loader.errors import ConfigError, DataWarning, with_kind
from pet_loader.samplers import DistributedSampler, IterationBasedBatchSampler
from pet_loader.samplers._elastic import ElasticBatchSampler
from pet_loader.samplers._wrapped import innermost, wrappers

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

    It uses the transforms that the dataset has at this call, and follows their settings.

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
    cfg = _settings_for(cfg, datasets)
    rank, world_size = find_shard(rank, world_size)
    if not len(datasets):
        drops = summary(_gathered(datasets, "_dropped"))
        message = f"The training dataset is empty: it has 0 samples left after filtering. {drops}"
        raise with_kind(ValueError(message.strip()), "no-samples")
    batch_size = share_of(cfg.TRAIN.BATCH_SIZE, world_size, "TRAIN.BATCH_SIZE")
    shard, split = (rank, world_size), (0, 1)
    if cfg.DATA.SAMPLER.ELASTIC:
        shard, split = split, shard
    sampler = samplers.make_data_sampler(cfg, datasets, rank=shard[0], world_size=shard[1])
    one_pass: Any = samplers.make_batch_data_sampler(
        datasets,
        sampler,
        cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING,
        batch_size * split[1],
        cfg.MISC.CUDNN,
    )
    if cfg.DATA.SAMPLER.ELASTIC:
        one_pass = ElasticBatchSampler(one_pass, *split)
    epochs, iterations = cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS, cfg.SOLVER.SCHEDULER.TOTAL_ITERS
    if epochs is not None:
        iterations = epochs * samplers.longest_pass(one_pass)
    elif iterations is None:
        raise ConfigError("SOLVER.SCHEDULER needs TOTAL_EPOCHS or TOTAL_ITERS, but both are null.")
    schedule = IterationBasedBatchSampler(one_pass, iterations=iterations, start_iter=start_iter)
    schedule._begin_pass(0)  # an empty pass is an error now, not at the first batch
    place, training = find_device(device), Training(schedule, rank, world_size)
    source = Source(
        dataset=datasets,
        batch_sampler=schedule,
        schedule=training,
        epochs=training,
        batch_size=batch_size,
        fingerprint=fingerprint(cfg, datasets, training=True, world_size=world_size).copy,
        restore_hints=_gathered(datasets, "_restore_hints"),
        groups=getattr(one_pass, "group_ids", None),
        **_planning(cfg, datasets, cfg.TRAIN.SIZE_DIVISIBILITY, place),
    )
    return Loader(source, _options(cfg, place, adapter, cfg.DATA.ON_BAD_IMAGE), start_iter - 1)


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

    Ranks get equal shares, so the last ranks may repeat the first indices; `gather_results` drops
    those. A bad image is always an error. The keywords are those of `make_train_data_loader`.
    """
    cfg = _settings_for(cfg, dataset)
    rank, world_size = find_shard(rank, world_size)
    sampler = DistributedSampler(dataset, world_size, rank, shuffle=False)
    batch_size = cfg.TEST.IMS_PER_GPU
    if cfg.TEST.IMS_PER_BATCH is not None:
        batch_size = share_of(cfg.TEST.IMS_PER_BATCH, world_size, "TEST.IMS_PER_BATCH")
    place, one_pass = find_device(device), BatchSampler(sampler, batch_size, False)
    source = Source(
        dataset=dataset,
        batch_sampler=one_pass,
        schedule=OnePass(one_pass, rank, world_size),
        batch_size=batch_size,
        fingerprint=fingerprint(cfg, dataset, training=False, world_size=world_size).copy,
        restore_hints=_gathered(dataset, "_restore_hints"),
        **_planning(cfg, dataset, cfg.TEST.SIZE_DIVISIBILITY, place),
    )
    return Loader(source, _options(cfg, place, adapter, "error"))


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
    if not is_train:
        compare_with_training(cfg, datasets)
    if not is_train and not is_for_period:
        return [make_test_data_loader(cfg, dataset, **options) for dataset in datasets]
    joined = datasets[0] if len(datasets) == 1 else ConcatDataset(datasets)
    if is_train:
        return make_train_data_loader(cfg, joined, start_iter + 1, **options)
    return make_test_data_loader(cfg, joined, **options)


def _settings_for(given: Any, dataset: Any) -> Config:
    """Returns the settings. The dataset, not its type in the config, says if padding is default."""
    cfg = settings(given)
    schemas = [getattr(member, "_schema", None) for member in innermost(dataset)]
    if all(schema is not None and gives_crops(schema) for schema in schemas):
        for phase in "TRAIN", "TEST":
            if lookup(given, f"{phase}.SIZE_DIVISIBILITY") is MISSING and not is_foreign(given):
                cfg[phase].SIZE_DIVISIBILITY = 0
    return cfg


def _gathered(dataset: Any, name: str) -> tuple[Any, ...]:
    """Returns what the datasets inside all wrappers list under a private attribute."""
    return tuple(entry for member in innermost(dataset) for entry in getattr(member, name, ()))


def _planning(
    cfg: Config, dataset: Any, size_divisible: int, device: torch.device
) -> dict[str, Any]:
    """Returns the fields of a `Source` that say how batches are planned."""
    job = Job(
        dataset=dataset,
        size_divisible=size_divisible,
        form=cfg.DATA.FORMAT.TARGET,
        seed=cfg.MISC.SEED or 0,
        threads=max(cfg.DATA.LOADER_THREADS, 1),
        dtype=cfg.DATA.FORMAT.DTYPE,
        channels_last=cfg.DATA.FORMAT.CHANNELS_LAST,
    )
    _warn_of_wrappers_transforms(dataset)
    try:
        steps = plannable_steps(job)
    except OffFastPath as reason:
        plan = plan_per_sample(job, device)
        return {"plan": plan, "off_fast_path": str(reason), **_following(dataset, None)}
    return {
        "plan": partial(plan_batches, job, steps),
        "sources_per_sample": 4 if members(dataset)[0]._schema.mosaic else 1,
        "chunk_samples": chunk_samples(dataset),
        "on_image_error": partial(forget_stale_sizes, dataset._forget_sizes),
        **_following(dataset, steps),
    }


def _following(dataset: Any, planned: list[Any] | None) -> dict[str, Any]:
    """Returns the fields of a `Source` that follow changes to the steps' settings."""
    current = StepSettings(dataset, planned)
    return {"current_facts": current.facts, "plan_settings": current.built_in}


def _warn_of_wrappers_transforms(dataset: Any) -> None:
    for wrapper in wrappers(dataset):
        is_plain = type(wrapper).__module__.startswith(("torch.", "pet_loader."))
        for name in "transform", "transforms":
            if is_plain and getattr(wrapper, name, None) is not None:
                message = (
                    f"{type(wrapper).__name__}.{name} is never called. Set transforms on the "
                    "dataset inside it, and build that twice if two splits need different ones."
                )
                warnings.warn(DataWarning(message, kind="config", record=name), stacklevel=4)


def _options(cfg: Config, device: torch.device, adapter: _Adapter, on_bad_image: str) -> Options:
    return Options(
        backend=cfg.DATA.BACKEND,
        device=device,
        threads=cfg.DATA.LOADER_THREADS,
        prefetch=cfg.DATA.PREFETCH,
        seed=cfg.MISC.SEED or 0,
        on_bad_image=on_bad_image,
        max_bad_share=cfg.DATA.MAX_BAD_SHARE,
        timeout_s=cfg.DATA.TIMEOUT,
        hw_decoder_load=cfg.DATA.HW_DECODER_LOAD,
        gpu_window_decoding=cfg.DATA.GPU_WINDOW_DECODING,
        dali_queue_depth=cfg.DATA.DALI_QUEUE_DEPTH,
        adapter=adapter,
    )
