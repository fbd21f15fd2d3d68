"""Reads the reference cases of Pet, and compares results with them."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
from marks import needs_shared
from paths import SHARED
from pycocotools import mask as mask_utils
from small_data import write_coco

from dali_pipes.target_plan import Op

REFERENCE = SHARED / "reference/pet"
COCO = SHARED / "data/coco"

MARKS = [
    needs_shared(REFERENCE),
    pytest.mark.filterwarnings("ignore::pet_loader.DataWarning"),
]
both_conventions = pytest.mark.parametrize("to_remove", [0, 1])


@cache
def read(path):
    return json.loads(path.read_text())


def cases(file, key):
    found = read(REFERENCE / f"{file}.json")[key]
    assert found
    return found


def array(name):
    return np.load(REFERENCE / "arrays.npz")[name]


def close(actual, expected, atol=1e-3):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.size == expected.size
    error = np.abs(actual.ravel() - expected.ravel())
    assert (error <= np.maximum(atol, 1e-5 * np.abs(expected.ravel()))).all(), error.max()


def resolve(given):
    """Returns an input's size, annotations, and image file if it is a real one."""
    if "ann_file" not in given:
        return tuple(given["size"]), given["anns"], None
    file = read(COCO / "annotations" / given["ann_file"])
    image = next(image for image in file["images"] if image["id"] == given["image_id"])
    by_id = {record["id"]: record for record in file["annotations"]}
    path = split_of(given["ann_file"]) / image["file_name"]
    return (image["width"], image["height"]), [by_id[i] for i in given["ann_ids"]], path


def split_of(ann_file):
    return COCO / ann_file.removesuffix(".json").rsplit("_")[-1]


def write_inputs(folder, inputs):
    """Writes a dataset with one image per input."""
    shutil.rmtree(folder)
    folder.mkdir()
    file = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "any"}]}
    for image_id, given in enumerate(inputs, 1):
        (width, height), records, path = resolve(given)
        name = str(path or f"{image_id}.png")
        file["images"].append({"id": image_id, "file_name": name, "width": width, "height": height})
        for record in records:
            ids = {"id": len(file["annotations"]) + 1, "image_id": image_id, "category_id": 1}
            file["annotations"].append({"bbox": [0, 0, 9, 9], **record, **ids})
    return write_coco(folder, file)


def grid(image):
    _, h, w = image.shape
    blocks = [
        [image[:, i * h // 4 : (i + 1) * h // 4, j * w // 4 : (j + 1) * w // 4] for j in range(4)]
        for i in range(4)
    ]
    return np.array([[b.double().mean((1, 2)) for b in row] for row in blocks]).transpose(2, 0, 1)


def assert_masks(masks, rles, *, exact=False):
    for mask, rle in zip(masks, rles, strict=True):
        expected = mask_utils.decode({"size": rle["size"], "counts": rle["counts"]})
        assert mask.shape == expected.shape
        assert (mask.numpy() != expected).sum() <= (0 if exact else max(4, rle["area"] / 100))


def planned_edits(case):
    """Returns how a scene is told of each of a case's operations. Its crop keeps all objects."""
    left, top, right, bottom = case.get("crop_box", [0] * 4)

    def crop(scene):
        window = ([left, top], [right - left, bottom - top])
        scene._crop(*(np.tile(pair, (len(scene), 1)) for pair in window), (0, 0, 0))

    def clip(scene):
        scene._add_op(Op.CLIP, scene.size_wh - scene._schema.to_remove)

    return {
        "resize": lambda scene: scene.resize(case["resize_to"]),
        "hflip": lambda scene: scene.mirror(),
        "vflip": lambda scene: scene.mirror(vertically=True),
        "crop": crop,
        "clip": clip,
    }
