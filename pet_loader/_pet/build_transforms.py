"""Builds transforms from a config."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pet_loader import transforms as t
from pet_loader._base.checks import checked
from pet_loader.config._idle import instance_steps, warn_of_idle_keys
from pet_loader.config._keys import KEYS
from pet_loader.config._step_keys import keywords_of
from pet_loader.config._tree import Config, assign, nearest, settings
from pet_loader.errors import ConfigError
from pet_loader.transforms._policies import policy_named
from pet_loader.transforms._tensor import rgb_levels

Builders = dict[str, Callable[[], Any]]

# The steps that take a block of `STEP_BLOCKS` as it is.
_PLAIN: dict[str, Callable[..., t.Transform]] = {
    "photometric_distort": t.RandomPhotometricDistort,
    "zoom_out": t.RandomZoomOut,
    "iou_crop": t.RandomIoUCrop,
    "drop_small_boxes": t.DropSmallBoxes,
    "resize_batch": t.ResizeBatch,
    "mosaic": t.Mosaic,
    "yolox_affine": t.YOLOXAffine,
    "yolox_mixup": t.YOLOXMixUp,
    "random_hsv": t.RandomHSV,
    "random_grayscale": t.RandomGrayscale,
    "random_solarize": t.RandomSolarize,
    "gaussian_blur": t.GaussianBlur,
    "box_blur": t.BoxBlur,
    "median_blur": t.MedianBlur,
    "coarse_dropout": t.CoarseDropout,
    "half_body": t.HalfBody,
    "random_box": t.RandomBox,
}
_STAGE = "TRAIN.LAST_STAGE"
_FIXED = "to_tensor", "normalize", "affine", "mix_batch"  # no stage can change them


def build_transforms(cfg: Any, is_train: bool = True) -> t.Compose:
    """Returns the transforms that `TRAIN.TRANSFORMS` or `TEST.TRANSFORMS` names, in order.

    An instance dataset gets the sequence of a top-down model instead.
    """
    cfg = settings(cfg)
    phase = "TRAIN" if is_train else "TEST"
    warn_of_idle_keys(cfg, phase)
    if cfg.DATA.DATASET_TYPE == "coco_instance_dataset":
        return t.Compose(_instance_steps(cfg, is_train))
    return t.Compose(_named_steps(cfg, f"{phase}.TRANSFORMS", cfg[phase].TRANSFORMS))


def _named_steps(cfg: Config, key: str, names: Sequence[str]) -> list[Any]:
    """Returns the steps that a key names. Those that the last stage changes are in a `Stage`."""
    stage, steps = cfg.TRAIN.LAST_STAGE, list[Any]()
    has_stages = key.startswith("TRAIN.") and stage.EPOCH is not None
    late_cfg = _in_last_stage(cfg, key, names) if has_stages else cfg
    for name in names:
        step = _built(cfg, key, name, steps)
        if has_stages and name in stage.WITHOUT:
            steps.append(t.Stage([step], stop=stage.EPOCH))
        elif has_stages and name.upper() in stage.SETTINGS:
            late_step = _built(late_cfg, key, name, steps)
            steps += [t.Stage([step], stop=stage.EPOCH), t.Stage([late_step], start=stage.EPOCH)]
        else:
            steps.append(step)
    return steps


def _in_last_stage(cfg: Config, key: str, names: Sequence[str]) -> Config:
    """Returns the config with the last stage's settings."""
    stage, late = cfg.TRAIN.LAST_STAGE, copy.deepcopy(cfg)
    for name in *stage.WITHOUT, *stage.SETTINGS:
        if str(name).lower() in _FIXED:
            message = f"{_STAGE} names {name}, which must be the same in all epochs."
            raise ConfigError(message, record=_STAGE)
        if str(name) not in (names if name in stage.WITHOUT else map(str.upper, names)):
            message = f"{_STAGE} names {name}, which is not in {key}.{nearest(name, names)}"
            raise ConfigError(message, record=_STAGE)
    for block, values in stage.SETTINGS.items():
        for name, value in values.items() if isinstance(values, Mapping) else [("", values)]:
            changed, where = f"TRAIN.{block}.{name}", f"{_STAGE}.SETTINGS.{block}.{name}".strip(".")
            if changed not in KEYS:
                raise ConfigError(f"{where} is no key of TRAIN.{block}.", record=where)
            assign(late, changed, checked(where, value, KEYS[changed][1]))
    return late


