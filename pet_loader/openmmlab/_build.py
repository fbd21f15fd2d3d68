"""Builds a loader from a dataloader block."""

from collections.abc import Mapping, Sized
from functools import partial
from typing import Any

from torch.utils.data import BatchSampler

from pet_loader._base import checks, dropped
from pet_loader._base.cores import default_threads
from pet_loader._base.devices import Device
from pet_loader._io.on_threads import read_timeout
from pet_loader.config._tree import nearest
from pet_loader.engine._options import Adapter, Options
from pet_loader.engine._placement import find_shard
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab._arguments import checked, warn_of_setting
from pet_loader.openmmlab._collate import Collate, default_collate, pseudo_collate
from pet_loader.openmmlab._loader import EpochLoader, Epochs
from pet_loader.openmmlab._planner import choose_planner
from pet_loader.openmmlab._recipe import PipelineRecipe
from pet_loader.openmmlab._registry import DATA_SAMPLERS, DATASETS, TRANSFORMS, NotBuiltIn
from pet_loader.openmmlab._samplers import DefaultSampler, StridedSampler
from pet_loader.openmmlab._scope import (
    PLANNED_SCOPES,
    SCOPES,
    building_for,
    is_installed,
    is_shipped,
    toolbox_class,
    toolbox_registry,
)
from pet_loader.openmmlab._wrappers import leaves_of

_SETTINGS = {
    "batch_size": (1, checks.integer(1)),
    "num_workers": (None, checks.optional(checks.integer(0))),
    "prefetch_factor": (2, checks.integer(1)),
    "drop_last": (False, checks.boolean),
}
_KEYS = (*_SETTINGS, "dataset", "sampler", "batch_sampler", "collate_fn", "timeout")
_ABOUT_PROCESSES = (
    *("persistent_workers", "pin_memory", "multiprocessing_context"),
    *("disable_subprocess_warning", "_scope_"),
)
_COLLATES = {"pseudo_collate": pseudo_collate, "default_collate": default_collate}


def build_dataloader(
    cfg: Mapping[str, Any],
    seed: int | None = None,
    backend: str = "auto",
    *,
    scope: str | None = None,
    device: Device | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Adapter | None = None,
    on_bad_image: str = "error",
    max_bad_share: float = 0.1,
    timeout: float = 300.0,
) -> EpochLoader:
    """Returns the loader of a block such as `train_dataloader`, whose batches are on the device.

    Each `iter` gives the sampler's current epoch. `loader.set_epoch` chooses another.

    Args:
        cfg: The block, which is not changed. Its `dataset` and `sampler` are dicts or objects.
            `num_workers` is the number of threads; by default this rank's share of the cores.
        seed: Of the draws, and of the order unless the sampler has its own. By default the
            sampler's, else 0.
        backend: "auto", "dali-gpu", "dali-cpu", "native" or "opencv".
        scope: Whose config it is: "mmdet", "mmpose", "mmagic", "mmdet3d" or "mmengine". If that
            toolbox is installed, samples are of its classes, and it builds the types that we lack.
        device: Where batches arrive. By default this process's GPU, else the CPU.
        rank: By default the process group's, else `RANK`, else 0.
        world_size: By default the process group's, else `WORLD_SIZE`, else 1.
        adapter: Called on each batch, in the consumer's thread.
        on_bad_image: "skip" draws another sample for a bad image or scan, except in test mode.
        max_bad_share: The share of bad files past which skipping is an error too.
        timeout: Seconds to wait for a batch, unless the block sets them; 0 waits for ever.
    """
    given = _given(cfg)
    seed = None if seed is None else int(seed)
    settings = {
        key: checked("The dataloader", key, given.get(key, default), check)
        for key, (default, check) in _SETTINGS.items()
    }
    timeout = checked("The dataloader", "timeout", given.get("timeout", timeout), checks.number(0))
    rank, world_size = find_shard(rank, world_size)
    scope = checked("build_dataloader", "scope", scope, checks.optional(checks.choice(*SCOPES)))
    with read_timeout(timeout), building_for(scope):
        dataset, why_theirs = _dataset(given["dataset"], scope)
        sampler = _sampler(given["sampler"], dataset, seed, rank, world_size)
        batches = _batches(given.get("batch_sampler"), sampler, settings)
    toolbox = scope if is_installed(scope) else None
    seed = int(getattr(sampler, "seed", None) or 0) if seed is None else seed
    if getattr(batches, "drop_last", False) and isinstance(sampler, DefaultSampler):
        _refuse_no_batch(batches, len(dataset), world_size)
    collate = _collate(given.get("collate_fn", pseudo_collate), toolbox)
    in_test = getattr(dataset, "test_mode", False)
    schedule = Epochs(batches, rank, world_size, test_mode=in_test)
    threads = settings["num_workers"]
    options = Options(
        backend=backend,
        device=device,
        threads=default_threads() if threads is None else threads,
        prefetch=settings["prefetch_factor"],
        on_bad_image="error" if in_test and on_bad_image == "skip" else on_bad_image,
        max_bad_share=max_bad_share,
        timeout_s=timeout,
        adapter=adapter,
    )
    recipe = PipelineRecipe(dataset, schedule, seed, collate, toolbox, why_theirs)
    return EpochLoader(recipe, options)


