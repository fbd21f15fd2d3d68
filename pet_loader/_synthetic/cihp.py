"""Generates people and their parts in the layout of CIHP."""

from pathlib import Path
from typing import Any

import numpy as np

from pet_loader._synthetic.files import write_jpeg, write_json, write_png
from pet_loader._synthetic.paint import palette, picture
from pet_loader._synthetic.shapes import annotation, body_parts, draw_outline

CIHP_RGB = palette(range(1, 20))  # by part; a mirrored left arm keeps the colour of part 14

# Hair, face, clothes, arms, trousers, legs and shoes.
_BANDS = ((2, 2), (13, 13), (5, 5), (15, 14), (9, 9), (17, 16), (19, 18))
_SIZES_WH = ((500, 375), (500, 333), (375, 500), (640, 427), (600, 400), (450, 450))


def generate_cihp(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/CIHP`. Each image has two to four people, side by side."""
    rng, root = np.random.default_rng(seed), root / "CIHP"
    for split, folder, first, count in (
        ("train", root / "Training", 1, train),
        ("val", root / "Validation", 1 + train, val),
    ):
        images, annotations = [], list[dict[str, Any]]()
        for image_id in range(first, first + count):
            (width, height), stem = _SIZES_WH[rng.integers(len(_SIZES_WH))], f"{image_id:07d}"
            parts, humans = np.zeros((2, height, width), np.uint8)
            for person, outline in enumerate(_draw_people(rng, width, height), 1):
                person_parts = body_parts(outline, parts.shape, _BANDS)
                parts += person_parts
                humans[person_parts > 0] = person
                keys = {"id": len(annotations) + 1, "image_id": image_id, "category_id": 1}
                annotations.append({**keys, **annotation(outline), "parsing_id": person})
            pixels = picture(rng, parts, CIHP_RGB)
            write_jpeg(folder / "Images" / f"{stem}.jpg", pixels, subsample=True)
            write_png(folder / "Category_ids" / f"{stem}.png", parts)
            write_png(folder / "Human_ids" / f"{stem}.png", humans)
            size = {"width": width, "height": height}
            images.append({"id": image_id, "file_name": f"{stem}.jpg", **size})
        categories = [{"id": 1, "name": "person"}]
        file = {"images": images, "annotations": annotations, "categories": categories}
        write_json(root / "annotations" / f"CIHP_{split}.json", file)


def _draw_people(rng: np.random.Generator, width: int, height: int) -> list[np.ndarray]:
    count = rng.integers(2, 5)
    cell = np.array([width / count, height])
    centres = cell * rng.uniform(0.47, 0.53, (count, 2))
    centres[:, 0] += cell[0] * rng.permutation(count)
    return [draw_outline(rng, centre, cell * rng.uniform(0.3, 0.45, 2)) for centre in centres]
