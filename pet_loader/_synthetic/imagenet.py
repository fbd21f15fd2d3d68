"""Generates class folders in the layout of ImageNet."""

from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_bytes, write_jpeg
from pet_loader._synthetic.paint import palette, portrait

IMAGENET_RGB = palette(range(10))  # by label

_SIZES_WH = ((500, 375), (500, 375), (500, 333), (375, 500), (333, 500), (400, 300), (640, 480))


def generate_imagenet(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/ILSVRC2017`. There are no more classes than both splits can show."""
    rng = np.random.default_rng(seed)
    classes = min(len(IMAGENET_RGB), train or val, val or train)
    wnids = [f"n{1440764 + 1000 * label:08d}" for label in range(classes)]
    for split, count in ("train", train), ("val", val):
        for number in range(count):
            label, (width, height) = number % classes, _SIZES_WH[rng.integers(len(_SIZES_WH))]
            path = root / "ILSVRC2017" / split / wnids[label] / f"{wnids[label]}_{number}.JPEG"
            write_jpeg(path, portrait(rng, width, height, IMAGENET_RGB[label]))
    lines = [f"{wnid} colour_{label}\n" for label, wnid in enumerate(wnids)]
    write_bytes(root / "ILSVRC2017" / "label_mapping.txt", "".join(lines).encode())
