"""Annotates the generated COCO images in the style of LVIS."""

from pathlib import Path

import numpy as np

from pet_loader._synthetic.coco import COLOURS_RGB, read_annotations
from pet_loader._synthetic.files import write_json

_RARE = 10  # added to a category's id, it gives a rare category of the same colour

LVIS_RGB = COLOURS_RGB | {key + _RARE: colour for key, colour in COLOURS_RGB.items()}  # by id


def generate_lvis(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes LVIS's files beside COCO's, which must exist. A rare category has one object."""
    rng = np.random.default_rng(seed)
    for split in "train", "val":
        file = read_annotations(root, "instances", split)
        for image in file["images"]:
            image["coco_url"] = f"http://example.invalid/{split}2017/{image.pop('file_name')}"
            image.update(neg_category_ids=[], not_exhaustive_category_ids=[])
        for record in file["annotations"]:
            del record["iscrowd"]
        for common in list(file["categories"]):
            rare = {"id": common["id"] + _RARE, "name": f"rare_{common['name']}", "frequency": "r"}
            common["frequency"] = "f"
            file["categories"].append(rare)
            if commons := [r for r in file["annotations"] if r["category_id"] == common["id"]]:
                commons[rng.integers(len(commons))]["category_id"] = rare["id"]
        write_json(root / "coco" / "annotations" / f"lvis_v1_{split}.json", file)
