"""Finds the keys that are set and read, but that other keys leave without effect."""

import warnings
from collections.abc import Iterator

from pet_loader.config._keys import KEYS
from pet_loader.config._lookup import MISSING, lookup
from pet_loader.config._step_keys import STEP_OF_BLOCK
from pet_loader.config._tree import Config
from pet_loader.errors import DataWarning

# The transform that reads each block, in training or in testing.
_STEPS = {
    "TRAIN.COLOR_JITTER": "color_jitter",
    "TRAIN.RANDOM_CROP": "random_crop",
    "TRAIN.RANDOM_RESIZED_CROP": "random_resized_crop",
    "TRAIN.RANDOM_HORIZONTAL_FLIP": "random_horizontal_flip",
    "TRAIN.RANDOM_VERTICAL_FLIP": "random_vertical_flip",
    "TRAIN.RANDOM_ERASING": "random_erasing",
    "TRAIN.CROP_AND_EXPAND": "ssd_crop_and_expand",
    "TRAIN.SSD_RESIZE": "ssd_resize",
    "TEST.CENTER_CROP": "center_crop",
    **STEP_OF_BLOCK,
}
_OF_INSTANCES = (
    "TRAIN.SCALES",
    "TRAIN.SCALE_FACTOR",
    "TRAIN.ROT_FACTOR",
    "TRAIN.USE_FLIPPED",
    "TRAIN.USE_HALF_BODY",
    "TRAIN.INSTANCE_TRANSFORMS",
    "TEST.SCALE",
    "TEST.INSTANCE_BBOX_FILE",
)
_ALWAYS_READ = "TRAIN.RANDOM_CROP.IGNORE_LABEL"  # it also pads semantic maps


def warn_of_idle_keys(cfg: Config, phase: str) -> None:
    """Warns of the keys that differ from their default but do nothing in "TRAIN" or "TEST"."""
    other_phase = "TEST." if phase == "TRAIN" else "TRAIN."
    for block, reason in _idle_blocks(cfg, phase):
        within = [key for key in KEYS if f"{key}.".startswith(f"{block}.")]
        keys = [key for key in within if key != _ALWAYS_READ and _is_set(cfg, key)]
        if keys and not block.startswith(other_phase):
            message = f"Setting {', '.join(keys)} has no effect, because {reason}."
            warnings.warn(DataWarning(message, kind="config", record=keys[0]), stacklevel=3)
    if phase == "TRAIN" and _has_instances(cfg) and len(cfg.TRAIN.SCALES) > 1:
        message = f"Only the first size in TRAIN.SCALES is used, but it has {cfg.TRAIN.SCALES}."
        warnings.warn(DataWarning(message, kind="config", record="TRAIN.SCALES"), stacklevel=3)


def _idle_blocks(cfg: Config, phase: str) -> Iterator[tuple[str, str]]:
    """Yields the keys, or blocks of keys, that this config does not use, and why."""
    because_of_type = f"DATA.DATASET_TYPE is {cfg.DATA.DATASET_TYPE}"
    if _has_instances(cfg):
        yield from _idle_for_instances(cfg, phase, because_of_type)
    else:
        yield from ((key, because_of_type) for key in _OF_INSTANCES)
        yield from _idle_steps(cfg, phase)
    if not cfg.TEST.INSTANCE_BBOX_FILE:
        yield "TEST.IMAGE_THRESH", "TEST.INSTANCE_BBOX_FILE is empty"
    if cfg.TEST.IMS_PER_BATCH is not None:
        yield "TEST.IMS_PER_GPU", "TEST.IMS_PER_BATCH is set"
    if phase == "TEST":
        return
    if cfg.DATA.DATASET_TYPE != "coco_dataset":
        yield "TRAIN.MOSAIC_PROB", because_of_type
    if cfg.DATA.SAMPLER.TYPE != "RepeatFactorTrainingSampler":
        yield "DATA.SAMPLER.RFTSAMPLER", f"DATA.SAMPLER.TYPE is {cfg.DATA.SAMPLER.TYPE}"
    for key, sampler in ("REPEATS", "RepeatAugSampler"), ("INSTANCES", "IdentitySampler"):
        if sampler != cfg.DATA.SAMPLER.TYPE:
            yield f"DATA.SAMPLER.{key}", f"DATA.SAMPLER.TYPE is {cfg.DATA.SAMPLER.TYPE}"
    if cfg.TRAIN.LAST_STAGE.EPOCH is None:
        yield "TRAIN.LAST_STAGE", "TRAIN.LAST_STAGE.EPOCH is null"
    if cfg.TRAIN.MIX_BATCH.CLASSES is None:
        yield "TRAIN.MIX_BATCH", "TRAIN.MIX_BATCH.CLASSES is null"
    if cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS is not None:
        yield "SOLVER.SCHEDULER.TOTAL_ITERS", "SOLVER.SCHEDULER.TOTAL_EPOCHS is not null"


