"""The configs of Pet's relatives, as tables of what their keys mean in ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pet_loader._base.checks import Check, boolean, literal
from pet_loader.config._keys import KEYS


class Untranslated(NamedTuple):
    """A key whose other values have no counterpart, and what to write instead."""

    harmless: object
    advice: str


@dataclass(frozen=True, kw_only=True)
class Relative:
    """One program's keys. Those of ours that it does not mention keep their meaning.

    Attributes:
        name: For messages.
        renamed: Its key and default, by our key.
        checks: By our key, those that turn its value into ours.
        defaults: Of our keys, where it works otherwise than Pet.
        untranslated: By its key.
        switches: A descendant's MODEL.*_ON keys that need no further targets.
        lookalikes: Its keys that would pass for a misspelling of ours.
    """

    name: str
    renamed: Mapping[str, tuple[str, Any]] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    untranslated: Mapping[str, Untranslated] = field(default_factory=dict)
    switches: tuple[str, ...] = ()
    lookalikes: tuple[str, ...] = ()

    def name_of(self, key: str) -> str:
        """Returns the key that stands for one of ours."""
        return self.renamed[key][0] if key in self.renamed else key

    def names(self) -> set[str]:
        """Returns the keys that stand for ours."""
        return {name for name, _ in self.renamed.values()}


def _image_format(to_bgr255: object) -> str:
    return "bgr255" if boolean(to_bgr255) else "rgb"


def _channels(key: str) -> Check:
    """Returns the check of three values, which Parsing R-CNN holds in a (1, 1, 3) array."""

    def check(value: object) -> list[float]:
        value = literal(value)
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        return KEYS[key][1](value)

    return check


_CAFFE_MEAN = 102.9801, 115.9465, 122.7717
_JITTER = "BRIGHTNESS", "CONTRAST", "SATURATION", "HUE"
_FLIPS = "random_horizontal_flip", "random_vertical_flip"
_BOX_LISTS = {"MODEL.HAS_BOX": True, "DATA.TO_REMOVE": 1, "DATA.FORMAT.TARGET": "boxlist"}

PET = Relative(name="Pet")

MASKRCNN_BENCHMARK = Relative(
    name="maskrcnn-benchmark",
    renamed={
        "TRAIN.DATASETS": ("DATASETS.TRAIN", ()),
        "TEST.DATASETS": ("DATASETS.TEST", ()),
        "MODEL.HAS_MASK": ("MODEL.MASK_ON", False),
        "MODEL.HAS_KEYPOINTS": ("MODEL.KEYPOINT_ON", False),
        "TRAIN.RESIZE.SCALES": ("INPUT.MIN_SIZE_TRAIN", (800,)),
        "TRAIN.RESIZE.MAX_SIZE": ("INPUT.MAX_SIZE_TRAIN", 1333),
        "TEST.RESIZE.SCALE": ("INPUT.MIN_SIZE_TEST", 800),
        "TEST.RESIZE.MAX_SIZE": ("INPUT.MAX_SIZE_TEST", 1333),
        "DATA.PIXEL_MEAN": ("INPUT.PIXEL_MEAN", _CAFFE_MEAN),
        "DATA.PIXEL_STD": ("INPUT.PIXEL_STD", (1, 1, 1)),
        "DATA.FORMAT.IMAGE": ("INPUT.TO_BGR255", True),
        **{f"TRAIN.COLOR_JITTER.{name}": (f"INPUT.{name}", 0) for name in _JITTER},
        "TRAIN.RANDOM_HORIZONTAL_FLIP.PROB": ("INPUT.HORIZONTAL_FLIP_PROB_TRAIN", 0.5),
        "TRAIN.RANDOM_VERTICAL_FLIP.PROB": ("INPUT.VERTICAL_FLIP_PROB_TRAIN", 0),
        "DATA.LOADER_THREADS": ("DATALOADER.NUM_WORKERS", 4),
        "TRAIN.SIZE_DIVISIBILITY": ("DATALOADER.SIZE_DIVISIBILITY", 0),
        "TEST.SIZE_DIVISIBILITY": ("DATALOADER.SIZE_DIVISIBILITY", 0),
        "DATA.SAMPLER.ASPECT_RATIO_GROUPING": ("DATALOADER.ASPECT_RATIO_GROUPING", True),
        "TRAIN.BATCH_SIZE": ("SOLVER.IMS_PER_BATCH", 16),
        "SOLVER.SCHEDULER.TOTAL_ITERS": ("SOLVER.MAX_ITER", 40000),
        "TEST.IMS_PER_BATCH": ("TEST.IMS_PER_BATCH", 8),
    },
    checks={"DATA.FORMAT.IMAGE": _image_format},
    defaults={
        **_BOX_LISTS,
        "TRAIN.TRANSFORMS": ["color_jitter", "resize", *_FLIPS, "to_tensor", "normalize"],
    },
    lookalikes=("MODEL.ROI_HEADS",),
)

# What Pet's descendants share.
TARGET_SWITCHES = {
    "MODEL.HAS_MASK": "MODEL.MASK_ON",
    "MODEL.HAS_KEYPOINTS": "MODEL.KEYPOINT_ON",
    "MODEL.HAS_PARSING": "MODEL.PARSING_ON",
    "MODEL.HAS_UV": "MODEL.UV_ON",
}
_SHARED = {
    **{flag: (switch, False) for flag, switch in TARGET_SWITCHES.items()},
    "DATA.PIXEL_MEAN": ("PIXEL_MEANS", _CAFFE_MEAN),
    "DATA.PIXEL_STD": ("PIXEL_STDS", (1, 1, 1)),
    "DATA.LOADER_THREADS": ("TRAIN.LOADER_THREADS", 4),
    "DATA.SAMPLER.TYPE": ("DATALOADER.SAMPLER_TRAIN", "DistributedSampler"),
    **{
        key: (key.replace("DATA.SAMPLER", "DATALOADER"), default)
        for key, (default, _) in KEYS.items()
        if key.startswith("DATA.SAMPLER.RFTSAMPLER.")
    },
}
_SHARED_CHECKS = {key: _channels(key) for key in ("DATA.PIXEL_MEAN", "DATA.PIXEL_STD")}

PARSING_RCNN = Relative(
    name="Parsing R-CNN",
    renamed={
        **_SHARED,
        "DATA.FORMAT.IMAGE": ("TO_BGR255", True),
        "TRAIN.RESIZE.SCALES": ("TRAIN.SCALES", (600,)),
        "TRAIN.RESIZE.MAX_SIZE": ("TRAIN.MAX_SIZE", 1000),
        "TEST.RESIZE.SCALE": ("TEST.SCALE", 600),
        "TEST.RESIZE.MAX_SIZE": ("TEST.MAX_SIZE", 1000),
        **{f"TRAIN.COLOR_JITTER.{name}": (f"TRAIN.{name}", 0) for name in _JITTER},
        "DATA.SAMPLER.ASPECT_RATIO_GROUPING": ("DATALOADER.ASPECT_RATIO_GROUPING", True),
        "SOLVER.SCHEDULER.TOTAL_ITERS": ("SOLVER.MAX_ITER", 90000),
    },
    checks={**_SHARED_CHECKS, "DATA.FORMAT.IMAGE": _image_format},
    defaults={
        **_BOX_LISTS,
        "TRAIN.TRANSFORMS": ["color_jitter", "resize", _FLIPS[0], "to_tensor", "normalize"],
    },
    untranslated={
        "TRAIN.PREPROCESS_TYPE": Untranslated(
            "none",
            "Remove it, list random_crop in TRAIN.TRANSFORMS, and set TRAIN.RANDOM_CROP.",
        ),
        "TRAIN.LEFT_RIGHT": Untranslated(
            [], "Remove it, and set TRAIN.RANDOM_HORIZONTAL_FLIP.PROB to 0: a flip keeps classes."
        ),
        "TEST.FORCE_TEST_SCALE": Untranslated(
            [-1, -1], "Remove it, and write that (height, width) as TEST.SCALE."
        ),
    },
    switches=tuple(
        f"MODEL.{name}_ON" for name in ("FPN", "RPN", "FASTER", "CASCADE", "RETINANET", "FCOS")
    ),
)

_NO_SHRINKING = Untranslated(-1, "Set it to -1: crops are cut from the image at its full size.")

QANET = Relative(
    name="QANet",
    renamed={
        **_SHARED,
        "DATA.FORMAT.IMAGE": ("IMAGE_FORMAT", "rgb"),
        "SOLVER.SCHEDULER.TOTAL_EPOCHS": ("SOLVER.MAX_EPOCHS", 140),
    },
    checks=_SHARED_CHECKS,
    defaults={
        "DATA.DATASET_TYPE": "coco_instance_dataset",
        "DATA.SAMPLER.ASPECT_RATIO_GROUPING": [],
        "TRAIN.BATCH_SIZE": 256,
        "MISC.CUDNN": True,  # it always drops short batches
    },
    untranslated={
        "TRAIN.MAX_SIZE": _NO_SHRINKING,
        "TEST.MAX_SIZE": _NO_SHRINKING,
        "TRAIN.AFFINE_MODE": Untranslated("cv2", "Set it to cv2."),
        "DATALOADER.SAMPLER_TRAIN": Untranslated(
            "DistributedSampler", "Remove it, or write the config in Pet's keys, with DATA.SAMPLER."
        ),
        "TO_RGB": Untranslated(True, "Remove it, and set IMAGE_FORMAT to bgr."),
    },
    switches=("MODEL.FPN_ON",),
)
