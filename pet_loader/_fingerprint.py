"""The facts of data and config that a saved state must match. Released keys keep their meaning."""

from typing import Any

import numpy as np
from torch.utils import data

from pet_loader.config._keys import KEYS
from pet_loader.config._tree import MISSING, Config, lookup
from pet_loader.datasets import ConcatDataset, ImageFolderList
from pet_loader.datasets._base import PlannedDataset
from pet_loader.engine._state import NOTES, RETIRED, digest
from pet_loader.engine._step_facts import step_facts
from pet_loader.samplers._wrapped import innermost, subset_indices
from pet_loader.transforms._base import flatten

_FREE = ".DATASETS", ".SIZE_DIVISIBILITY", ".INSTANCE_BBOX_FILE"
_OF_BATCHES = "TRAIN.BATCH_SIZE", "TEST.IMS_PER_", "DATA.SAMPLER.", "MISC."
_SEMSEG_FIELDS = "label_shift", "label_format", "ignore_label"


def fingerprint(cfg: Config, dataset: Any, *, training: bool, world_size: int) -> dict[str, Any]:
    """Returns the facts. Paths, the back end and the length of the schedule are not among them.

    Our datasets answer for their own steps and files, so the config keys that may have built them
    are just notes. For any other dataset, those keys are all that is known.
    """
    facts: dict[str, Any] = {"training": training, "samples": len(dataset)}
    if not (training and cfg.DATA.SAMPLER.ELASTIC):
        facts["world_size"] = world_size
    members = innermost(dataset)
    notes: dict[str, Any] = {}
    described = all(isinstance(member, PlannedDataset) for member in members)
    for key, value in _config_values(cfg, training).items():
        (notes if described and not key.startswith(_OF_BATCHES) else facts)[key] = value

    has_paths = any(isinstance(member, ImageFolderList) for member in members)
    contents = {"contents": _contents(dataset)}
    facts |= {RETIRED: contents} if has_paths else contents
    is_wrapped = any(
        isinstance(member, data.Subset | data.ConcatDataset) for member in _joined(dataset)
    )
    if has_paths or is_wrapped:
        facts["files"] = [_files(member) for member in members]
        facts["subsets"] = digest(subset_indices(dataset))
    for position, member in enumerate(members):
        if isinstance(member, PlannedDataset):
            facts |= _recipe(member, f"datasets[{position}]." if len(members) > 1 else "")
    return facts | {NOTES: notes}


def _config_values(cfg: Config, training: bool) -> dict[str, Any]:
    prefixes = ("TRAIN.", "DATA.SAMPLER.", "MISC.CUDNN") if training else ("TEST.",)
    keys = [key for key in KEYS if key.startswith(prefixes) and not key.endswith(_FREE)]
    values = {key: value for key in keys if (value := lookup(cfg, key)) is not MISSING}
    return values | {"MISC.SEED": cfg.MISC.SEED or 0}


def _recipe(dataset: PlannedDataset, prefix: str) -> dict[str, Any]:
    """Returns what a dataset does to its files and labels."""
    steps = [*flatten(dataset.transforms), *flatten(getattr(dataset, "target_transform", None))]
    facts = step_facts(f"{prefix}transforms", steps)
    facts[f"{prefix}mosaic_prob"] = float(getattr(dataset, "mosaic_prob", 0))
    if "semseg" in dataset._schema.kinds:
        options = getattr(dataset, "ann_fields", {}).get("semseg") or {}
        facts |= {f"{prefix}semseg.{name}": str(options.get(name)) for name in _SEMSEG_FIELDS}
    return facts


def _joined(dataset: Any) -> list[Any]:
    """Returns the members of our own `ConcatDataset`s."""
    if isinstance(dataset, ConcatDataset):
        return [inner for member in dataset.datasets for inner in _joined(member)]
    return [dataset]


def _contents(dataset: Any) -> list[str | None]:
    """Returns the released hash of each dataset. It sees through none of torch's wrappers."""
    return [
        digest(member._identity()) if isinstance(member, PlannedDataset) else None
        for member in _joined(dataset)
    ]


def _files(dataset: Any) -> str | None:
    """Returns a hash of a dataset's file names and labels, if it is one of ours."""
    if not isinstance(dataset, PlannedDataset):
        return None
    arrays = dataset._identity()
    if isinstance(dataset, ImageFolderList):  # its names are whole paths
        paths = b"\0".join(arrays[0].tolist()).split(b"\0")
        arrays[0] = np.array([path.rpartition(b"/")[2] for path in paths])
    return digest(arrays)
