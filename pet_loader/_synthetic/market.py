"""Generates flat folders of people in the layout of Market-1501."""

from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_jpeg
from pet_loader._synthetic.paint import palette, portrait

MARKET_RGB = palette(range(-1, 23))  # by the identity in the file name

_TIMES = 8  # the images are small, so there are this many for each one asked for


def generate_market(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/Market-1501-v15.09.15`.

    As in the original, training and testing share no identity, and the gallery also has junk
    (identity -1) and distractors (identity 0).
    """
    rng = np.random.default_rng(seed)
    trained, tested = range(2, 23, 2), range(1, 23, 2)
    for folder, identities, count in (
        ("bounding_box_train", trained, _TIMES * train),
        ("query", tested, val),
        ("bounding_box_test", [-1, 0, *tested], _TIMES * val),
    ):
        for number in range(count):
            identity = identities[number % len(identities)]
            person = "-1" if identity < 0 else f"{identity:04d}"
            name = f"{person}_c{rng.integers(1, 7)}s1_{451 + 25 * number:06d}_03.jpg"
            pixels = portrait(rng, 64, 128, MARKET_RGB[identity])
            write_jpeg(root / "Market-1501-v15.09.15" / folder / name, pixels, subsample=True)
