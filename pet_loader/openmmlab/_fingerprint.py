"""The facts of data and config that a saved state must match. Released keys keep their meaning."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler

from pet_loader._base import locations
from pet_loader.engine._state import RETIRED, digest
from pet_loader.engine._step_facts import step_facts
from pet_loader.openmmlab import _planner
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._transform import flattened
from pet_loader.openmmlab._wrappers import ConcatDataset, RepeatDataset


def fingerprint(dataset: Any, batches: BatchSampler, seed: int, world_size: int) -> dict[str, Any]:
    """Returns the facts. Where the dataset lies is not among them."""
    sampler = batches.sampler
    order = [getattr(sampler, key, None) for key in ("shuffle", "seed", "round_up")]
    facts = {
        "samples": len(dataset),
        "batch_size": batches.batch_size,
        "drop_last": getattr(batches, "drop_last", None),
        "world_size": world_size,
        "seed": seed,
        "sampler": [type(sampler).__name__, *map(str, order)],
    }
    if type(batches) is not BatchSampler:
        facts["batch_sampler"] = type(batches).__name__
    return facts | _dataset_facts(dataset)


def _dataset_facts(dataset: Any) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if isinstance(dataset, _planner.PlansItself):
        return dataset._facts()
    if isinstance(dataset, RepeatDataset):
        return _dataset_facts(dataset.dataset) | {"times": dataset.times}
    if isinstance(dataset, ConcatDataset):
        for number, part in enumerate(dataset.datasets):
            of_part = _dataset_facts(part) | {"samples": len(part)}
            of_part.pop(RETIRED, None)
            facts |= {f"datasets[{number}].{key}": value for key, value in of_part.items()}
        return facts
    if callable(pipeline := getattr(dataset, "pipeline", None)):
        facts |= step_facts("steps", flattened(pipeline))
    if (table := getattr(dataset, "seg_label_mapping", None)) is not None:
        facts["seg_label_mapping"] = digest([np.asarray(table)])
    if isinstance(dataset, BaseDataset):
        facts |= _entry_facts(dataset)
        facts["pipeline"] = list(map(_described, _planner.all_steps(dataset.pipeline)))
    return facts


def _entry_facts(dataset: BaseDataset) -> dict[str, Any]:
    paths, root = list(dataset._paths()), dataset.data_root
    numbers = (
        f"{key}={value}"
        for entry in dataset.data_list
        for key, value in entry.items()
        if isinstance(value, int | float)
    )
    facts = {"file_names": _hash(map(os.path.basename, paths)), "labels": _hash(numbers)}
    relative = [path.removeprefix(root).lstrip("/") for path in paths]
    if not locations.are_plain(relative):
        relative = list(map(locations.without_archives, relative))
    files = {"files": _hash(relative)}
    # A path outside data_root would change when the dataset is moved, so it is not saved.
    are_under_root = root and all(path.startswith(root) for path in paths)
    return facts | (files if are_under_root else {RETIRED: files})


def _hash(texts: Iterable[str]) -> str:
    return digest([np.array([os.fsencode("\0".join(texts))], bytes)])


def _described(step: Any) -> list[Any]:
    """Returns a step's name and, if it is built in, the values of its settings."""
    settings = vars(step) if _planner.is_plannable(step) else {}
    values = [f"{k}={v}" for k, v in sorted(settings.items()) if k[0] != "_" and k != "transforms"]
    return [_planner.name_of(step), *values]
