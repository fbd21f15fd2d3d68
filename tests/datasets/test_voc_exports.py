"""VOC XML as labelling tools write it, and what the converters count and refuse."""

import errno
import json
import logging
import math
import os
import random

import numpy as np
import pytest
from commands import command
from converter_inputs import (
    CLEAN,
    SIZE,
    column,
    encoded,
    painted,
    voc_object,
    voc_xml,
    write,
    write_cityscapes,
    write_voc,
)

from pet_loader import AnnotationError, DataWarning
from pet_loader.datasets import COCODataset, convert_cityscapes, convert_voc
from pet_loader.datasets._convert.voc import find_voc
from pet_loader.datasets._convert.write import write_coco
from pet_loader.pointcloud import convert_semantickitti, generate_semantickitti

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")

PICTURE = encoded(np.zeros((40, 60, 3), np.uint8))


def converted(root, split="train", **options):
    convert_voc(root, split, root / "out.json", **options)
    return json.loads((root / "out.json").read_text())


def attribute(name, value):
    fields = f"<name>{name}</name><value>{value}</value>"
    return f"<attributes><attribute>{fields}</attribute></attributes>"


def test_own_classes_have_the_same_ids_in_every_split(tmp_path):
    files = {"a": voc_xml(voc_object("vest"), voc_object("Helmet")), "b": CLEAN}
    write_voc(tmp_path, files, "a")
    write(tmp_path / "ImageSets/Main/val.txt", "b")
    train, val = converted(tmp_path), converted(tmp_path, "val")
    assert train["categories"] == val["categories"]
    assert column(train["categories"], "name") == ["dog", "Helmet", "vest"]
    assert column(train["annotations"] + val["annotations"], "category_id") == [3, 2, 1]
    assert column(converted(tmp_path, "val", classes="voc")["annotations"], "category_id") == [12]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\nvest:1,2,3::\nhat:::\n",
        ),
        ("classes.txt", "\ufeffvest\r\nhat\r\n"),
    ],
)
def test_a_tools_list_gives_the_order_of_classes(name, text, tmp_path):
    write(write_voc(tmp_path, {"a": voc_xml(voc_object("hat"))}) / name, text)
    coco = converted(tmp_path)
    assert column(coco["categories"], "name") == ["vest", "hat"]
    assert column(coco["annotations"], "category_id") == [2]


def test_a_class_that_is_not_among_those_given_is_refused(tmp_path):
    write_voc(tmp_path, {"a": voc_xml(voc_object(), voc_object("yak"))})
    with pytest.raises(AnnotationError, match=r"unknown class 'yak'.* are dog, cat") as caught:
        converted(tmp_path, classes=["dog", "cat"])
    error, path = caught.value, str(tmp_path / "Annotations/a.xml")
    assert (error.kind, error.path, error.record) == ("unknown-category", path, "object 2")


@pytest.mark.parametrize(
    ("xml", "image", "split", "directory"),
    [
        ("a.xml", "a.png", "all", "."),
        ("a.PNG.xml", "a.PNG", "all", "."),
        ("Annotations/a.xml", "images/a.webp", "all", "images"),
        ("annotations/day 1/a.xml", "JPEGImages/day 1/a.jpeg", "all", "JPEGImages"),
        ("valid/a_jpg.rf.0f.xml", "valid/a_jpg.rf.0f.jpg", "valid", "valid"),
        ("train/labels/a.xml", "train/images/a.bmp", "train", "train/images"),
        ("Annotations/7.xml", "JPEGImages/named.tif", "all", "JPEGImages"),
    ],
)
def test_layouts_without_image_sets(xml, image, split, directory, tmp_path):
    write(tmp_path / xml, voc_xml(voc_object(), head=r"<filename>C:\x\named.tif</filename>"))
    write(tmp_path / image, PICTURE)
    status, out, err = command("convert", "voc", tmp_path, split, tmp_path / "out.json")
    assert (status, err) == (0, "") and f"image_directory='{tmp_path / directory}'" in out
    picture, target, _ = COCODataset(tmp_path / directory, tmp_path / "out.json", ["bbox"])[0]
    assert picture.size == (60, 40) and target["bbox"].bbox.tolist() == [[10, 5, 30, 25]]


def test_a_split_that_selects_nothing_is_not_silent(tmp_path):
    write(tmp_path / "set/a.xml", CLEAN)
    with pytest.warns(DataWarning, match="no list or folder for the split 'val', so all 1 XML"):
        converted(tmp_path / "set", "val")
    with pytest.raises(FileNotFoundError, match=r"The splits are: set\."):
        converted(tmp_path, "val")


