"""The facts of data and config that a saved state must match. Released keys keep their meaning."""

from typing import Any

from pet_loader.config._keys import KEYS
from pet_loader.config._tree import MISSING, Config, lookup
from pet_loader.datasets import ConcatDataset
from pet_loader.datasets._base import PlannedDataset
from pet_loader.engine._state import digest

_FREE = ".DATASETS", ".SIZE_DIVISIBILITY", ".INSTANCE_BBOX_FILE"


def fingerprint(cfg: Config, dataset: Any, *, training: bool, world_size: int) -> dict[str, Any]:
    """Returns the facts. Paths, the back end and the length of the schedule are not among them."""
    facts = {"training": training, "samples": len(dataset), "contents": _contents(dataset)}
    if not (training and cfg.DATA.SAMPLER.ELASTIC):
        facts["world_size"] = world_size
    prefixes = ("TRAIN.", "DATA.SAMPLER.", "MISC.CUDNN") if training else ("TEST.",)
    for key in (key for key in KEYS if key.startswith(prefixes) and not key.endswith(_FREE)):
        if (value := lookup(cfg, key)) is not MISSING:
            facts[key] = value
    return facts | {"MISC.SEED": cfg.MISC.SEED or 0}


def _contents(dataset: Any) -> list[str | None]:
    """Returns a hash of the file names and labels of each dataset that is one of ours."""
    if isinstance(dataset, ConcatDataset):
        return [own for member in dataset.datasets for own in _contents(member)]
    return [digest(dataset._identity()) if isinstance(dataset, PlannedDataset) else None]
