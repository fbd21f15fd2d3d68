"""Whatever is done to a file, its reader gives a result or one of our errors."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from paths import CONFIGS
from small_data import small_coco, write_coco

from pet_loader import AnnotationError, ConfigError, ImageError, load_config
from pet_loader._base import faults as _faults
from pet_loader.datasets import COCODataset, COCOInstanceDataset, convert_voc
from pet_loader.datasets._panoptic import Panoptic

pytestmark = pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")

TRIALS = 300
ODD_VALUES = [
    *(None, True, 0, -1, 2, 0.5, 1e30, 1e300, 2**63, 10**400, float("nan"), float("inf")),
    *("", "x", "7", "\0", "\ud800", "é" * 5000, [], [[]], [None], [1, 2], ["a"] * 4, [[1] * 6]),
    *({}, {"a": 1}, [{}], {"size": [48, 64], "counts": [3072]}),
]
ODD_BYTES = [
    *(bytes([byte]) for byte in b"\0\xff\t\n \"'\\[]{}(),:&*!<>?|-.9e"),
    *(b"NaN", b"1e999", b"null", b"9" * 5000, b"\\ud800", b"&a ", b"*a", b"<<: ", b"&#0;"),
    *(b"!!int ", b"!!set ", b"!!binary ", b"!!timestamp ", b"!!float ", b"<object>", b"<![CDATA["),
]


def with_odd_bytes(data, rng):
    for _ in range(rng.randint(1, 2)):
        at, length = rng.randrange(len(data)), rng.choice([0, 0, 1, 1, 9])
        data = data[:at] + rng.choice([*ODD_BYTES, b"", data[at : at + 30]]) + data[at + length :]
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def with_odd_value(data, rng):
    holder = tree = json.loads(data)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            break
        holder = holder[key]
    holder[key] = rng.choice(ODD_VALUES)
    if rng.random() < 0.15:
        del holder[key]
    return json.dumps(tree).encode()


def collected(read, errors):
    """Returns the faults that are reported while a file is read, and any that ends the reading."""
    faults = []
    with _faults.collecting(faults.append):
        try:
            read()
        except errors as error:
            faults.append(error)
    return faults


def check(path, read, mutate, errors):
    """Reads seeded mutations of a file. Both outcomes must occur, and an error names a file."""
    clean, outcomes = path.read_bytes(), Counter()
    read()
    for seed in range(TRIALS):
        path.write_bytes(mutate(clean, random.Random(seed)))
        try:
            read()
            outcomes["read"] += 1
        except errors as error:
            assert str(path.parent) in str(error) or isinstance(error, ImageError), seed
            outcomes["refused"] += 1
            assert str(error) == str(collected(read, errors)[0]), seed
        except Exception as error:
            error.add_note(f"Seed {seed}: {path.read_bytes()!r:.3000}")
            raise
    assert min(outcomes["read"], outcomes["refused"]) > TRIALS / 50, outcomes


@pytest.fixture(params=[with_odd_bytes, with_odd_value])
def mutate(request):
    return request.param


def test_coco_files(mutate, tmp_path):
    file = small_coco()
    first, second = file["annotations"]
    file["categories"][0]["keypoints"] = ["left", "right"]
    first["keypoints"] = second["keypoints"] = [9, 9, 2] * 2
    first |= {f"dp_{key}": [1, 2] for key in "xyIUV"} | {"parsing_id": 1}
    first["dp_masks"] = [[], {"size": [256, 256], "counts": [65536]}]
    second["segmentation"] = {"size": [64, 48], "counts": "0PP3"}
    del second["bbox"]
    root, path = write_coco(tmp_path, file)

    def read():
        dataset = COCODataset(root, path, ["bbox", "mask", "keypoints"], filter_empty_ann=False)
        for _, target, idx in dataset:
            assert {len(entry) for _, entry in target.items()} == {len(target)}
            assert target["bbox"].tensor.isfinite().all()
            target["mask"].get_mask_tensor()
            if not _faults.is_collecting():  # `check` never asks for pycocotools' form
                dataset.pull_target(idx)
        COCODataset(root, path, ["parsing", "uv"])

    check(path, read, mutate, (AnnotationError, ImageError))


def test_detection_files(mutate, tmp_path):
    files, path = write_coco(tmp_path, small_coco()), tmp_path / "boxes.json"
    entry = {"category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.5}
    path.write_text(json.dumps([entry | {"image_id": key} for key in (2, 1)]))

    def read():
        assert np.isfinite(COCOInstanceDataset(*files, [], bbox_file=path)._boxes).all()

    check(path, read, mutate, AnnotationError)


def test_panoptic_files(mutate, tmp_path):
    index = COCODataset(*write_coco(tmp_path, small_coco([(64, 48)])), [])._index
    record = {"image_id": 1, "file_name": "1.png", "segments_info": [{"id": 9, "category_id": 1}]}
    path = tmp_path / "panoptic.json"
    path.write_text(json.dumps({"annotations": [record], "categories": [{"id": 1, "isthing": 1}]}))
    check(path, lambda: Panoptic(str(path), index, "stuff_thing", 255), mutate, AnnotationError)


def test_configs(mutate, tmp_path):
    path = tmp_path / "c.yaml"
    path.write_bytes((CONFIGS / "faster_rcnn.yaml").read_bytes())
    if mutate is with_odd_value:  # JSON is YAML too
        cfg = load_config(path)
        path.write_text(json.dumps({"DATA": cfg.DATA, "TEST": cfg.TEST}))
    check(path, lambda: load_config(path), mutate, ConfigError)


def test_voc_files(tmp_path):
    corners = "<xmin>1</xmin><ymin>2</ymin><xmax>30.5</xmax><ymax>40</ymax>"
    path, listing = tmp_path / "Annotations/a.xml", tmp_path / "ImageSets/Main/train.txt"
    for folder in path.parent, listing.parent:
        folder.mkdir(parents=True)
    listing.write_text("a")
    path.write_text(
        '<?xml version="1.0" encoding="utf-8"?>\n<annotation>\n  <folder>VOC2007</folder>\n'
        "  <size><width>60</width><height>40</height></size>\n  <object>\n    <name>dog</name>\n"
        f"    <difficult>0</difficult>\n    <bndbox>{corners}</bndbox>\n  </object>\n</annotation>"
    )

    def read():
        convert_voc(tmp_path, "train", tmp_path / "out.json")

    check(path, read, with_odd_bytes, AnnotationError)
