"""Tells whose config a tree is, and refuses one that would load as something else."""

from pet_loader._base.checks import literal
from pet_loader.config._heads import needed_flags
from pet_loader.config._keys import CLASSIFICATION, KEYS
from pet_loader.config._lookup import has, is_on, lookup, switches_on
from pet_loader.config._relatives import (
    MASKRCNN_BENCHMARK,
    PARSING_RCNN,
    PET,
    QANET,
    TARGET_SWITCHES,
    Relative,
)
from pet_loader.errors import ConfigError

_FLAGS = [key for key in KEYS if key.startswith("MODEL.HAS_")]
_PETS_KEYS = (
    "Write it in Pet's keys: MODEL.HAS_BOX, HAS_MASK, HAS_KEYPOINTS, HAS_PARSING, HAS_SEMSEG, "
    "HAS_UV or HAS_CLS for the targets; DATA.DATASET_TYPE; DATA.PIXEL_MEAN, DATA.PIXEL_STD and "
    "DATA.FORMAT.IMAGE; TRAIN.RESIZE.SCALES and TEST.RESIZE.SCALE for whole images, or "
    "TRAIN.SCALES and TEST.SCALE for crops; and SOLVER.SCHEDULER.TOTAL_ITERS or TOTAL_EPOCHS."
)


def relative_of(cfg: object) -> Relative:
    """Returns the program whose keys a config has. One that names its targets as Pet does is Pet's.

    Raises:
        ConfigError: It is a descendant's config, and no table of keys translates it.
    """
    if has(cfg, "DATASETS.TRAIN") or has(cfg, "DATASETS.TEST"):
        return MASKRCNN_BENCHMARK
    if _names_targets_as_pet(cfg):
        return PET
    targets = [switch for switch in TARGET_SWITCHES.values() if is_on(cfg, switch)]
    signs = [*targets, *(key for key in ("PIXEL_MEANS", "MODEL.FASTER_ON") if has(cfg, key))]
    if not signs:
        return PET
    takes_whole_images = has(cfg, "MODEL.FASTER_ON") or has(cfg, "SOLVER.MAX_ITER")
    takes_crops = bool(targets) and (has(cfg, "SOLVER.MAX_EPOCHS") or _has_crop_sizes(cfg))
    if takes_whole_images == takes_crops:
        raise ConfigError(
            f"{signs[0]} is a key of Pet's descendants, but this config is neither Parsing "
            f"R-CNN's nor QANet's. {_PETS_KEYS}",
            record=signs[0],
        )
    relative = QANET if takes_crops else PARSING_RCNN
    _refuse_untranslated(cfg, relative)
    return relative


def _names_targets_as_pet(cfg: object) -> bool:
    is_classification = lookup(cfg, "DATA.DATASET_TYPE") in CLASSIFICATION
    return is_classification or bool(needed_flags(cfg)) or any(is_on(cfg, key) for key in _FLAGS)


def _has_crop_sizes(cfg: object) -> bool:
    scales = literal(lookup(cfg, "TRAIN.SCALES"))
    return isinstance(scales, list | tuple) and any(isinstance(s, list | tuple) for s in scales)


def _refuse_untranslated(cfg: object, relative: Relative) -> None:
    for key in switches_on(cfg, "MODEL"):
        if key not in (*relative.switches, *TARGET_SWITCHES.values()):
            message = f"{key} is no switch of {relative.name}, so its targets are not known."
            raise ConfigError(f"{message} {_PETS_KEYS}", record=key)
    for key, (harmless, advice) in relative.untranslated.items():
        value = literal(lookup(cfg, key))
        if has(cfg, key) and (list(value) if isinstance(value, tuple) else value) != harmless:
            message = f"{relative.name}'s {key}: {value!r:.80} is not supported. {advice}"
            raise ConfigError(message, record=key)
