"""The blocks of keys that are a transform's arguments, in capitals."""

from typing import Any

from pet_loader._base.checks import (
    Check,
    integer,
    many,
    number,
    optional,
    positive,
    size,
    text,
)

_SHARE = number(0, 1)
_RANGE = many(number(0), 2)
_FILL = many(integer(0, 255))
_SIDES = many(integer(1))

Keys = dict[str, tuple[Any, Check]]

# By the step's name in a list of transforms. PROB is the argument `p`.
STEP_BLOCKS: dict[str, Keys] = {
    "photometric_distort": {"PROB": (0.5, _SHARE)},
    "zoom_out": {"PROB": (0.5, _SHARE), "SIDE_RANGE": ([1, 4], _RANGE), "FILL": ([0], _FILL)},
    "iou_crop": {"PROB": (0.8, _SHARE)},
    "drop_small_boxes": {"MIN_SIDE": (1, number(0))},
    "resize_batch": {"SIDES": ([640], _SIDES)},
    "resize_and_crop": {
        "PROB": (0.5, _SHARE),
        "SHORT_SIDES": ([400, 500, 600], _SIDES),
        "CROP_SIDES": ([384, 600], many(integer(1), 2)),
    },
    "mosaic": {"PROB": (1.0, _SHARE), "SIZE": ([640, 640], size), "FILL": ([114], _FILL)},
    "yolox_affine": {
        "SIZE": ([640, 640], size),
        "SCALE": ([0.1, 2.0], _RANGE),
        "DEGREES": (10, number(0)),
        "SHEAR": (2, number(0)),
        "TRANSLATE": (0.1, _SHARE),
        "FILL": ([114], _FILL),
    },
    "yolox_mixup": {"PROB": (1.0, _SHARE), "SCALE": ([0.8, 1.6], _RANGE), "FILL": ([114], _FILL)},
    "random_hsv": {"HUE": (5, number(0)), "SATURATION": (30, number(0)), "VALUE": (30, number(0))},
    "letterbox": {"SIZE": ([640, 640], size), "FILL": ([114], _FILL)},
    "efficient_det_resize_crop": {"SIZE": ([1024, 1024], size), "SCALE": ([0.1, 2.0], _RANGE)},
    "copy_paste": {"PROB": (1.0, _SHARE), "MAX_PASTED": (99, integer(1))},
    "auto_aug": {"CONFIG": ("rand-m9-mstd0.5-inc1", text), "INTERPOLATION": ("bicubic", text)},
    "random_grayscale": {"PROB": (0.1, _SHARE)},
    "random_solarize": {"PROB": (0.5, _SHARE), "THRESHOLD": (128, number(0, 256))},
    "gaussian_blur": {"PROB": (0.5, _SHARE), "SIGMA": ([0.1, 2.0], _RANGE)},
    "box_blur": {"PROB": (0.1, _SHARE)},
    "median_blur": {"PROB": (0.1, _SHARE)},
    "coarse_dropout": {
        "PROB": (1.0, _SHARE),
        "HOLES": (1, integer(1)),
        "SIDES": ([0.2, 0.4], _RANGE),
    },
    "half_body": {"PROB": (0.3, _SHARE), "UPPER": (None, optional(many(integer(0))))},
    "random_box": {
        "SHIFT": (0.16, number(0)),
        "SCALE": ([0.5, 1.5], many(positive, 2)),
        "DEGREES": (80, number(0)),
    },
}
_FOR_TESTING: dict[str, Keys] = {
    "letterbox": STEP_BLOCKS["letterbox"],
    "efficient_det_resize_crop": {"SIZE": ([1024, 1024], size)},
}
_MIX_BATCH: Keys = {
    "CLASSES": (None, optional(integer(1))),
    "MIXUP_ALPHA": (0.8, number(0)),
    "CUTMIX_ALPHA": (1.0, number(0)),
    "PROB": (1.0, _SHARE),
    "SMOOTHING": (0.1, _SHARE),
}

# The step that reads each block.
STEP_OF_BLOCK = {
    f"{phase}.{name.upper()}": name
    for phase, blocks in (("TRAIN", STEP_BLOCKS), ("TEST", _FOR_TESTING))
    for name in blocks
}
STEP_KEYS: Keys = {
    f"{phase}.{name.upper()}.{key}": entry
    for phase, blocks in (
        ("TRAIN", STEP_BLOCKS | {"mix_batch": _MIX_BATCH}),
        ("TEST", _FOR_TESTING),
    )
    for name, keys in blocks.items()
    for key, entry in keys.items()
}


def keywords_of(block: dict[str, Any]) -> dict[str, Any]:
    """Returns a block as a transform's arguments."""
    return {"p" if key == "PROB" else key.lower(): value for key, value in block.items()}
