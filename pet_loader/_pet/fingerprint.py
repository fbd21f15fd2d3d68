"""The facts of data and config that a saved state must match. Released keys keep their meaning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils import data

from pet_loader._base.user_code import is_users, users_methods
from pet_loader.config._keys import KEYS
from pet_loader.config._lookup import MISSING, lookup
from pet_loader.config._tree import Config
from pet_loader.datasets import ConcatDataset, ImageFolderList
from pet_loader.datasets._base import PlannedDataset
from pet_loader.engine._state import NOTES, RETIRED, SCHEDULED, digest
from pet_loader.engine._step_facts import settings_of, step_facts
from pet_loader.samplers._wrapped import innermost, subset_indices
from pet_loader.transforms._base import Compose, Transform, flatten, is_plannable, walk

_NOT_COMPARED = ".DATASETS", ".SIZE_DIVISIBILITY", ".INSTANCE_BBOX_FILE", ".USE_HALF_BODY"
_ALWAYS_COMPARED = "TRAIN.BATCH_SIZE", "TEST.IMS_PER_", "TRAIN.MIX_BATCH.", "DATA.SAMPLER.", "MISC."
_MOST_COMPARED = 64
_SEMSEG_FIELDS = "label_shift", "label_format", "ignore_label"


def fingerprint(cfg: Config, dataset: Any, *, training: bool, world_size: int) -> dict[str, Any]:
    """Returns the facts. Paths, the back end and the length of the schedule are not among them.

    Our datasets are described by their steps and files, so the config keys that may have built
    them are only notes. For any other dataset those keys are all that is known, and are compared.
    """
    facts: dict[str, Any] = {"training": training, "samples": len(dataset)}
    if not (training and cfg.DATA.SAMPLER.ELASTIC):
        facts["world_size"] = world_size
    members = innermost(dataset)
    notes: dict[str, Any] = {}
    described = all(isinstance(member, PlannedDataset) for member in members)
    for key, value in _config_values(cfg, training).items():
        if described and not key.startswith(_ALWAYS_COMPARED):
            notes[key] = value
        else:
            facts[key] = value

    has_paths = any(isinstance(member, ImageFolderList) for member in members)
    contents = {"contents": _contents(dataset)}
    facts |= {RETIRED: contents} if has_paths else contents
    is_wrapped = any(
        isinstance(member, data.Subset | data.ConcatDataset) for member in _joined(dataset)
    )
    if has_paths or is_wrapped:
        facts["files"] = [_files(member) for member in members]
        facts["subsets"] = digest(subset_indices(dataset))
    return facts | {NOTES: notes}


class StepSettings:
    """What our datasets do to their files and labels, which a program may change as it runs.

    Args:
        dataset: Any dataset.
        planned: The steps that the loader plans. None off the fast path, where each dataset calls
            whatever steps it has at the time.
    """

    def __init__(self, dataset: Any, planned: Sequence[Any] | None):
        members = innermost(dataset)
        self._members = {
            f"datasets[{number}]." if len(members) > 1 else "": member
            for number, member in enumerate(members)
            if isinstance(member, PlannedDataset)
        }
        self._planned = planned
        self._at_build, _ = self._described()

    def facts(self) -> dict[str, Any]:
        """Returns the facts as they are now.

        A setting of a user's own step that has changed since the build is just `scheduled`: it
        may be a counter, which no program could set to the saved value.
        """
        facts, users_steps = self._described()
        changed = [key for key, value in facts.items() if value != self._at_build.get(key)]
        scheduled = {key: facts.pop(key) for key in changed if key.startswith(users_steps)}
        return facts | {SCHEDULED: scheduled} if scheduled else facts

    def built_in(self) -> list[Any]:
        """Returns the steps, and those of their settings that no step changes by itself."""
        members = self._members.values()
        present = [step for member in members for step in _steps(member)]
        steps = present if self._planned is None else self._planned
        settings = [*map(_built_in_settings, steps), *present]
        return [*settings, *(getattr(member, "mosaic_prob", 0) for member in members)]

    def _described(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Returns the facts, and how the keys of the user's own steps begin."""
        facts: dict[str, Any] = {}
        users_steps = []
        for prefix, member in self._members.items():
            steps = _steps(member) if self._planned is None else self._planned
            facts |= _step_facts_of(member, steps, prefix)
            numbers = [
                number for number, step in enumerate(steps) if any(map(is_users, walk([step])))
            ]
            users_steps += [f"{prefix}transforms[{number}]." for number in numbers]
        return facts, tuple(users_steps)


def _built_in_settings(step: Any) -> object:
    if is_users(step):
        # A step that is called, or a subclass of ours, may count its calls. A plan may not.
        has_a_plan = is_plannable(step) and users_methods(step, "plan")
        return type(step), has_a_plan and _comparable(list(settings_of(step).values()))
    if not (inner := step._inner_steps()):
        return type(step), repr(vars(step))
    settings = {name: value for name, value in vars(step).items() if name != "transforms"}
    return type(step), repr(settings), list(map(_built_in_settings, inner))


def _comparable(value: Any) -> object:
    """Returns a setting of a user's transform. Of large or unknown objects, identity counts."""
    if isinstance(value, Transform | Compose):
        return list(map(_built_in_settings, flatten(value)))
    if isinstance(value, list | tuple) and len(value) <= _MOST_COMPARED:
        return list(map(_comparable, value))
    return value if np.isscalar(value) else id(value)


def _config_values(cfg: Config, training: bool) -> dict[str, Any]:
    prefixes = ("TRAIN.", "DATA.SAMPLER.", "MISC.CUDNN") if training else ("TEST.",)
    keys = [key for key in KEYS if key.startswith(prefixes) and not key.endswith(_NOT_COMPARED)]
    values = {key: value for key in keys if (value := lookup(cfg, key)) is not MISSING}
    return values | {"MISC.SEED": cfg.MISC.SEED or 0}


def _steps(dataset: PlannedDataset) -> list[Any]:
    return [*flatten(dataset.transforms), *flatten(getattr(dataset, "target_transform", None))]


def _step_facts_of(dataset: PlannedDataset, steps: Sequence[Any], prefix: str) -> dict[str, Any]:
    facts = step_facts(f"{prefix}transforms", steps)
    mosaic_prob = getattr(dataset, "mosaic_prob", 0) if dataset._schema.mosaic else 0
    facts[f"{prefix}mosaic_prob"] = float(mosaic_prob)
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
