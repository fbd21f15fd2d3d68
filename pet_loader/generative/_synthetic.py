"""Generates two domains of images, for trying a config without a dataset."""

import os
from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_jpeg
from pet_loader._synthetic.paint import portrait

_COLOURS_RGB = {"A": (170, 90, 30), "B": (40, 110, 220)}


def generate_unpaired(
    root: str | os.PathLike[str],
    *,
    train: int = 8,
    test: int = 4,
    size_wh: tuple[int, int] = (256, 256),
    seed: int = 0,
) -> None:
    """Writes `trainA`, `trainB`, `testA` and `testB`: JPEGs of a brown or a blue shape.

    `train` and `test` count the images of each domain. The folders must be new or empty.
    """
    counts = {"train": train, "test": test}
    folders = {
        Path(root, split + domain): (split, domain) for split in counts for domain in _COLOURS_RGB
    }
    for folder in folders:
        if any(folder.glob("*")):
            raise FileExistsError(f"'{folder}' already has files. Generate into another folder.")
    rng = np.random.default_rng(seed)
    for folder, (split, domain) in folders.items():
        for number in range(counts[split]):
            write_jpeg(folder / f"{number:06d}.jpg", portrait(rng, *size_wh, _COLOURS_RGB[domain]))
