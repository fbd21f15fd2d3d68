"""Builds transforms from a config."""

import warnings
from collections.abc import Callable
from typing import Any

from pet_loader import transforms as t
from pet_loader.config._idle import warn_of_idle_keys
from pet_loader.config._tree import Config, nearest, settings
from pet_loader.errors import ConfigError, DataWarning

_NOT_PROVIDED = "auto_aug", "efficient_det_resize_crop"


def build_transforms(cfg: Any, is_train: bool = True) -> t.Compose:
    """Returns the transforms that `TRAIN.TRANSFORMS` or `TEST.TRANSFORMS` names, in order.

    An instance dataset gets the fixed sequence of a top-down model instead.
    """
    cfg = settings(cfg)
    phase = "TRAIN" if is_train else "TEST"
    _report_missing_steps(cfg, phase)
    warn_of_idle_keys(cfg, phase)
    if cfg.DATA.DATASET_TYPE == "coco_instance_dataset":
        return t.Compose(_instance_steps(cfg, is_train))
    builders = _builders(cfg, is_train)
    steps = []
    for name in cfg[phase].TRANSFORMS:
        if name not in builders:
            hint = nearest(name, builders) or f" The known ones are {', '.join(builders)}."
            key = f"{phase}.TRANSFORMS"
            raise ConfigError(f"Unknown transform in {key}: {name}.{hint}", record=key)
        try:
            steps.append(builders[name]())
        except ValueError as error:
            block = f"{phase}.{name.upper()}"
            raise ConfigError(f"{block}: {error}", record=block) from None
    return t.Compose(steps)


def _report_missing_steps(cfg: Config, phase: str) -> None:
    key = f"{phase}.TRANSFORMS"
    for name in cfg[phase].TRANSFORMS:
        if name in _NOT_PROVIDED:
            message = f"Pet's {name} is not provided. Remove it from {key}."
            raise ConfigError(message, record=key)
    if phase == "TRAIN" and cfg.TRAIN.USE_HALF_BODY:
        message = "Pet's half-body step is not provided, so TRAIN.USE_HALF_BODY has no effect."
        warning = DataWarning(message, kind="config", record="TRAIN.USE_HALF_BODY")
        warnings.warn(warning, stacklevel=3)


def _builders(cfg: Config, is_train: bool) -> dict[str, Callable[[], Any]]:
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
        "resize": lambda: t.Resize(*resize, to_remove=data.TO_REMOVE),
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
        "normalize": lambda: t.Normalize(data.PIXEL_MEAN, data.PIXEL_STD, data.FORMAT.IMAGE),
    }


def _ssd_normalize(data: Config) -> t.SSD_Normalize:
    if data.FORMAT.IMAGE != "bgr255":
        raise ConfigError(f"it needs DATA.FORMAT.IMAGE: bgr255, got {data.FORMAT.IMAGE}.")
    return t.SSD_Normalize(data.PIXEL_MEAN, data.PIXEL_STD)


def _instance_steps(cfg: Config, is_train: bool) -> list[Any]:
    train, keypoint, data = cfg.TRAIN, cfg.KEYPOINT, cfg.DATA
    size = train.SCALES[0] if is_train else cfg.TEST.SCALE
    steps: list[Any] = [t.Xy2Xyz(), t.Box2CS(size[0] / size[1], keypoint.PIXEL_STD)]
    if is_train:
        steps += [
            t.Scale(train.SCALE_FACTOR),
            t.Rotate(train.ROT_FACTOR),
            t.Flip(train.USE_FLIPPED),
        ]
    steps.append(t.Affine(size))
    if is_train and cfg.MODEL.HAS_KEYPOINTS:
        steps.append(
            t.InstanceOperate(keypoint.TARGET_TYPE, keypoint.SIGMA, keypoint.PROB_SIZE, size)
        )
    normalize = t.BGR_Normalize(data.PIXEL_MEAN, data.PIXEL_STD, mode=data.FORMAT.IMAGE)
    return [*steps, normalize, t.ExtractTargetTensor()]
