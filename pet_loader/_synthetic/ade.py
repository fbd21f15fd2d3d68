"""Generates scenes and label maps in the layout of ADE20K's scene parsing set."""

from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_jpeg, write_json, write_png
from pet_loader._synthetic.paint import palette, picture
from pet_loader._synthetic.shapes import draw_outline, inside

# By the label that the loader gives, which is one less than the PNG's. Only these occur.
ADE_RGB = palette([*range(0, 149, 7), 149])

_SIZES_WH = ((683, 512), (683, 512), (512, 683), (640, 480), (256, 256), (400, 300), (768, 512))


def generate_ade(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/ADE2017`. Unlabelled pixels show the grey background."""
    rng, root = np.random.default_rng(seed), root / "ADE2017"
    categories = [{"id": key, "name": f"stuff_{key}"} for key in range(1, 151)]
    for split, folder, count in ("train", "training", train), ("val", "validation", val):
        images = []
        for image_id in range(1, count + 1):
            width, height = _SIZES_WH[rng.integers(len(_SIZES_WH))]
            labels, stem = _draw_scene(rng, width, height), f"ADE_{split}_{image_id:08d}"
            pixels = picture(rng, labels, ADE_RGB)
            write_jpeg(root / "images" / folder / f"{stem}.jpg", pixels, subsample=True)
            write_png(root / "annotations" / folder / f"{stem}.png", labels + 1)  # 255 wraps to 0
            size = {"width": width, "height": height}
            images.append({"id": image_id, "file_name": f"{stem}.jpg", **size})
        file = {"images": images, "categories": categories}
        write_json(root / "annotations" / f"sceneparsing_{split}.json", file)


def _draw_scene(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Returns overlapping regions, each smaller than the one before."""
    labels, size = np.full((height, width), 255, np.uint8), np.array([width, height])
    for radius in np.geomspace(0.6, 0.1, rng.integers(6, 13)):
        outline = draw_outline(rng, size * rng.uniform(0.1, 0.9, 2), size * radius)
        labels[inside(outline, labels.shape)] = rng.choice(list(ADE_RGB))
    return labels
