"""Generates a small COCO-format dataset whose annotations are known exactly.

Each object is a polygon in its category's colour, clear of all others. A person's labelled
keypoints are discs on it: one colour for the left side, one for the right, and one for the nose.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pet_loader._synthetic.files import write_jpeg, write_json
from pet_loader._synthetic.paint import background
from pet_loader._synthetic.shapes import (
    SUBPIXEL_BITS,
    annotation,
    draw_outline,
    fixed_point,
    inside,
)
from pet_loader.structures import PersonKeypoints

COLOURS_RGB = {1: (220, 30, 30), 3: (30, 200, 30), 7: (30, 30, 220)}
KEYPOINT_RGB = {"left": (250, 250, 20), "right": (20, 250, 250), "nose": (250, 20, 250)}

_NAMES = {1: "person", 3: "leaf", 7: "puddle"}
_SIZES_WH = ((640, 480), (640, 427), (480, 640), (427, 640), (500, 375), (612, 612))


def generate_coco(root: Path, *, train: int = 64, val: int = 16, seed: int = 0) -> None:
    """Writes `root/coco` in the layout of COCO 2017, so that the catalog's names find it."""
    rng = np.random.default_rng(seed)
    categories: list[dict[str, Any]] = [{"id": key, "name": name} for key, name in _NAMES.items()]
    person = {**categories[0], "keypoints": PersonKeypoints.NAMES}
    for split, first, count in ("train2017", 1, train), ("val2017", 1 + train, val):
        folder = root / "coco" / split
        folder.mkdir(parents=True, exist_ok=True)
        images, annotations = [], list[dict[str, Any]]()
        for image_id in range(first, first + count):
            width, height = _SIZES_WH[rng.integers(len(_SIZES_WH))]
            pixels = background(rng, width, height)
            for record in _draw_objects(rng, pixels):
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, **record})
            name = f"{image_id:012d}.jpg"
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            write_jpeg(folder / name, pixels)
        things = [{k: v for k, v in a.items() if "keypoints" not in k} for a in annotations]
        people = [record for record in annotations if "keypoints" in record]
        for kind, listed, kinds in (
            ("instances", things, categories),
            ("person_keypoints", people, [person]),
        ):
            file = {"info": {}, "images": images, "annotations": listed, "categories": kinds}
            write_json(root / "coco" / "annotations" / f"{kind}_{split}.json", file)


def read_annotations(root: Path, kind: str, split: str) -> dict[str, Any]:
    """Returns a file that `generate_coco` wrote, for the datasets that share its images."""
    return json.loads((root / "coco" / "annotations" / f"{kind}_{split}2017.json").read_text())


def _draw_objects(rng: np.random.Generator, pixels: np.ndarray) -> list[dict[str, Any]]:
    """Puts one object in each of some cells of a grid. The first is a person."""
    height, width = pixels.shape[:2]
    grid = np.array([3, 2] if width > height else [2, 3])
    cell = np.array([width, height]) / grid
    records = []
    for number, slot in enumerate(rng.permutation(6)[: rng.integers(2, 7)].tolist()):
        category = 1 if number == 0 else int(rng.choice(list(_NAMES)))
        radii = cell * rng.uniform(0.36, 0.45, 2)
        centre = cell * (np.array([slot % grid[0], slot // grid[0]]) + rng.uniform(0.47, 0.53, 2))
        outline = draw_outline(rng, centre, radii)
        pixels[inside(outline, pixels.shape[:2])] = COLOURS_RGB[category]
        record = {"category_id": category, **annotation(outline)}
        if category == 1:
            points = _draw_keypoints(rng, pixels, centre, radii)
            record.update(keypoints=points, num_keypoints=sum(v > 0 for v in points[2::3]))
        records.append(record)
    return records


def _draw_keypoints(
    rng: np.random.Generator, pixels: np.ndarray, centre: np.ndarray, radii: np.ndarray
) -> list[float]:
    unlabelled = rng.choice(17, rng.integers(0, 5), replace=False)
    points: list[float] = []
    for joint, name in enumerate(PersonKeypoints.NAMES):
        side, pair = name.split("_")[0], (joint - 1) // 2
        across = (0.15 + 0.3 * (pair % 2)) * (1 if side == "left" else -1)
        offset = (across, 0.3 * (pair // 2) - 0.4) if joint else (0, -0.65)
        point = np.round(centre + radii * offset, 2)
        if joint in unlabelled:
            points += [0, 0, 0]
        else:
            spot, radius = fixed_point(point).tolist(), 5 << SUBPIXEL_BITS
            cv2.circle(pixels, spot, radius, KEYPOINT_RGB[side], cv2.FILLED, shift=SUBPIXEL_BITS)
            points += [*point.tolist(), int(rng.integers(1, 3))]
    return points
