"""Small COCO files for mmdetection's and mmpose's configs, and those configs made small."""

import json

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as mask_api
from small_data import pattern
from toolboxes import shipped_config

from benchmarks.systems.mmcoco import coco_datasets
from pet_loader.openmmlab import build_dataloader

SIZES = (128, 96), (96, 128), (121, 83), (100, 100), (75, 120), (140, 90)
CLASSES = "person", "cat", "dog"
_SIZE_KEYS = "scale", "scales", "crop_size", "img_scale", "size", "border"
_SHRINK = 8


def write_data(folder):
    """Writes ann.json, whose ids are out of order, with images, maps and a detector's boxes."""
    rng, images, objects = np.random.default_rng(0), [], []
    for key, (width, height) in zip((9, 2, 30, 4, 7, 5), SIZES, strict=True):
        pixels = cv2.GaussianBlur(np.roll(pattern(width, height), key, axis=2), (0, 0), 3)
        Image.fromarray(pixels // 2 + 60).save(folder / f"{key}.jpg", quality=95, subsampling=0)
        Image.fromarray(pattern(width, height)[..., 2]).save(folder / f"{key}.png")
        images.append({"id": key, "file_name": f"{key}.jpg", "width": width, "height": height})
        for number in range(4):
            sides = rng.uniform(0.3, 0.6, 2) * (width, height)
            corner = rng.uniform(0, (width, height) - sides)
            outline = corner + sides * [
                (0, 0.2),
                (0.6, 0),
                (1, 0.4),
                (0.5, 0.5),
                (0.8, 1),
                (0.1, 0.9),
            ]
            flags = rng.choice(3, (17, 1), p=(0.15, 0.25, 0.6))
            joints = np.hstack([corner + sides * rng.random((17, 2)), flags]) * (flags > 0)
            record = {
                "id": 100 - len(objects),
                "image_id": key,
                "category_id": (1, 8, 3, 1)[number],
                "bbox": (np.rint([*corner * 4, *sides * 4]) / 4).tolist(),
                "area": float(sides.prod().round()),
                "iscrowd": int(number == 2 and key % 2),
                "segmentation": [(np.rint(outline.ravel() * 4) / 4).tolist()],
                "keypoints": (np.rint(joints.ravel() * 4) / 4).tolist(),
                "num_keypoints": int((flags > 0).sum()),
            }
            if record["iscrowd"]:
                (rle,) = mask_api.frPyObjects(record["segmentation"], height, width)
                record["segmentation"] = rle | {"counts": rle["counts"].decode()}
            objects.append(record)
    kinds = [{"id": key, "name": name} for key, name in zip((8, 1, 3), CLASSES, strict=True)]
    file = {"info": {}, "images": images, "annotations": objects, "categories": kinds}
    (folder / "ann.json").write_text(json.dumps(file))
    found = [each | {"score": each["id"] / 101} for each in objects[::-1]]
    (folder / "boxes.json").write_text(json.dumps(found))
    return folder


def small_config(scope, name, root):
    """Returns a shipped config that reads `root`. A detector's sizes are an eighth."""
    cfg = shipped_config(scope, name)
    for key in "train_dataloader", "val_dataloader", "test_dataloader":
        block = cfg.to_dict()[key]
        block = _shrunk(block) if scope == "mmdet" else block
        for dataset in coco_datasets(block):
            dataset.update(data_root=str(root), ann_file="ann.json")
            dataset["data_prefix"] = dict.fromkeys(dataset["data_prefix"], "")
            if dataset.get("bbox_file"):
                dataset["bbox_file"] = str(root / "boxes.json")
            if scope == "mmdet":
                dataset["metainfo"] = {"classes": CLASSES}
        cfg[key] = block | {"batch_size": 3, "num_workers": 2}
    for hook in cfg.get("custom_hooks", ()) if scope == "mmdet" else ():
        hook.update(_shrunk(hook))
    return cfg


def _shrunk(value, is_size=False):
    if isinstance(value, dict):
        return {key: _shrunk(entry, key in _SIZE_KEYS) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_shrunk(entry, is_size) for entry in value)
    return value // _SHRINK if is_size else value


def in_order(block):
    """Returns a block that visits its dataset once, in order."""
    return block | {"sampler": {"type": "DefaultSampler", "shuffle": False}, "batch_sampler": None}


def fast_samples(block, scope, backend="auto"):
    """Returns the packed samples of one pass, which must be planned."""
    with build_dataloader(block, 0, backend, scope=scope) as loader:
        assert loader.off_fast_path is None
        pairs = (zip(batch["inputs"], batch["data_samples"], strict=True) for batch in loader)
        return [pair for batch in pairs for pair in batch]
