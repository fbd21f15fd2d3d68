"""Digests of the first batches of every shipped config, and of variants that reach further.

`fixtures/pins.json` holds what they must stay. Run this file only to add a new case to it, or
with the names of cases to add their new columns.
"""

import json
import sys
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import openmmlab_helpers
import torch
from comparing import plain
from paths import CONFIGS, PET_CONFIGS, ROOT
from small_data import generate_shipped
from tracking_helpers import small_cfg, small_videos

import pet_loader
from pet_loader import openmmlab, tracking
from pet_loader.structures import ImageList

PINNED = ROOT / "tests/fixtures/pins.json"
BATCHES = 3

_PIECE = 2**15
_SMALL = {"TRAIN.BATCH_SIZE": 4, "TEST.IMS_PER_GPU": 2, "DATA.LOADER_THREADS": 2, "MISC.SEED": 5}
# Without an end, the loader would go on to make batches that nobody looks at.
_SMALL |= {"SOLVER.SCHEDULER.TOTAL_EPOCHS": None, "SOLVER.SCHEDULER.TOTAL_ITERS": BATCHES}
_RESIZED = {"TRAIN.RESIZE.SCALES": [96, 128], "TRAIN.RESIZE.SCALES_SAMPLING": "choice"}
_CROPPED = _RESIZED | {
    "TRAIN.TRANSFORMS": [
        *("random_horizontal_flip", "resize", "color_jitter", "random_crop"),
        *("random_horizontal_flip", "to_tensor", "normalize"),
    ],
    "TRAIN.RANDOM_CROP.CROP_SCALES": [[112, 144]],
    "TRAIN.RANDOM_CROP.IOU_THS": [0.3],
}
_MOSAIC = _CROPPED | {"TRAIN.MOSAIC_PROB": 0.7}
_PARSING = {"TRAIN.DATASETS": ["CIHP_train"], "MODEL.HAS_PARSING": True, "MODEL.HAS_SEMSEG": True}
_DENSEPOSE = {"TRAIN.DATASETS": ["dense_coco_2017_train"], "MODEL.HAS_UV": True}
VARIANTS = {
    "cropped polygons": ("mask_rcnn", _CROPPED | {"DATA.TO_REMOVE": 1}),
    "cropped masks": ("mask_rcnn", _CROPPED | {"DATA.FORMAT.TARGET": "torchvision"}),
    "cropped parsing": ("mask_rcnn", _CROPPED | _PARSING),
    "mosaic of polygons": ("mask_rcnn", _MOSAIC),
    "mosaic of masks": ("mask_rcnn", _MOSAIC | {"DATA.FORMAT.MASK": "mask"}),
    "mosaic of keypoints": ("keypoint_rcnn", _MOSAIC | {"DATA.TO_REMOVE": 1}),
    "mosaic of parsing": ("mask_rcnn", _MOSAIC | _PARSING),
    "mosaic of densepose": ("faster_rcnn", _MOSAIC | _DENSEPOSE),
    "mosaic of two sets": (
        "faster_rcnn",
        _MOSAIC | {"TRAIN.DATASETS": ["coco_2017_train", "coco_2017_val"]},
    ),
}
CASES = [
    *(f"{name} {phase}" for name in PET_CONFIGS for phase in ("train", "test")),
    *VARIANTS,
    *(f"{name} {phase}" for name in ("cyclegan", "semantickitti") for phase in ("train", "val")),
    "siamfcpp train",
]


def first_batches(case, data_root, scratch, backend="opencv"):
    """Returns a case's batches as nested lists, dicts and arrays."""
    name, _, phase = case.partition(" ")
    if name == "siamfcpp":
        loader = tracking.build_dataloader("track", small_cfg(small_videos(scratch)), 5, backend)
    elif name in ("cyclegan", "semantickitti"):
        block = openmmlab_helpers.block_of(name, openmmlab_helpers.generate(name, scratch), phase)
        loader = openmmlab.build_dataloader(block, 5, backend)
    else:
        name, keys = VARIANTS.get(case, (name, {}))
        keys = {**_SMALL, "DATA.ROOT": data_root, "DATA.BACKEND": backend, **keys}
        overrides = [word for pair in keys.items() for word in pair]
        cfg = pet_loader.load_config(CONFIGS / f"{name}.yaml", overrides)
        is_train = phase != "test"
        build = pet_loader.make_train_data_loader if is_train else pet_loader.make_test_data_loader
        loader = build(cfg, pet_loader.build_dataset(cfg, is_train))
    with loader:
        return [_plain_batch(batch) for batch in islice(loader, BATCHES)]


def _plain_batch(batch):
    if isinstance(batch, dict):
        return openmmlab_helpers.plain(batch)
    images, targets, idxs = batch
    assert isinstance(images, ImageList)
    return {"images": images.tensors.cpu(), "targets": plain(targets), "idxs": idxs}


def columns_of(batches):
    """Returns all numbers under each path of keys, with the shapes that they came in."""
    numbers, shapes = defaultdict(list), defaultdict(list)

    def collect(value, path):
        if isinstance(value, dict):
            for key, entry in value.items():
                collect(entry, f"{path}.{key}".lstrip("."))
        elif isinstance(value, list | tuple):
            for entry in value:
                collect(entry, path)
        elif isinstance(value, torch.Tensor | np.ndarray | np.generic | int | float):
            array = np.asarray(value.cpu() if isinstance(value, torch.Tensor) else value)
            numbers[path].append(array.ravel())
            shapes[path] += array.shape

    collect(batches, "")
    return {
        path: (np.concatenate(numbers[path], dtype=np.float64), shapes[path])
        for path in sorted(numbers)
    }


def digests_of(batches, is_measured=lambda path: True):
    """Returns each column's length, a hash of its shapes, its RMS and three projections.

    A projection is a sum under random signs, over the root of the length. A change of the numbers
    moves it by about the change's RMS, so it can be held to a tolerance, unlike a hash.
    A column that is not measured has just its length and the hash.
    """
    digests = {}
    for path, (numbers, shapes) in columns_of(batches).items():
        shape_hash = sum(position * side for position, side in enumerate(shapes, 1))
        digests[path] = [len(numbers), shape_hash]
        if is_measured(path):
            digests[path] += [float(f"{measure:.10g}") for measure in _measures(numbers)]
    return digests


def _measures(numbers):
    """Returns the RMS and the projections. Small pieces stay in the processor's cache."""
    bits = np.random.RandomState(0).randint(0, 2, (3, len(numbers)), np.int8)
    pieces = (slice(start, start + _PIECE) for start in range(0, len(numbers), _PIECE))
    sums = sum(((bits[:, piece] * 2 - 1) @ numbers[piece] for piece in pieces), np.zeros(3))
    return np.array([np.linalg.norm(numbers), *sums]) / max(len(numbers), 1) ** 0.5


if __name__ == "__main__":
    pinned = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        generate_shipped(Path(folder))
        for case in sys.argv[1:] or (case for case in CASES if case not in pinned):
            found = digests_of(first_batches(case, folder, Path(folder, case)))
            pinned[case] = found | pinned.get(case, {})
    lines = (f" {json.dumps(case)}: {json.dumps(digests)}" for case, digests in pinned.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