def _built(cfg: Config, key: str, name: str, earlier: Sequence[Any]) -> Any:
    phase = key.partition(".")[0]
    builders = _builders(cfg, phase == "TRAIN") | _recipe_builders(cfg, phase, earlier)
    if is_top_down := key.endswith("INSTANCE_TRANSFORMS"):
        builders |= _instance_builders(cfg)
    if name not in builders:
        hint = nearest(name, builders) or f" The known ones are {', '.join(builders)}."
        raise ConfigError(f"Unknown transform in {key}: {name}.{hint}", record=key)
    try:
        step = builders[name]()
    except ValueError as error:
        block = f"{phase}.{name.upper()}"
        raise ConfigError(f"{block}: {error}", record=block) from None
    if step._for_instances not in (None, is_top_down):
        kind = "top-down crops" if is_top_down else "whole images"
        raise ConfigError(f"{key} has {name}, which is not for {kind}.", record=key)
    return step


def _recipe_builders(cfg: Config, phase: str, earlier: Sequence[Any]) -> Builders:
    train, crop = cfg.TRAIN, cfg.TRAIN.RESIZE_AND_CROP
    mean_colour = rgb_levels(cfg.DATA.PIXEL_MEAN, cfg.DATA.FORMAT.IMAGE)
    jitter = t.LargeScaleJitter if phase == "TRAIN" else t.Letterbox
    plain: Builders = {
        name: partial(kind, **keywords_of(train[name.upper()])) for name, kind in _PLAIN.items()
    }
    return plain | {
        "resize_and_crop": lambda: t.RandomApply(
            [t.Resize(crop.SHORT_SIDES, None), t.RandomSizeCrop(*crop.CROP_SIDES)], crop.PROB
        ),
        "letterbox": lambda: t.Letterbox(**keywords_of(cfg[phase].LETTERBOX)),
        "efficient_det_resize_crop": lambda: jitter(
            **keywords_of(cfg[phase].EFFICIENT_DET_RESIZE_CROP), fill=mean_colour
        ),
        "copy_paste": lambda: t.CopyPaste(earlier, **keywords_of(train.COPY_PASTE)),
        "auto_aug": lambda: policy_named(
            train.AUTO_AUG.CONFIG, interpolation=train.AUTO_AUG.INTERPOLATION, fill=mean_colour
        ),
    }


def _builders(cfg: Config, is_train: bool) -> Builders:
    data, jitter, crop = cfg.DATA, cfg.TRAIN.COLOR_JITTER, cfg.TRAIN.RANDOM_CROP
    train, test = cfg.TRAIN.RESIZE, cfg.TEST.RESIZE
    resize: tuple[Any, ...] = (
        test.SCALE,
        test.MAX_SIZE,
        "choice" if isinstance(test.SCALE, int) else "force_size",
    )
    resized = cfg.TRAIN.RANDOM_RESIZED_CROP
    if is_train:
        resize = train.SCALES, train.MAX_SIZE, train.SCALES_SAMPLING, train.SCALE_FACTOR
    return {
        "resize": lambda: t.Resize(
            *resize,
            to_remove=data.TO_REMOVE,
            interpolation="bilinear" if is_train else test.INTERPOLATION,
        ),
        "color_jitter": lambda: t.ColorJitter(
            jitter.BRIGHTNESS, jitter.CONTRAST, jitter.SATURATION, jitter.HUE
        ),
        "random_crop": lambda: t.RandomCrop(
            crop.CROP_SCALES,
            crop.IOU_THS,
            crop.BORDER,
            crop.CAT_MAX_THS,
            crop.IGNORE_LABEL,
            pad_pixel=data.PIXEL_MEAN,
            mode=data.FORMAT.IMAGE,
            to_remove=data.TO_REMOVE,
        ),
        "center_crop": lambda: t.CenterCrop(cfg.TEST.CENTER_CROP.CROP_SCALES),
        "random_resized_crop": lambda: t.RandomResizedCrop(
            resized.SIZE, resized.SCALE, resized.RATIO, resized.INTERPOLATION
        ),
        "random_horizontal_flip": lambda: t.RandomHorizontalFlip(
            cfg.TRAIN.RANDOM_HORIZONTAL_FLIP.PROB
        ),
        "random_vertical_flip": lambda: t.RandomVerticalFlip(cfg.TRAIN.RANDOM_VERTICAL_FLIP.PROB),
        "random_erasing": lambda: t.RandomErasing(cfg.TRAIN.RANDOM_ERASING.PROB),
        "ssd_init": t.SSD_Init,
        "ssd_crop_and_expand": lambda: t.SSDCropAndExpand(
            cfg.TRAIN.CROP_AND_EXPAND.PROB, data.PIXEL_MEAN, data.FORMAT.IMAGE
        ),
        "ssd_distort": t.SSD_Distort,
        "ssd_mirror": t.SSD_Mirror,
        "ssd_resize": lambda: t.SSD_Resize(cfg.TRAIN.SSD_RESIZE.SIZE, is_train),
        "ssd_normalize": lambda: _ssd_normalize(data),
        "ssd_to_tensor": t.SSD_ToTensor,
        "to_tensor": t.ToTensor,
        "normalize": lambda: t.Normalize(**_normalisation(data)),
    }


