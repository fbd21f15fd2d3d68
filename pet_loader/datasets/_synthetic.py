"""Generates a small COCO-format dataset whose annotations are known exactly.

Backgrounds are textured and nearly grey, so that they compress and decode like photographs. Each
object is a polygon in its category's colour, clear of all others. A person's labelled keypoints
are discs on it: one colour for the left side, one for the right, and one for the nose.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pet_loader.structures import PersonKeypoints

COLOURS_RGB = {1: (220, 30, 30), 3: (30, 200, 30), 7: (30, 30, 220)}
KEYPOINT_RGB = {"left": (250, 250, 20), "right": (20, 250, 250), "nose": (250, 20, 250)}

_NAMES = {1: "person", 3: "leaf", 7: "puddle"}
_SIZES_WH = ((640, 480), (640, 427), (480, 640), (427, 640), (500, 375), (612, 612))
_SUBPIXEL_BITS = 4


def generate_coco(root: Path, *, train: int = 64, val: int = 16, seed: int = 0) -> None:
    """Writes `root/coco` in the layout of COCO 2017, so that the catalog's names find it."""
    rng = np.random.default_rng(seed)
    (root / "coco" / "annotations").mkdir(parents=True, exist_ok=True)
    categories: list[dict[str, Any]] = [{"id": key, "name": name} for key, name in _NAMES.items()]
    person = {**categories[0], "keypoints": PersonKeypoints.NAMES}
    for split, first, count in ("train2017", 1, train), ("val2017", 1 + train, val):
        folder = root / "coco" / split
        folder.mkdir(exist_ok=True)
        images, annotations = [], list[dict[str, Any]]()
        for image_id in range(first, first + count):
            width, height = _SIZES_WH[rng.integers(len(_SIZES_WH))]
            pixels = _background(rng, width, height)
            for record in _draw_objects(rng, pixels):
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, **record})
            name = f"{image_id:012d}.jpg"
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            (folder / name).write_bytes(_jpeg(pixels))
        things = [{k: v for k, v in a.items() if "keypoints" not in k} for a in annotations]
        people = [record for record in annotations if "keypoints" in record]
        for kind, listed, kinds in (
            ("instances", things, categories),
            ("person_keypoints", people, [person]),
        ):
            file = {"info": {}, "images": images, "annotations": listed, "categories": kinds}
            (root / "coco" / "annotations" / f"{kind}_{split}.json").write_text(json.dumps(file))


def _jpeg(pixels: np.ndarray) -> bytes:
    options = [
        *(cv2.IMWRITE_JPEG_QUALITY, 93),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),  # as in COCO
    ]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def _background(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    pixels = np.full((height, width, 3), rng.uniform(100, 150), np.float32)
    for cell, strength, channels in (128, 22, 1), (96, 6, 3), (24, 14, 1), (6, 10, 1), (2, 9, 1):
        noise = rng.standard_normal((height // cell + 2, width // cell + 2, channels), np.float32)
        smooth = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
        pixels += strength * smooth.reshape(height, width, channels)
    return np.clip(pixels, 20, 235).astype(np.uint8)


def _draw_objects(rng: np.random.Generator, pixels: np.ndarray) -> list[dict[str, Any]]:
    """Puts one object in each of some cells of a grid. The first is a person."""
    height, width = pixels.shape[:2]
    grid = np.array([3, 2] if width > height else [2, 3])
    cell = np.array([width, height]) / grid
    records = []
    for number, place in enumerate(rng.permutation(6)[: rng.integers(2, 7)].tolist()):
        category = 1 if number == 0 else int(rng.choice(list(_NAMES)))
        radii = cell * rng.uniform(0.36, 0.45, 2)
        centre = cell * (np.array([place % grid[0], place // grid[0]]) + rng.uniform(0.47, 0.53, 2))
        corners = rng.integers(12, 32)
        angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        outline = np.round(centre + radii * directions * rng.uniform(0.85, 1, (corners, 1)), 2)
        cv2.fillPoly(pixels, [_drawn(outline)], COLOURS_RGB[category], shift=_SUBPIXEL_BITS)
        record = {
            "category_id": category,
            "bbox": np.round([*outline.min(axis=0), *np.ptp(outline, axis=0)], 2).tolist(),
            "segmentation": [outline.ravel().tolist()],
            "area": cv2.contourArea(outline.astype(np.float32)),
            "iscrowd": 0,
        }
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
            spot, radius = _drawn(point).tolist(), 5 << _SUBPIXEL_BITS
            cv2.circle(pixels, spot, radius, KEYPOINT_RGB[side], cv2.FILLED, shift=_SUBPIXEL_BITS)
            points += [*point.tolist(), int(rng.integers(1, 3))]
    return points


def _drawn(points: np.ndarray) -> np.ndarray:
    # COCO puts pixel centres at +0.5, and OpenCV on whole numbers.
    return np.rint((points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
