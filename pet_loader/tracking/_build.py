"""Builds a pipeline from a config, and shows it as a dataset of a whole training run."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from pet_loader._base.checks import many, optional, text
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader.config._tree import Config, nearest
from pet_loader.errors import ConfigError, DataWarning
from pet_loader.tracking import _component as registries
from pet_loader.tracking._component import Registry, checked
from pet_loader.tracking._config import block_at, data_node, refuse_unknown, tree_of

_DEFAULT_NAMES = {"sampler": "TrackPairSampler", "datapipeline": "RegularDatapipeline"}
_NAME_CHECKS = {"name": optional(text), "names": many(text, empty=True)}


def build_datapipeline(task: str, cfg: Any, seed: int = 0) -> Any:
    """Returns the pipeline of a `data` node, whose items are single samples on the host.

    Its nth item read is sample n of the loader with the same seed.
    """
    node = data_node(task, cfg)
    steps = build_transformer(task, block_at(node, "transformer"), seed)
    if (target := build_target(task, block_at(node, "target"))) is not None:
        steps.append(target)
    sampler = build_sampler(task, block_at(node, "sampler"), seed)
    return _built(node, "datapipeline.name", registries.TRACK_DATAPIPELINES, sampler, steps)[0]


def build_sampler(task: str, cfg: Any, seed: int = 0) -> Any:
    """Returns the sampler of a `data.sampler` block, with its datasets and its filter."""
    node = Config({"sampler": tree_of(task, cfg)})
    submodules = block_at(node, "sampler.submodules")
    refuse_unknown(submodules, ("dataset", "filter"), "data.sampler.submodules")
    filters = _built(node, "sampler.submodules.filter.name", registries.TRACK_FILTERS)
    datasets = _built(node, "sampler.submodules.dataset.names", registries.TRACK_DATASETS)
    if not datasets:
        raise ConfigError("data.sampler.submodules.dataset.names should name a dataset.")
    options = {"seed": seed, "data_filter": filters[0] if filters else None}
    return _built(node, "sampler.name", registries.TRACK_SAMPLERS, datasets, **options)[0]


def build_transformer(task: str, cfg: Any, seed: int = 0) -> list[Any]:
    """Returns the transformers of a `data.transformer` block, in the order of its `names`."""
    node = Config({"transformer": tree_of(task, cfg)})
    return _built(node, "transformer.names", registries.TRACK_TRANSFORMERS, seed=seed)


def build_target(task: str, cfg: Any) -> Any:
    """Returns the target of a `data.target` block, or None if it names none."""
    node = Config({"target": tree_of(task, cfg)})
    targets = _built(node, "target.name", registries.TRACK_TARGETS)
    return targets[0] if targets else None


class AdaptorDataset(Dataset[Any]):
    """`num_epochs * nr_image_per_epoch` samples of a pipeline, for a torch `DataLoader`.

    Each process builds its own pipeline, seeded by torch's seed, `seed` and its first index.
    """

    def __init__(
        self, task: str, cfg: Any, num_epochs: int = 1, nr_image_per_epoch: int = 1, seed: int = 0
    ):
        self.task, self.cfg, self.seed = task, data_node(task, cfg), seed
        self.num_epochs, self.nr_image_per_epoch = num_epochs, nr_image_per_epoch
        self.datapipeline: Any = None
        self._process: int | None = None

    def __len__(self) -> int:
        return self.num_epochs * self.nr_image_per_epoch

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, item: int) -> Any:
        if self._process != os.getpid():  # a worker must not repeat its parent's stream
            seed = pipeline_seed(torch.initial_seed(), item, self.seed)
            self.datapipeline = build_datapipeline(self.task, self.cfg, seed=seed)
            self._process = os.getpid()
        return self.datapipeline[item]


def pipeline_seed(base: int, item: int, seed: int) -> int:
    """Returns the seed of the pipeline in a process whose first sample is `item`."""
    return (base + int(item) * 10007 + seed * 30011) % 1000003


def _built(
    node: Config, key: str, registry: Registry, *arguments: Any, **options: Any
) -> list[Any]:
    """Builds the components that a `name` or `names` key selects from the blocks beside it."""
    where, _, selector = key.rpartition(".")
    block = block_at(node, where)
    plain = [name for name, value in block.items() if not isinstance(value, Mapping | None)]
    refuse_unknown((name for name in plain if name not in registry), [selector], f"data.{where}")
    chosen = checked({selector: block.get(selector)}, _NAME_CHECKS, f"data.{where}.")[selector]
    chosen = chosen or _DEFAULT_NAMES.get(where)
    names = [chosen] if isinstance(chosen, str) else chosen or []
    _warn_of_idle_blocks(block, names, selector, f"data.{where}")
    components = []
    for name in names:
        if name not in registry:
            hint = nearest(name, registry) or f" Those known are {', '.join(registry)}."
            raise ConfigError(
                f"data.{key} has {name!r}, which is not registered.{hint}", record=f"data.{key}"
            )
        hps = block_at(node, f"{where}.{name}")
        component = registry[name](*arguments, **options)
        refuse_unknown(hps, component.get_hps(), f"data.{where}.{name}")
        component.set_hps(dict(hps))
        component.update_params()
        components.append(component)
    return components


def _warn_of_idle_blocks(
    block: Mapping[str, Any], names: Sequence[str], selector: str, where: str
) -> None:
    """Warns of an unread block if its selector is missing, or its name looks like a typo."""
    others = [key for key, value in block.items() if value and isinstance(value, Mapping)]
    if others and not names and selector not in block:
        message = f"{where}.{others[0]} has no effect, as {where} has no `{selector}` to select it."
        warnings.warn(DataWarning(message, kind="no-effect", record=where), stacklevel=4)
    unset = [name for name in names if name not in block]
    warn_of_near_misses([key for key in others if key not in names], unset, f"{where}.")