def _given(cfg: Any) -> dict[str, Any]:
    if not isinstance(cfg, Mapping):
        message = f"A dataloader block is a dict, got {cfg!r:.80}."
        raise with_kind(TypeError(message), "config")
    given = {key: value for key, value in cfg.items() if value is not None}
    if blocks := [key for key in given if str(key).endswith("_dataloader")]:
        raise ConfigError(f"Pass one block of the config, such as cfg[{blocks[0]!r}].")
    for key in given:
        if key not in (*_KEYS, *_ABOUT_PROCESSES):
            hint = nearest(key, (*_KEYS, *_ABOUT_PROCESSES))
            raise ConfigError(f"The dataloader does not support the key {key!r}.{hint}", record=key)
    for key in "dataset", "sampler":
        if key not in given:
            raise ConfigError(f"The dataloader block needs a {key!r}, but has {list(given)}.")
    return given


def build_planned(cfg: Mapping[str, Any]) -> Any:
    """Returns our dataset for a config of one of the `PLANNED_SCOPES`, or raises `NotBuiltIn`."""
    dataset = DATASETS.build(cfg)
    for leaf in leaves_of(dataset):
        try:
            choose_planner(leaf, pseudo_collate)
        except OffFastPath as reason:
            raise NotBuiltIn(f"This pipeline cannot be planned, because {reason}.") from None
    return dataset


def _dataset(given: Any, scope: str | None) -> tuple[Any, str | None]:
    """Returns the dataset, and the reason if the toolbox had to build it."""
    dataset, why_theirs = given, None
    if isinstance(given, Mapping) and scope is not None and scope in PLANNED_SCOPES:
        try:
            dataset = build_planned(given)
        except NotBuiltIn as error:
            if not is_installed(scope):
                advice = f"What {scope} has and we lack needs it installed, with a compiled mmcv."
                raise NotBuiltIn(f"{error} {advice}", record=error.record) from None
            cfg = DATASETS._with_own_classes(TRANSFORMS._with_own_classes(given))
            dataset = toolbox_registry(scope, "DATASETS").build({**cfg, "_scope_": scope})
            why_theirs = f"{scope} makes the samples. {str(error).removesuffix('.')}"
    elif isinstance(given, Mapping | str) or not hasattr(given, "__getitem__"):
        dataset = DATASETS.build(given)
    if not len(dataset):
        origin = f" of '{dataset.ann_file}'" if getattr(dataset, "ann_file", "") else ""
        message = f"The {type(dataset).__name__}{origin} is empty: it has 0 samples. "
        message += dropped.summary(getattr(dataset, "_dropped", ()))
        path = getattr(dataset, "ann_file", None) or None
        raise with_kind(ValueError(message.strip()), "no-samples", path=path)
    return dataset, why_theirs


def _batches(given: Any, sampler: Any, settings: Mapping[str, Any]) -> Any:
    if given is None:
        return BatchSampler(sampler, settings["batch_size"], settings["drop_last"])
    if settings["drop_last"]:
        message = "With a batch_sampler, drop_last is a setting of that, and not of the dataloader."
        raise ConfigError(message, record="drop_last")
    return DATA_SAMPLERS.build(given, {"sampler": sampler, "batch_size": settings["batch_size"]})


def _sampler(given: Any, dataset: Sized, seed: int | None, rank: int, world_size: int) -> Any:
    if not isinstance(given, Mapping | str) and hasattr(given, "__iter__"):
        is_ours = isinstance(given, StridedSampler)
        if is_ours and (given.rank, given.world_size) != (rank, world_size):
            problem = (
                f"is for rank {given.rank} of {given.world_size}, so the loader's rank {rank} "
                f"of {world_size} has no effect on its order. Give both the same."
            )
            warn_of_setting("The dataloader", "sampler", problem)
        return given
    sampler = DATA_SAMPLERS.build(given, {"dataset": dataset, "seed": seed})
    if isinstance(sampler, StridedSampler):  # a subclass may not take them as arguments
        sampler.rank, sampler.world_size = rank, world_size
    return sampler


def _refuse_no_batch(batches: BatchSampler, size: int, world_size: int) -> None:
    if not len(batches):
        raise ConfigError(
            f"With drop_last, {size} samples on {world_size} ranks give no batch of "
            f"{batches.batch_size}. Lower batch_size.",
            record="batch_size",
        )


def _collate(given: Any, toolbox: str | None) -> Collate:
    kind = given.get("type") if isinstance(given, Mapping) else given
    if toolbox is not None:
        if isinstance(kind, str):
            kind = toolbox_class("mmengine.registry.FUNCTIONS").get(kind) or kind
        kind = next((name for name in _COLLATES if is_shipped(toolbox, name, kind)), kind)
    if not callable(kind):
        kind = _COLLATES[checked("The dataloader", "collate_fn", kind, checks.choice(*_COLLATES))]
    extra = {k: v for k, v in given.items() if k != "type"} if isinstance(given, Mapping) else {}
    return partial(kind, **extra) if extra else kind