def _ssd_normalize(data: Config) -> t.SSD_Normalize:
    if data.FORMAT.IMAGE != "bgr255":
        raise ConfigError(f"it needs DATA.FORMAT.IMAGE: bgr255, got {data.FORMAT.IMAGE}.")
    return t.SSD_Normalize(data.PIXEL_MEAN, data.PIXEL_STD)


def _normalisation(data: Config) -> dict[str, Any]:
    """Returns the arguments of `Normalize`. Bytes get only their channel order."""
    if data.FORMAT.DTYPE == "uint8":
        return {"mean": [0] * 3, "std": [1] * 3, "mode": f"{data.FORMAT.IMAGE[:3]}255"}
    return {"mean": data.PIXEL_MEAN, "std": data.PIXEL_STD, "mode": data.FORMAT.IMAGE}


def _instance_builders(cfg: Config) -> Builders:
    return {
        "scale": lambda: t.Scale(cfg.TRAIN.SCALE_FACTOR),
        "rotate": lambda: t.Rotate(cfg.TRAIN.ROT_FACTOR),
        "flip": lambda: t.Flip(cfg.TRAIN.USE_FLIPPED),
        "affine": lambda: t.Affine(cfg.TRAIN.SCALES[0], udp=cfg.KEYPOINT.UDP),
    }


def _instance_steps(cfg: Config, is_train: bool) -> list[Any]:
    size, key = cfg.TRAIN.SCALES[0] if is_train else cfg.TEST.SCALE, "TRAIN.INSTANCE_TRANSFORMS"
    steps: list[Any] = [t.Xy2Xyz(), t.Box2CS(size[0] / size[1], cfg.KEYPOINT.PIXEL_STD)]
    if is_train:
        if instance_steps(cfg).count("affine") != 1:
            raise ConfigError(f"{key} needs affine, once, to make the crop.", record=key)
        steps += _named_steps(cfg, key, instance_steps(cfg))
        steps += [_joint_labels(cfg.KEYPOINT, size)] if cfg.MODEL.HAS_KEYPOINTS else []
    else:
        steps.append(t.Affine(size, udp=cfg.KEYPOINT.UDP))
    return [*steps, t.BGR_Normalize(**_normalisation(cfg.DATA)), t.ExtractTargetTensor()]


def _joint_labels(keypoint: Config, size: Sequence[int]) -> t.Transform:
    if keypoint.TARGET_TYPE == "simcc":
        return t.SimCCLabels(keypoint.SIMCC_SIGMA, keypoint.SIMCC_SPLIT_RATIO)
    if keypoint.TARGET_TYPE == "regression":
        return t.RegressionLabels()
    if keypoint.TARGET_TYPE == "gaussian" and keypoint.UDP:
        return t.UDPHeatmaps(keypoint.PROB_SIZE, keypoint.SIGMA)
    return t.InstanceOperate(keypoint.TARGET_TYPE, keypoint.SIGMA, keypoint.PROB_SIZE, size)
