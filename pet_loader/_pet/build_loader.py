"""Builds loaders from a config and a dataset."""

import warnings
from functools import partial
from typing import Any

from torch.utils.data import BatchSampler, Subset

from pet_loader._base.devices import Device
from pet_loader._base.dropped import summary
from pet_loader._base.user_code import is_users
from pet_loader._pet import build_samplers as samplers
from pet_loader._pet.build_dataset import build_each, compare_with_training
from pet_loader._pet.planned import gives_crops
from pet_loader._pet.recipe import PetRecipe
from pet_loader._pet.schedule import OnePass, Training
from pet_loader._pet.splits import warn_of_leaks
from pet_loader.config._lookup import has
from pet_loader.config._recognise import relative_of
from pet_loader.config._relatives import MASKRCNN_BENCHMARK
from pet_loader.config._step_keys import keywords_of
from pet_loader.config._tree import Config, settings
from pet_loader.datasets import ConcatDataset
from pet_loader.engine import Loader
from pet_loader.engine._options import Adapter, Options
from pet_loader.engine._placement import find_shard, share_of
from pet_loader.errors import ConfigError, DataWarning, with_kind
from pet_loader.samplers import DistributedSampler, IterationBasedBatchSampler
from pet_loader.samplers._elastic import ElasticBatchSampler
from pet_loader.samplers._wrapped import innermost, wrappers
from pet_loader.transforms import MixBatch


def make_train_data_loader(
    cfg: Any,
    datasets: Any,
    start_iter: int = 1,
    *,
    device: Device | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Adapter | None = None,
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
        members = innermost(datasets)
        drops = summary([drop for member in members for drop in getattr(member, "_dropped", ())])
        message = f"The training dataset is empty: it has 0 samples left after filtering. {drops}"
        raise with_kind(ValueError(message.strip()), "no-samples")
    batch_size = share_of(cfg.TRAIN.BATCH_SIZE, world_size, "TRAIN.BATCH_SIZE")
    one_pass = _training_pass(cfg, datasets, batch_size, rank, world_size)
    epochs, iterations = cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS, cfg.SOLVER.SCHEDULER.TOTAL_ITERS
    if epochs is not None:
        iterations = epochs * samplers.longest_pass(one_pass)
    elif iterations is None:
        raise ConfigError("SOLVER.SCHEDULER needs TOTAL_EPOCHS or TOTAL_ITERS, but both are null.")
    passes = IterationBasedBatchSampler(one_pass, iterations=iterations, start_iter=start_iter)
    passes._begin_pass(0)  # an empty pass is an error now, not at the first batch
    stage = cfg.TRAIN.LAST_STAGE.EPOCH
    if stage and stage * samplers.longest_pass(one_pass) >= iterations:
        key = "TRAIN.LAST_STAGE.EPOCH"
        message = f"The schedule ends before the last stage begins, since {key} is {stage}."
        warnings.warn(DataWarning(message, kind="config", record=key), stacklevel=2)
    _warn_of_wrappers_transforms(datasets)
    warn_of_leaks(datasets)
    recipe = PetRecipe(cfg, datasets, Training(passes, rank, world_size), world_size)
    if cfg.TRAIN.MIX_BATCH.CLASSES is not None:
        adapter = partial(_mixed, MixBatch(**keywords_of(cfg.TRAIN.MIX_BATCH)), adapter)
    return Loader(recipe, _options(cfg, device, adapter, cfg.DATA.ON_BAD_IMAGE), start_iter - 1)


def make_test_data_loader(
    cfg: Any,
    dataset: Any,
    *,
    device: Device | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Adapter | None = None,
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
    schedule = OnePass(BatchSampler(sampler, batch_size, False), rank, world_size)
    _warn_of_wrappers_transforms(dataset)
    recipe = PetRecipe(cfg, dataset, schedule, world_size)
    return Loader(recipe, _options(cfg, device, adapter, "error"))


def make_data_loader(
    cfg: Any,
    is_train: bool = True,
    is_distributed: bool = False,
    start_iter: int = 0,
    is_for_period: bool = False,
    *,
    device: Device | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Adapter | None = None,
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


def _mixed(mix: MixBatch, adapter: Adapter | None, batch: Any) -> Any:
    return mix(batch) if adapter is None else adapter(mix(batch))


def _settings_for(given: Any, dataset: Any) -> Config:
    """Returns the settings. Unless they say otherwise, a dataset of crops is not padded."""
    cfg = settings(given)
    schemas = [getattr(member, "_schema", None) for member in innermost(dataset)]
    if all(schema is not None and gives_crops(schema) for schema in schemas):
        for phase in "TRAIN", "TEST":
            has_own_key = relative_of(given) is MASKRCNN_BENCHMARK
            if not has(given, f"{phase}.SIZE_DIVISIBILITY") and not has_own_key:
                cfg[phase].SIZE_DIVISIBILITY = 0
    return cfg


def _training_pass(cfg: Config, dataset: Any, batch_size: int, rank: int, world_size: int) -> Any:
    """Returns the batch sampler of one pass on this rank."""

    def batches(size: int, rank: int, world_size: int) -> BatchSampler:
        sampler = samplers.make_data_sampler(cfg, dataset, rank=rank, world_size=world_size)
        grouping, drop_last = cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING, cfg.MISC.CUDNN
        return samplers.make_batch_data_sampler(dataset, sampler, grouping, size, drop_last)

    if cfg.DATA.SAMPLER.ELASTIC:  # all ranks make the same whole batches, and each takes a share
        return ElasticBatchSampler(batches(batch_size * world_size, 0, 1), rank, world_size)
    return batches(batch_size, rank, world_size)


def _warn_of_wrappers_transforms(dataset: Any) -> None:
    for wrapper in wrappers(dataset):
        is_plain = type(wrapper) is Subset or not is_users(wrapper)  # a subclass may call them
        for name in "transform", "transforms":
            if is_plain and getattr(wrapper, name, None) is not None:
                message = (
                    f"{type(wrapper).__name__}.{name} is never called. Set transforms on the "
                    "dataset inside it, and build that twice if two splits need different ones."
                )
                warnings.warn(DataWarning(message, kind="config", record=name), stacklevel=3)


def _options(
    cfg: Config, device: Device | None, adapter: Adapter | None, on_bad_image: str
) -> Options:
    return Options(
        backend=cfg.DATA.BACKEND,
        device=device,
        threads=cfg.DATA.LOADER_THREADS,
        prefetch=cfg.DATA.PREFETCH,
        on_bad_image=on_bad_image,
        max_bad_share=cfg.DATA.MAX_BAD_SHARE,
        timeout_s=cfg.DATA.TIMEOUT,
        hw_decoder_load=cfg.DATA.HW_DECODER_LOAD,
        gpu_window_decoding=cfg.DATA.GPU_WINDOW_DECODING,
        gpu_colour_kernel=cfg.DATA.GPU_COLOUR_KERNEL,
        reduced_decoding=cfg.DATA.REDUCED_DECODING,
        dali_queue_depth=cfg.DATA.DALI_QUEUE_DEPTH,
        adapter=adapter,
    )