def instance_steps(cfg: Config) -> list[str]:
    """Returns the names of a top-down model's training steps, from framing to before the labels."""
    half_body = ["half_body"] * cfg.TRAIN.USE_HALF_BODY
    return cfg.TRAIN.INSTANCE_TRANSFORMS or [*half_body, "scale", "rotate", "flip", "affine"]


def _idle_for_instances(cfg: Config, phase: str, because: str) -> Iterator[tuple[str, str]]:
    names = instance_steps(cfg)
    for block in *_STEPS, f"{phase}.RESIZE", f"{phase}.TRANSFORMS":
        if _STEPS.get(block) not in names:
            yield block, f"{because}, which has the transforms of TRAIN.INSTANCE_TRANSFORMS"
    for key, name in (
        ("SCALE_FACTOR", "scale"),
        ("ROT_FACTOR", "rotate"),
        ("USE_HALF_BODY", "half_body"),
    ):
        if name not in names:
            yield f"TRAIN.{key}", f"TRAIN.INSTANCE_TRANSFORMS has no {name}"
    kind = cfg.KEYPOINT.TARGET_TYPE
    unused = ["SIGMA", "PROB_SIZE"] * (kind in ("simcc", "regression"))
    for key in unused + ["SIMCC_SIGMA", "SIMCC_SPLIT_RATIO"] * (kind != "simcc"):
        yield f"KEYPOINT.{key}", f"KEYPOINT.TARGET_TYPE is {kind}"


def _idle_steps(cfg: Config, phase: str) -> Iterator[tuple[str, str]]:
    names = cfg[phase].TRANSFORMS
    if phase == "TEST" and not names:  # Pet's test engine then reads the sizes itself
        return
    for block, step in _STEPS.items():
        if step not in (*cfg.TRAIN.TRANSFORMS, *cfg.TEST.TRANSFORMS):
            yield block, f"{phase}.TRANSFORMS has no {step}"
    sampling = cfg.TRAIN.RESIZE.SCALES_SAMPLING
    if "resize" not in names:
        yield f"{phase}.RESIZE", f"{phase}.TRANSFORMS has no resize"
    else:
        unused = "SCALES" if sampling == "scale_factor" else "SCALE_FACTOR"
        yield f"TRAIN.RESIZE.{unused}", f"TRAIN.RESIZE.SCALES_SAMPLING is {sampling}"
        if sampling in ("force_size", "scale_factor"):
            yield "TRAIN.RESIZE.MAX_SIZE", f"TRAIN.RESIZE.SCALES_SAMPLING is {sampling}"
    is_raw = "to_tensor" in names and "normalize" not in names
    if is_raw and cfg.DATA.FORMAT.IMAGE != "bgr255":
        yield "DATA.FORMAT.IMAGE", f"without normalize in {phase}.TRANSFORMS, images are bgr255"


def _has_instances(cfg: Config) -> bool:
    return cfg.DATA.DATASET_TYPE == "coco_instance_dataset"


def _is_set(cfg: Config, key: str) -> bool:
    """Tells whether a key asks for something: it is not at its default, 0, -1, null or []."""
    value, default = lookup(cfg, key), KEYS[key][0]
    is_off = value is not False and value in (0, -1, None, [], {})
    return value is not MISSING and value != default and not is_off
