"""Adds DensePose annotations to the people of the generated COCO images.

A person's parts together fill the painted polygon, and each point lies on its patch's part.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader._synthetic.coco import read_annotations
from pet_loader._synthetic.files import write_bytes, write_json
from pet_loader._synthetic.shapes import body_parts

# Head, torso, upper arms, lower arms, hands, upper legs, lower legs and feet.
_BANDS = ((14, 14), (1, 1), (11, 10), (13, 12), (2, 3), (6, 7), (8, 9), (5, 4))
_PART_OF_PATCH = np.array(
    [0, 1, 1, 2, 3, 4, 5, 6, 7, 6, 7, 8, 9, 8, 9, 10, 11, 10, 11, 12, 13, 12, 13, 14, 14]
)


def generate_densepose(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes DensePose's files beside COCO's, which must exist, and `root/DensePose`.

    Every fifth person has no DensePose annotation, and every third has no head.
    """
    rng = np.random.default_rng(seed)
    for split in "train", "val":
        file = read_annotations(root, "person_keypoints", split)
        for number, person in enumerate(file["annotations"], 1):
            if number % 5:
                bands = _BANDS if number % 3 else _BANDS[1:]
                outline = np.reshape(person["segmentation"], (-1, 2)) - person["bbox"][:2]
                parts = body_parts(outline * 256 / person["bbox"][2:], (256, 256), bands)
                person.update(_draw_points(rng, parts), dp_masks=_encode(parts))
        write_json(root / "coco" / "annotations" / f"densepose_coco_{split}.json", file)
    write_bytes(root / "DensePose/DensePoseData/UV_data/UV_symmetry_transforms.mat", _tables())


def _draw_points(rng: np.random.Generator, parts: np.ndarray) -> dict[str, list[float]]:
    y, x = rng.choice(np.argwhere(parts[:255, :255]), rng.integers(60, 150), replace=False).T
    patches = [rng.choice(np.flatnonzero(part == _PART_OF_PATCH)) for part in parts[y, x]]
    u, v = rng.random((2, len(x))).round(4)
    columns = {"dp_x": x + 0.5, "dp_y": y + 0.5, "dp_I": np.array(patches, float)}
    return {key: column.tolist() for key, column in (columns | {"dp_U": u, "dp_V": v}).items()}


def _encode(parts: np.ndarray) -> list[Any]:
    from pycocotools import mask as mask_utils

    masks = np.asfortranarray(parts[..., None] == np.arange(1, 15), np.uint8)
    return [
        {**rle, "counts": rle["counts"].decode()} if mask_utils.area(rle) else []
        for rle in mask_utils.encode(masks)
    ]


def _tables() -> bytes:
    """Returns stand-ins for the symmetry tables, which differ by patch and along both axes."""
    from scipy.io import savemat  # slow to import, and nothing else here needs it

    v, u = np.mgrid[:256, :256] / 255
    tables = {name: np.empty((1, 24), object) for name in ("U_transforms", "V_transforms")}
    for patch in range(24):
        tables["U_transforms"][0, patch] = 0.7 * (1 - u) + 0.05 * v + 0.01 * patch
        tables["V_transforms"][0, patch] = 0.7 * v + 0.05 * u + 0.01 * (23 - patch)
    file = io.BytesIO()
    savemat(file, tables)
    return file.getvalue()
