"""The config tree, and the reading of our keys from anyone's tree."""

import copy
import difflib
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pet_loader._base import locations
from pet_loader._base.checks import Expected, checked
from pet_loader.config._heads import implied_dataset_type, needed_flags, unknown_heads
from pet_loader.config._keys import CLASSIFICATION, INSTANCE_ONLY, KEYS, OTHER_NAMES
from pet_loader.config._lookup import MISSING, has, is_on, lookup
from pet_loader.config._recognise import relative_of
from pet_loader.config._relatives import MASKRCNN_BENCHMARK, PET, Relative
from pet_loader.config._unread import unread_keys
from pet_loader.errors import ConfigError, DataWarning

_BBOX_AUG = "TEST.BBOX_AUG.ENABLED"  # whose test loop resizes and mirrors the images itself
_CROPS = *CLASSIFICATION, "coco_instance_dataset"  # whose models take images of an exact size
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


def data_root(relative: Relative = PET) -> str:
    """Returns the default data directory."""
    uses_its_folder = relative is MASKRCNN_BENCHMARK and not os.path.isdir("data")
    default = "datasets" if uses_its_folder else "data"
    return locations.named(os.environ.get("PET_DATA_DIR") or default)


def assign(tree: Config, key: str, value: Any) -> None:
    """Sets a dotted key, making blocks as needed."""
    *blocks, last = key.split(".")
    for block in blocks:
        if not isinstance(tree.get(block), Config):
            tree[block] = Config()
        tree = tree[block]
    tree[last] = value


def checked_values(cfg: Any) -> dict[str, Any]:
    """Returns every key of ours with its checked value or its default, leaving `cfg` alone.

    In the config of one of Pet's relatives, its keys stand for ours.
    """
    relative = relative_of(cfg)
    reused = relative.names() - relative.renamed.keys()  # our names, with another meaning
    values: dict[str, Any] = {}
    for key, (_, check) in KEYS.items():
        if key in reused:
            continue
        names = relative.name_of(key), *OTHER_NAMES.get(key, ())
        name = next((name for name in names if has(cfg, name)), names[0])
        value = lookup(cfg, name) if has(cfg, name) else _default(key, cfg, relative, values)
        try:
            values[key] = checked(name, value, relative.checks.get(key, check))
        except ConfigError:
            if key not in INSTANCE_ONLY or values["DATA.DATASET_TYPE"] == "coco_instance_dataset":
                raise
    values |= dict.fromkeys(needed_flags(cfg), True)
    values["DATA.ROOT"] = values["DATA.ROOT"] or data_root(relative)
    return values


def _default(key: str, cfg: Any, relative: Relative, earlier: Mapping[str, Any]) -> Any:
    """Returns a key's default, which may depend on the values of the keys before it."""
    if key in relative.renamed:
        return relative.renamed[key][1]
    if key == "DATA.DATASET_TYPE" and relative is PET:
        return implied_dataset_type(cfg)
    if key == "TEST.TRANSFORMS" and relative is PET and _crops_for_testing(earlier):
        return ["resize", "center_crop", "to_tensor", "normalize"]
    if key == "TEST.TRANSFORMS" and relative is MASKRCNN_BENCHMARK and is_on(cfg, _BBOX_AUG):
        return []
    if key.endswith(".SIZE_DIVISIBILITY") and earlier["DATA.DATASET_TYPE"] in _CROPS:
        return 0
    return copy.deepcopy(relative.defaults.get(key, KEYS[key][0]))


def _crops_for_testing(values: Mapping[str, Any]) -> bool:
    by_short_side = isinstance(values["TEST.RESIZE.SCALE"], int)  # a pair fixes the size already
    return by_short_side and values["DATA.DATASET_TYPE"] in CLASSIFICATION


def warn_of_unread_keys(cfg: Any, values: Mapping[str, Any], path: str | None = None) -> None:
    """Warns of the keys that look meant for us. A `Config` is told of each just once.

    Args:
        cfg: Any config.
        values: Its `checked_values`.
        path: The file that it came from.
    """
    memory = vars(cfg) if isinstance(cfg, Config) else {}
    where = "" if path is None else f"Config '{path}': "
    relative = relative_of(cfg)
    heads = [(key, "Set MODEL.HAS_* for the targets that it needs.") for key in unknown_heads(cfg)]
    for key, advice in [*unread_keys(cfg, relative), *_overruled(cfg, relative, values), *heads]:
        told = memory.setdefault("_told", set())
        if key not in told:
            told.add(key)
            message = f"{where}{key} is not read. {advice}"
            warnings.warn(DataWarning(message, kind="config", path=path, record=key), stacklevel=3)


def _overruled(
    cfg: Any, relative: Relative, values: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yields the keys that are another name for one that is read, and disagree with it."""
    # Our key, the name that is not read, and the name that is.
    rivals = [(key, name, key) for key, names in OTHER_NAMES.items() for name in names]
    if relative is PET:
        rivals += [(key, name, key) for key, (name, _) in MASKRCNN_BENCHMARK.renamed.items()]
    else:
        rivals += [(key, key, name) for key, (name, _) in relative.renamed.items()]
    rivals += [(key, name, key) for key, name in _SHORT_SIDES.items() if name not in values]
    for key, unread, read in rivals:
        check = MASKRCNN_BENCHMARK.checks.get(key) if unread != key else None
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
