"""Every config key, with its default and its check."""

from typing import Any

from pet_loader.config._values import (
    Check,
    bins,
    boolean,
    choice,
    dataset_names,
    integer,
    many,
    mapping,
    number,
    optional,
    pair,
    pairs,
    path,
    positive,
    text,
)

_DATASET_TYPES = "coco_dataset", "coco_instance_dataset", "image_folder_dataset", "cifar_dataset"
_SAMPLERS = "DistributedSampler", "RepeatFactorTrainingSampler"
_SAMPLINGS = "choice", "range", "force_size", "scale_factor"
_TRAIN_TRANSFORMS = ["resize", "random_horizontal_flip", "to_tensor", "normalize"]

KEYS: dict[str, tuple[Any, Check]] = {
    "MISC.CUDNN": (False, boolean),
    "MISC.SEED": (None, optional(integer())),
    "MODEL.HAS_CLS": (False, boolean),
    "MODEL.HAS_BOX": (False, boolean),
    "MODEL.HAS_MASK": (False, boolean),
    "MODEL.HAS_KEYPOINTS": (False, boolean),
    "MODEL.HAS_PARSING": (False, boolean),
    "MODEL.HAS_SEMSEG": (False, boolean),
    "MODEL.HAS_UV": (False, boolean),
    "MODEL.HAS_PANOSEG": (False, boolean),
    "MODEL.GLOBAL_HEAD.SEMSEG_ON": (False, boolean),
    "MODEL.ROI_HEAD.PARSING_ON": (False, boolean),
    "SOLVER.SCHEDULER.TOTAL_EPOCHS": (None, optional(integer(1))),
    "SOLVER.SCHEDULER.TOTAL_ITERS": (90000, optional(integer(0))),
    "DATA.DATASET_TYPE": ("coco_dataset", choice(*_DATASET_TYPES)),
    "DATA.ROOT": ("", path),
    "DATA.CATALOG": ({}, mapping),
    "DATA.BACKEND": ("auto", choice("auto", "dali-gpu", "dali-cpu", "opencv")),
    "DATA.LOADER_THREADS": (4, integer(0)),
    "DATA.PREFETCH": (2, integer(1)),
    "DATA.ON_BAD_IMAGE": ("error", choice("error", "skip")),
    "DATA.EXIF_ORIENTATION": (False, boolean),
    "DATA.TO_REMOVE": (0, integer(0, 1)),
    "DATA.PIXEL_MEAN": ([0.485, 0.456, 0.406], many(number(), 3)),
    "DATA.PIXEL_STD": ([0.229, 0.224, 0.225], many(positive, 3)),
    "DATA.FORMAT.IMAGE": ("rgb", choice("rgb", "bgr", "rgb255", "bgr255")),
    "DATA.FORMAT.MASK": ("poly", choice("poly", "mask")),
    "DATA.FORMAT.SEMSEG": ("mask", choice("mask", "poly")),
    "DATA.FORMAT.SEMSEG_LABEL": ("thing_only", choice("thing_only", "stuff_only", "stuff_thing")),
    "DATA.FORMAT.TARGET": ("container", choice("container", "boxlist", "torchvision")),
    "DATA.FORMAT.DTYPE": ("float32", choice("float32", "float16")),
    "DATA.FORMAT.CHANNELS_LAST": (False, boolean),
    "DATA.SAMPLER.TYPE": ("DistributedSampler", choice(*_SAMPLERS)),
    "DATA.SAMPLER.ASPECT_RATIO_GROUPING": ([1], bins),
    "DATA.SAMPLER.ELASTIC": (False, boolean),
    "DATA.SAMPLER.RFTSAMPLER.REPEAT_THRESHOLD": (0.001, number(0)),
    "DATA.SAMPLER.RFTSAMPLER.POW": (0.5, number(0)),
    "DATA.SAMPLER.RFTSAMPLER.MIN_REPEAT_TIMES": (1.0, number(0)),
    "DATA.SAMPLER.RFTSAMPLER.MAX_REPEAT_TIMES": (10000.0, positive),
    "TRAIN.DATASETS": ([], dataset_names),
    "TRAIN.BATCH_SIZE": (16, integer(1)),
    "TRAIN.SIZE_DIVISIBILITY": (32, integer()),
    "TRAIN.TRANSFORMS": (_TRAIN_TRANSFORMS, many(text, empty=True)),
    "TRAIN.RESIZE.SCALES": ([800], many(integer(1))),
    "TRAIN.RESIZE.MAX_SIZE": (1333, optional(integer())),
    "TRAIN.RESIZE.SCALES_SAMPLING": ("choice", choice(*_SAMPLINGS)),
    "TRAIN.RESIZE.SCALE_FACTOR": ([], many(positive, empty=True)),
    "TRAIN.COLOR_JITTER.BRIGHTNESS": (0.0, optional(number(0))),
    "TRAIN.COLOR_JITTER.CONTRAST": (0.0, optional(number(0))),
    "TRAIN.COLOR_JITTER.SATURATION": (0.0, optional(number(0))),
    "TRAIN.COLOR_JITTER.HUE": (0.0, optional(number(0, 0.5))),
    "TRAIN.RANDOM_CROP.CROP_SCALES": ([[640, 640]], pairs),
    "TRAIN.RANDOM_CROP.IOU_THS": ([0.9, 0.7, 0.5, 0.3, 0.1], many(number(0, 1))),
    "TRAIN.RANDOM_CROP.BORDER": (-1, integer()),
    "TRAIN.RANDOM_CROP.CAT_MAX_THS": (1.0, positive),
    "TRAIN.RANDOM_CROP.IGNORE_LABEL": (255, integer()),
    "TRAIN.MOSAIC_PROB": (0.0, number(0, 1)),
    "TRAIN.SCALES": ([[192, 256]], pairs),
    "TRAIN.SCALE_FACTOR": (0.3, number(0, 0.999)),
    "TRAIN.ROT_FACTOR": (40, number(0)),
    "TRAIN.USE_FLIPPED": (True, boolean),
    "TEST.DATASETS": ([], dataset_names),
    "TEST.IMS_PER_GPU": (1, integer(1)),
    "TEST.SIZE_DIVISIBILITY": (32, integer()),
    "TEST.TRANSFORMS": (["resize", "to_tensor", "normalize"], many(text, empty=True)),
    "TEST.RESIZE.SCALE": (800, integer(1)),
    "TEST.RESIZE.MAX_SIZE": (1333, optional(integer())),
    "TEST.SCALE": ([192, 256], pair),
    "TEST.INSTANCE_BBOX_FILE": ("", path),
    "TEST.IMAGE_THRESH": (0.0, number()),
    "KEYPOINT.TARGET_TYPE": ("gaussian", text),
    "KEYPOINT.SIGMA": (2, positive),
    "KEYPOINT.PROB_SIZE": ([48, 64], pair),
    "KEYPOINT.PIXEL_STD": (200, positive),
}

OLDER_NAMES = {"KEYPOINT.PROB_SIZE": "KEYPOINT.HEATMAP_SIZE"}

# Other tasks' configs give these keys other meanings, such as TRAIN.SCALES: (800,).
INSTANCE_ONLY = (
    "TRAIN.SCALES",
    "TRAIN.SCALE_FACTOR",
    "TRAIN.ROT_FACTOR",
    "TEST.SCALE",
    *(key for key in KEYS if key.startswith("KEYPOINT.")),
)

# Keys that would change the batches, and so are refused, not ignored, unless left at the default.
NOT_SUPPORTED = (
    "DATA.ON_BAD_IMAGE",
    "DATA.SAMPLER.ELASTIC",
    "DATA.FORMAT.DTYPE",
    "DATA.FORMAT.CHANNELS_LAST",
    "TRAIN.MOSAIC_PROB",
)
