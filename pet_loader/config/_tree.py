"""The config tree, and the reading of our keys from anyone's tree."""

import copy
import difflib
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pet_loader._base.checks import Expected, checked
from pet_loader.config import _benchmark
from pet_loader.config._keys import INSTANCE_ONLY, KEYS, OLDER_NAMES
from pet_loader.config._unread import unread_keys
from pet_loader.errors import ConfigError, DataWarning

MISSING: Any = object()

_CLASSIFICATION = "image_folder_dataset", "cifar_dataset"
_CROPS = *_CLASSIFICATION, "coco_instance_dataset"  # whose models take images of an exact size
# Where these hold no size of an instance's crop, they are meant as the short side of a resize.
_SHORT_SIDES = {"TRAIN.RESIZE.SCALES": "TRAIN.SCALES", "TEST.RESIZE.SCALE": "TEST.SCALE"}


class Config(dict[str, Any]):
    """A dict whose keys are also attributes, as in `cfg.TRAIN.BATCH_SIZE`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The config has no key {name}.{nearest(name, self)}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def nearest(name: object, names: Iterable[object]) -> str:
    """Returns a sentence that suggests the closest valid names, if any is close."""
    close = difflib.get_close_matches(str(name), list(map(str, names)), cutoff=0.5)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def data_root() -> str:
    """Returns the default data directory."""
    return os.path.expanduser(os.environ.get("PET_DATA_DIR") or "data")


def lookup(tree: Any, key: str) -> Any:
    """Returns the value of a dotted key, or MISSING."""
    parts = key.split(".")
    for depth, part in enumerate(parts):
        if tree is None or tree is MISSING:
            return MISSING
        if isinstance(tree, str | int | float | list | tuple):
            where = ".".join(parts[:depth]) or "The config"
            message = f"{where} should be a block of keys such as {part}, got {tree!r}."
            raise ConfigError(message, record=where)
        tree = (
            tree.get(part, MISSING) if isinstance(tree, Mapping) else getattr(tree, part, MISSING)
        )
    return tree


def assign(tree: Config, key: str, value: Any) -> None:
    """Sets a dotted key, making blocks as needed."""
    *blocks, last = key.split(".")
    for block in blocks:
        if not isinstance(tree.get(block), Config):
            tree[block] = Config()
        tree = tree[block]
    tree[last] = value


def is_foreign(cfg: Any) -> bool:
    """Tells whether a config is maskrcnn-benchmark's."""
    return any(lookup(cfg, f"DATASETS.{phase}") is not MISSING for phase in ("TRAIN", "TEST"))


def checked_values(cfg: Any) -> dict[str, Any]:
    """Returns every key of ours with its checked value or its default, leaving `cfg` alone.

    In a config with DATASETS.TRAIN or DATASETS.TEST, maskrcnn-benchmark's keys stand for ours.
    """
    instances = lookup(cfg, "DATA.DATASET_TYPE") == "coco_instance_dataset"
    foreign = is_foreign(cfg)
    values: dict[str, Any] = {}
    for key, (default, check) in KEYS.items():
        name = key
        if foreign:
            default = _benchmark.DEFAULTS.get(key, default)
            name, default = _benchmark.RENAMED.get(key, (key, default))
            check = _benchmark.CHECKS.get(key, check)
        elif key == "TEST.TRANSFORMS" and _crops_for_testing(values):
            default = ["resize", "center_crop", "to_tensor", "normalize"]
        elif key.endswith(".SIZE_DIVISIBILITY") and values["DATA.DATASET_TYPE"] in _CROPS:
            default = 0
        value = lookup(cfg, name)
        if value is MISSING and key in OLDER_NAMES:
            value = lookup(cfg, OLDER_NAMES[key])
        if value is MISSING:
            value = copy.deepcopy(default)
        try:
            values[key] = checked(name, value, check)
        except ConfigError:
            if instances or key not in INSTANCE_ONLY:
                raise
    values["DATA.ROOT"] = values["DATA.ROOT"] or data_root()
    return values


def _crops_for_testing(values: Mapping[str, Any]) -> bool:
    by_short_side = isinstance(values["TEST.RESIZE.SCALE"], int)  # a pair fixes the size already
    return by_short_side and values["DATA.DATASET_TYPE"] in _CLASSIFICATION


def warn_of_unread_keys(cfg: Any, values: Mapping[str, Any], path: str | None = None) -> None:
    """Warns of the keys that look meant for us. A `Config` is told of each just once.

    Args:
        cfg: Any config.
        values: Its `checked_values`.
        path: The file that it came from.
    """
    memory = vars(cfg) if isinstance(cfg, Config) else {}
    where = "" if path is None else f"Config '{path}': "
    for key, advice in [*unread_keys(cfg, foreign=is_foreign(cfg)), *_overruled(cfg, values)]:
        told = memory.setdefault("_told", set())
        if key not in told:
            told.add(key)
            message = f"{where}{key} is not read. {advice}"
            warnings.warn(DataWarning(message, kind="config", path=path, record=key), stacklevel=3)


def _overruled(cfg: Any, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the keys that are another name for one that is read, and disagree with it."""
    foreign = is_foreign(cfg)
    other_names = {key: name for key, (name, _) in _benchmark.RENAMED.items()} | OLDER_NAMES
    # Our key, the name that is not read, and the name that is.
    rivals = [
        (key, key, name) if foreign and key not in OLDER_NAMES else (key, name, key)
        for key, name in other_names.items()
    ]
    rivals += [(key, name, key) for key, name in _SHORT_SIDES.items() if name not in values]
    for key, unread, read in rivals:
        check = _benchmark.CHECKS.get(key) if unread != key else None
        try:
            if (given := lookup(cfg, unread)) is MISSING:
                continue
            value, used = (check or KEYS[key][1])(given), values[key]
        except (Expected, ConfigError, KeyError):  # it means something else to the user's model
            continue
        is_left_at_default = unread in _SHORT_SIDES.values() and value == KEYS[key][0]
        if value != used and not is_left_at_default:
            yield unread, f"In this config, {read} takes its place."


def settings(cfg: Any) -> Config:
    """Returns a complete, checked tree of our keys from any config."""
    tree, values = Config(), checked_values(cfg)
    warn_of_unread_keys(cfg, values)
    for key, value in values.items():
        assign(tree, key, value)
    return tree
