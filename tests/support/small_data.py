"""Writes small datasets."""

import json

import numpy as np
from paths import CONFIGS, PET_CONFIGS
from PIL import Image
from scipy.io import savemat

from pet_loader import load_config
from pet_loader._synthetic import generate


def generate_shipped(root):
    """Writes small datasets for all of Pet's shipped configs."""
    configs = (load_config(CONFIGS / f"{name}.yaml") for name in PET_CONFIGS)
    names = {name for cfg in configs for name in cfg.TRAIN.DATASETS}
    generate(root, [*names, "cifar100"], train=12, val=5)


def pattern(width, height):
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    planes = [(5 * x + 3 * y) % 256, (x * y + 7 * y) % 256, ((x // 4 + y // 4) % 2) * 200 + 20]
    return np.stack(planes, axis=2).astype(np.uint8)


def small_coco(sizes=((64, 48), (48, 64))):
    """Returns a COCO file's content, with one person per image."""
    points = [value for k in range(17) for value in (10 + k, 12 + k, 2)]
    person = {"bbox": [8, 10, 22, 24], "segmentation": [[8, 10, 30, 10, 30, 34, 8, 34]]}
    person |= {"category_id": 1, "area": 528, "iscrowd": 0, "keypoints": points}
    ids = range(1, len(sizes) + 1)
    file = {
        "images": [
            {"id": i, "file_name": f"{i}.png", "width": w, "height": h}
            for i, (w, h) in zip(ids, sizes, strict=True)
        ],
        "annotations": [{"id": 10 + i, "image_id": i, **person} for i in ids],
        "categories": [{"id": 1, "name": "person"}, {"id": 5, "name": "cat"}],
    }
    return json.loads(json.dumps(file))


def write_coco(folder, file, *, images=True):
    """Writes the file, and the pattern for each image. Returns a dataset's root and ann_file."""
    for image in file["images"] if images else ():
        if not (folder / image["file_name"]).exists():
            Image.fromarray(pattern(image["width"], image["height"])).save(
                folder / image["file_name"]
            )
    (folder / "ann.json").write_text(json.dumps(file))
    return folder, folder / "ann.json"


def write_uv_tables(uv_root):
    """Writes stand-ins for DensePose's symmetry tables."""
    table, row, column = np.indices((24, 256, 256))
    values = {
        "U_transforms": column + 2 * row + table,
        "V_transforms": 3 * column + row + 5 * table,
    }
    cells = {name: np.fromiter(cell % 256 / 255, object, 24)[None] for name, cell in values.items()}
    (uv_root / "DensePoseData/UV_data").mkdir(parents=True)
    savemat(uv_root / "DensePoseData/UV_data/UV_symmetry_transforms.mat", cells)