def test_images_and_files_that_lack_each_other_are_told(tmp_path):
    write(tmp_path / "a.xml", CLEAN)
    write(tmp_path / "b.png", PICTURE)
    with pytest.warns(DataWarning) as caught:
        converted(tmp_path, "all")
    missing, bare = (str(record.message) for record in caught)
    assert "(1: 'a.jpg')" in missing and "1 of 2 images have no annotation file" in bare


TURNED = f"<cx>20</cx><cy>15</cy><w>20</w><h>10</h><angle>{math.pi / 2}</angle>"
POINTS = "<x1>11</x1><y1>6</y1><x2>30</x2><y2>9</y2><x3>20</x3><y3>25</y3>"


@pytest.mark.parametrize(
    ("element", "box", "warning"),
    [
        (voc_object(corners=(11, 11, 30, 20), extra=attribute("rotation", 90)), [15, 5, 10, 20], 0),
        (voc_object(extra=attribute("rotation", "45.0")), [5.86, 0.86, 28.28, 28.28], 0),
        (f"<object><name>dog</name><robndbox>{TURNED}</robndbox></object>", [15, 5, 10, 20], 0),
        (f"<object><name>dog</name><polygon>{POINTS}</polygon></object>", [10, 5, 20, 20], 1),
        (voc_object(corners=(0.25, 0.25, 0.5, 0.5)), [-0.75, -0.75, 1.25, 1.25], 2),
    ],
)
def test_fields_that_change_a_box(element, box, warning, tmp_path):
    with pytest.warns(DataWarning, match=["rotated", "polygon", "from 0 to 1"][warning]):
        coco = converted(write_voc(tmp_path, {"a": voc_xml(element)}))
    assert column(coco["annotations"], "bbox") == [box]


def test_fields_that_change_no_box(tmp_path):
    extras = attribute("rotation", "0.0"), attribute("is_crowd", "True"), "<ignore>1</ignore>"
    objects = [voc_object(extra=extra) for extra in (*extras, "<deleted>1</deleted>")]
    coco = converted(write_voc(tmp_path, {"a": voc_xml(*objects, "<object/>")}))
    assert column(coco["annotations"], "iscrowd") == [0, 1, 1]
    assert column(coco["annotations"], "bbox") == [[10, 5, 20, 20]] * 3


@pytest.mark.usefixtures("recwarn")
@pytest.mark.parametrize("seed", range(10))
def test_objects_kept_and_dropped_are_all_the_objects(seed, tmp_path):
    rng = random.Random(seed)
    extras = "", "<difficult>1</difficult>", "<deleted>1</deleted>", attribute("rotation", 30)
    boxes = (1, 1, 9, 9), (9, 9, 1, 1), (0, 0, 0, 0), ()
    objects = [voc_object("yak", rng.choice(boxes), rng.choice(extras)) for _ in range(20)]
    write_voc(tmp_path, {"a": voc_xml(*objects[:7], head=SIZE), "b": voc_xml(*objects[7:])})
    source = find_voc(tmp_path, "train", keep_difficult=rng.random() < 0.5)
    dropped = write_coco(source, tmp_path / "out.json").dropped
    kept = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert len(kept) + sum(drop.count for drop in dropped if drop.unit == "objects") == 20


def test_cityscapes_counts_what_it_leaves_out(tmp_path, caplog):
    values = painted(
        (26, 0, 0, 9, 9), (29000, 10, 0, 19, 9), (26000, 20, 0, 29, 9), (7, 0, 9, 9, 19)
    )
    with caplog.at_level(logging.INFO, "pet_loader"):
        convert_cityscapes(
            write_cityscapes(tmp_path, {"c/a": values}), "train", tmp_path / "o.json"
        )
    assert "1 of 3 objects are groups" in caplog.text
    assert "1 of 3 objects are caravans or trailers" in caplog.text


@pytest.mark.parametrize("kind", ["voc", "semantickitti"])
@pytest.mark.usefixtures("recwarn")
def test_a_full_disk_names_the_file_and_keeps_the_old_one(kind, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_voc(tmp_path, {"a": CLEAN})
    generate_semantickitti(tmp_path, train=1, val=1, points=20)
    out = write(tmp_path / "out/semantickitti_infos_train.pkl", "old")
    converters = {
        "voc": lambda: convert_voc(tmp_path, "train", out),
        "semantickitti": lambda: convert_semantickitti(tmp_path, out.parent),
    }
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"train\.pkl' cannot be written.*No space") as caught:
        converters[kind]()
    assert (caught.value.errno, caught.value.path) == (errno.ENOSPC, str(out))
    assert out.read_text() == "old" and os.listdir(out.parent) == [out.name]


def test_control_characters_in_errors_are_spelled_out(tmp_path):
    for convert in convert_voc, convert_cityscapes:
        with pytest.raises(FileNotFoundError, match=r"a\\x1b\[2J") as caught:
            convert(tmp_path, "a\x1b[2J", tmp_path / "out.json")
        assert str(caught.value).isprintable()
