"""Each limit on input, from both sides."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from small_data import small_coco, write_coco

from pet_loader import AnnotationError, ConfigError, ImageError, load_config
from pet_loader._base import limits
from pet_loader._io import json_outline
from pet_loader.datasets import (
    COCODataset,
    COCOInstanceDataset,
    ImageFolderDataset,
    convert_cityscapes,
    convert_voc,
)
from pet_loader.datasets._panoptic import Panoptic

BOX = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
OBJECT = f"<object><name>dog</name>{BOX}</object>"
VOC = f"<annotation><size><width>60</width><height>40</height></size>{OBJECT * 3}</annotation>"


@pytest.fixture
def boundary(monkeypatch):
    """Checks that input of some amount loads at that limit, and not below, even once cached."""

    def check(limit, amount, load, names, error=AnnotationError):
        monkeypatch.setenv(limit.variable, str(amount))
        load()
        monkeypatch.setenv(limit.variable, str(amount - 1))
        with pytest.raises(error, match=f"{names}.*limit is {amount - 1:,}.*{limit.variable}"):
            load()
        monkeypatch.delenv(limit.variable)

    return check


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def peak_bytes_of_refusal(load, error, limit):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=limit.variable):
            load()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("extra", [0, float("nan")], ids=["standard", "with NaN"])
def test_a_coco_file(extra, boundary, tmp_path):
    file = small_coco([(64, 48), (70, 64)])
    first, second = file["annotations"]
    file["annotations"] += [second | {"id": 13, "score": extra}, second | {"id": 14}]
    first["segmentation"] = [[1] * 6, [2] * 400, [3] * 398]
    second["segmentation"] = {"size": [64, 70], "counts": [8] * 560}  # these are no vertices
    root, path = write_coco(tmp_path, file)
    for limit, amount, names in [
        (limits.ANNOTATION_BYTES, path.stat().st_size, "it has"),
        (limits.NESTING, 5, "it has"),
        (limits.IMAGE_PIXELS, 70 * 64, "image 2 has 4,480 pixels"),
        (limits.OBJECTS_PER_IMAGE, 3, "image 2 has 3 objects"),
        (limits.POLYGON_VERTICES, 200, r"\(id 11\) has 200 vertices"),
    ]:
        boundary(limit, amount, lambda: COCODataset(root, path, ["mask"]), rf"ann\.json.*{names}")


def test_the_length_of_a_polygon(boundary, tmp_path):
    file = small_coco([(64, 48)])
    files = write_coco(tmp_path, file)
    names = "polygon of annotation 11 has 92 pixels"
    boundary(limits.POLYGON_LENGTH, 92, lambda: COCODataset(*files, ["mask"]), names)
    file["annotations"][0]["segmentation"] = [[-5e5, 0, 5e5, 9] * 100]
    files = write_coco(tmp_path, file)
    with pytest.raises(AnnotationError, match="200,000,000 pixels of outline"):
        COCODataset(*files, ["mask"])
    assert len(COCODataset(*files, ["bbox"])) == 1


def test_sizes_that_come_from_headers(boundary, tmp_path):
    write_coco(tmp_path, file := small_coco([(64, 48)]))
    del file["images"][0]["width"]
    files = write_coco(tmp_path, file, images=False)
    boundary(limits.IMAGE_PIXELS, 3072, lambda: COCODataset(*files, []), r"1\.png", ImageError)
    (tmp_path / "set/a").mkdir(parents=True)
    (tmp_path / "1.png").rename(tmp_path / "set/a/1.png")

    def planned():
        return ImageFolderDataset(tmp_path / "set")._samples(np.array([0]))

    boundary(limits.IMAGE_PIXELS, 3072, planned, r"1\.png", ImageError)


def test_an_rle_cannot_be_larger_than_the_limit(tmp_path):
    side, file = 10**5, small_coco([(64, 48)])
    file["annotations"][0]["segmentation"] = {"size": [side, side], "counts": [side * side]}
    with pytest.raises(AnnotationError, match="RLE of annotation 11 has size"):
        COCODataset(*write_coco(tmp_path, file, images=False), ["mask"])
    file["images"][0].update(width=side, height=side)
    with pytest.raises(AnnotationError, match="image 1 has 10,000,000,000 pixels"):
        COCODataset(*write_coco(tmp_path, file, images=False), ["mask"])


def test_detections_and_panoptic_files(boundary, tmp_path):
    files = write_coco(tmp_path, small_coco([(64, 48)]))
    index, deep = COCODataset(*files, [])._index, json.loads("[" * 6 + "]" * 6)
    entry = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1, "x": deep}
    boxes = written(tmp_path / "boxes.json", json.dumps([entry] * 9))
    segments = [{"id": i + 1, "category_id": 1, "note": "x" * 99} for i in range(9)]
    record = {"image_id": 1, "file_name": "1.png", "segments_info": segments}
    content = {"annotations": [record], "categories": [{"id": 1}], "x": [deep]}
    panoptic = written(tmp_path / "panoptic.json", json.dumps(content))
    for path, load in [
        (boxes, lambda: COCOInstanceDataset(*files, [], bbox_file=boxes)),
        (panoptic, lambda: Panoptic(str(panoptic), index, "stuff_only", 255)),
    ]:
        boundary(limits.ANNOTATION_BYTES, path.stat().st_size, load, path.name)
        boundary(limits.NESTING, 8, load, path.name)
        boundary(limits.OBJECTS_PER_IMAGE, 9, load, f"{path.name}.*image 1")


def test_the_converters(boundary, tmp_path):
    written(tmp_path / "Annotations/a.xml", VOC)
    written(tmp_path / "ImageSets/Main/train.txt", "a")
    out = tmp_path / "out.json"
    for limit, amount in [
        (limits.ANNOTATION_BYTES, len(VOC)),
        (limits.NESTING, 4),
        (limits.IMAGE_PIXELS, 2400),
        (limits.OBJECTS_PER_IMAGE, 3),
    ]:
        boundary(limit, amount, lambda: convert_voc(tmp_path, "train", out), r"a\.xml")
    ids = written(tmp_path / "gtFine/val/ulm/a_gtFine_instanceIds.png", "")
    Image.fromarray(np.zeros((4, 5), np.uint16)).save(ids)
    boundary(limits.IMAGE_PIXELS, 20, lambda: convert_cityscapes(tmp_path, "val", out), ids.name)


def test_text_lists(boundary, tmp_path):
    path = written(tmp_path / "list.txt", "0000010 900\n")
    boundary(limits.ANNOTATION_BYTES, 12, lambda: ImageFolderDataset(tmp_path, path), path.name)


@pytest.mark.parametrize(
    ("limit", "amount", "text"),
    [
        (limits.NESTING, 4, "A: [[{B: 1}], []]"),
        (limits.NESTING, 5, "A: &a [[1], 2]\nB: &b [*a]\nC: [*b]"),
        (limits.YAML_NODES, 6, "A: [1, 2, 3]"),
        (limits.YAML_NODES, 13, "A: &a [1, 2]\nB: [*a, *a]"),
        (limits.YAML_NODES, 11, "A: &a {X: 1}\nB: {<<: *a}"),
    ],
)
def test_yaml(limit, amount, text, boundary, tmp_path):
    path = written(tmp_path / "c.yaml", text)
    boundary(limit, amount, lambda: load_config(path), r"c\.yaml', line", ConfigError)


def test_a_refusal_comes_before_the_memory_is_spent(tmp_path):
    path = tmp_path / "ann.json"

    def peak(limit):
        return peak_bytes_of_refusal(
            lambda: COCODataset(tmp_path, path, []), AnnotationError, limit
        )

    with path.open("wb") as file:
        file.truncate(limits.ANNOTATION_BYTES.default + 1)  # a hole, which takes no space
    assert peak(limits.ANNOTATION_BYTES) < 10**7
    path.write_text("[" * 10**7)
    assert peak(limits.NESTING) < 3 * 10**7
    ring = "1.5," * (2 * limits.POLYGON_VERTICES.default + 1) + "1"
    path.write_text(f'{{"images": [], "annotations": [{{"segmentation": [[{ring}]]}}]}}')
    assert peak(limits.POLYGON_VERTICES) < 6 * len(ring)  # as floats, it would be 8 times that

    lines = [f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]" for i in range(30)]
    swelling = "\n".join(["a0: &a0 1", *lines])
    config = written(tmp_path / "c.yaml", swelling)
    for load in lambda: load_config(config), lambda: load_config(None, ["DATA.CATALOG", swelling]):
        assert peak_bytes_of_refusal(load, ConfigError, limits.YAML_NODES) < 10**6


TEXTS = st.text('[]{}"\\\na', max_size=5)
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3)
)


@given(VALUES, st.integers(1, 9))
def test_brackets_in_strings_are_no_nesting(boundary, monkeypatch, value, block_bytes):
    def depth(part):
        if isinstance(part, str):
            return 0
        return 1 + max(map(depth, part.values() if isinstance(part, dict) else part), default=0)

    monkeypatch.setattr(json_outline, "_BLOCK_BYTES", block_bytes)
    text = json.dumps([value]).encode()
    boundary(limits.NESTING, depth([value]), lambda: json_outline.outline_of(text), "it")


def test_a_limit_must_be_a_number(monkeypatch, tmp_path):
    monkeypatch.setenv("PET_MAX_NESTING", "lots")
    with pytest.raises(ConfigError, match=r"^PET_MAX_NESTING must be a whole number, got 'lots'"):
        load_config(written(tmp_path / "c.yaml", "A: 1"))
