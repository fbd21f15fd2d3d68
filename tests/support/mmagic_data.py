"""Makes the data that a dataloader block of MMagic's expects, and points the block at it."""

import copy
import json
import pickle
from functools import cache
from pathlib import Path

import cv2
import numpy as np

NAMES = "a", "b", "c"


@cache
def _png(width, height, number):
    coarse = np.random.default_rng(number).integers(0, 256, (9, 12, 3), np.uint8)
    return cv2.imencode(".png", cv2.resize(coarse, (width, height)))[1].tobytes()


def write_images(folder, size_wh, template="{}"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(NAMES):
        (folder / f"{template.format(name)}.png").write_bytes(_png(*size_wh, number))


def with_data(block, root, size_wh=(576, 528), scale=1):
    """Returns a copy of the block, whose dataset reads three images under `root`."""
    block = copy.deepcopy(block)
    _fill(block["dataset"], Path(root), size_wh)
    if scale > 1:  # the inputs of super-resolution
        write_images(Path(root) / "img", [side // scale for side in size_wh])
    block.pop("persistent_workers", None)
    return block | {"batch_size": min(block.get("batch_size") or 1, 2), "num_workers": 0}


def _fill(dataset, root, size_wh):
    kind = dataset["type"]
    if kind in ("RepeatDataset", "ConcatDataset"):
        for number, inner in enumerate(dataset.get("datasets") or [dataset["dataset"]]):
            _fill(inner, root / str(number), size_wh)
        return
    dataset["data_root"] = str(root)
    dataset.pop("ann_file", None)
    _WRITERS[kind](dataset, root, size_wh)


def _basic(dataset, root, size_wh):
    values = (step["dictionary"] for step in dataset["pipeline"] if step["type"] == "SetValues")
    scale = next(values, {}).get("scale", 1)
    dataset["data_prefix"] = {key: key for key in dataset.get("data_prefix", ["img"])}
    for key in dataset["data_prefix"]:
        size = [side // (scale if key == "img" else 1) for side in size_wh]
        write_images(root / key, size, dataset.get("filename_tmpl", {}).get(key, "{}"))


def _paired(dataset, root, size_wh):
    for split in "train", dataset.get("test_dir", "test"):
        write_images(root / split, size_wh)


def _unpaired(dataset, root, size_wh):
    for folder in "trainA", "trainB", "testA", "testB":
        write_images(root / folder, size_wh)


def _conditional(dataset, root, size_wh):
    write_images(root / "images", size_wh)
    (root / "list.txt").write_text("".join(f"{n}.png {i}\n" for i, n in enumerate(NAMES)))
    dataset |= {"data_prefix": "images", "ann_file": "list.txt"}


def _matting(dataset, root, size_wh):
    write_images(root, size_wh)
    levels = np.random.default_rng(0).choice(np.uint8([0, 128, 255]), size_wh[::-1])
    cv2.imwrite(root / "grey.png", levels)
    grey = dict.fromkeys(["trimap_path", "alpha_path"], "grey.png")
    keys = "merged_path", "fg_path", "bg_path"
    entries = [dict.fromkeys(keys, f"{name}.png") | grey for name in NAMES]
    (root / "list.json").write_text(json.dumps(entries))
    dataset["ann_file"] = "list.json"


def _cifar(dataset, root, size_wh):
    folder = root / dataset["data_prefix"] / "cifar-10-batches-py"
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(["test_batch", *(f"data_batch_{i}" for i in range(1, 6))]):
        pixels = np.random.default_rng(number).integers(0, 256, (2, 3072), np.uint8)
        (folder / name).write_bytes(pickle.dumps({"data": pixels, "labels": [number, 9]}))


_WRITERS = {
    "AdobeComp1kDataset": _matting,
    "BasicImageDataset": _basic,
    "BasicConditionalDataset": _conditional,
    "CIFAR10": _cifar,
    "ImageNet": _conditional,
    "PairedImageDataset": _paired,
    "UnpairedImageDataset": _unpaired,
}
