"""Datasets from records in memory, and from YOLO's layout."""

import csv

import pytest
import torch
import yaml
from converter_inputs import write
from PIL import Image
from small_data import pattern
from torch_data import assert_like_torchs, both_loaders
from torchvision.transforms import v2

from pet_loader import AnnotationError, ConfigError, DataWarning, ImageError
from pet_loader.datasets import RecordDataset, YOLODataset

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")

BOX, TRIANGLE = "1 0.5 0.25 0.5 0.25", "0 0.1 0.1 0.6 0.1 0.6 0.9"
POSE = {"kpt_shape": [2, 3], "flip_idx": [1, 0]}


@pytest.fixture
def root(tmp_path):
    for name in "train/a", "train/b c", "val/d":
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pattern(40, 20)).save(tmp_path / f"images/{name}.png")
    return tmp_path


def from_records(root, listed, **options):
    return RecordDataset(listed, root / "images/train", **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_csv_file_of_classes_is_three_lines(root, encoding):
    (root / "list.csv").write_text("path,label\r\na.png,n10\r\nb c.png,n2\r\n", encoding)
    with open(root / "list.csv", encoding="utf-8") as file:
        dataset = from_records(root, csv.DictReader(file))
    assert (dataset.classes, [label for _, label in dataset]) == (["n2", "n10"], [1, 0])
    assert dataset[0][0].size == (40, 20)


@pytest.mark.parametrize(
    ("columns", "cells", "blank"),
    [
        ("xmin,ymin,xmax,ymax", "1,2,30,14", ",,,"),
        ("box", '"1, 2, 30, 14"', ""),
        ("box", "1 2 30 14", ""),
        ("box", "[ 1.  2. 30. 14.]", ""),
    ],
)
def test_a_csv_file_of_boxes_is_read_as_tools_write_it(root, columns, cells, blank):
    lines = [f"path,label,{columns}", f"a.png,cat,{cells}", f"b c.png,,{blank}"]
    dataset = from_records(root, csv.DictReader(lines))
    assert [target["boxes"].tolist() for _, target in dataset] == [[[1, 2, 30, 14]], []]


def test_a_spreadsheets_habits_change_nothing(root):
    lines = [
        '\ufeff"path","label","box","image_id"',
        "a.png,cat,1 2 9 9,7.0",
        "./a.png,dog,1 2 9 9,7",
    ]
    ((_, target),) = from_records(root, csv.DictReader([*lines, ",,,"]))
    assert (target["labels"].tolist(), target["image_id"]) == ([0, 1], 7)
    ((_, named),) = from_records(root, csv.DictReader([lines[0], "a.png,cat,1 2 9 9,007"]))
    assert named["image_id"] == "007"


def test_boxes_that_would_be_misread_are_pointed_out(root):
    record = {"path": "a.png", "label": "cat"}
    with pytest.raises(AnnotationError, match="box_format is xywh"):
        edges = {"xmin": 1, "ymin": 2, "xmax": 9, "ymax": 9}
        from_records(root, [record | edges], box_format="xywh")
    with pytest.raises(AnnotationError, match="none has a box"):
        from_records(root, [record | {"label": "", "bbox": ""}])
    with pytest.warns(DataWarning, match="none has a box.*bbox"):
        from_records(root, [record | {"bbox": [1, 2, 9, 9]}])
    with pytest.warns(DataWarning, match=r"such as \[0.1, 0.2, 0.5, 0.6\]"):
        from_records(root, [record | {"box": [0.1, 0.2, 0.5, 0.6]}])


def test_numbers_stay_the_labels_unless_classes_are_given(root):
    pairs = [("a.png", "3"), ("b c.png", 1.0)]
    assert [label for _, label in from_records(root, pairs)] == [3, 1]
    assert [label for _, label in from_records(root, pairs, classes=[3, 1])] == [0, 1]


@pytest.mark.parametrize(
    ("box_format", "box"),
    [("xyxy", "[4, 2, 50, 12]"), ("xywh", (4, 2, 46, 10)), ("cxcywh", [27, 7, 46, 10])],
)
def test_rows_of_objects_are_grouped_by_image_and_clipped(root, box_format, box):
    rows = [
        {"path": "a.png", "label": "cat", "box": box},
        {"path": "b c.png", "label": "", "box": float("nan")},
        {"path": "a.png", "label": "ant", "box": box},
    ]
    (_, first), (_, second) = from_records(root, rows, box_format=box_format)
    assert (first["boxes"].tolist(), first["labels"].tolist()) == ([[4, 2, 40, 12]] * 2, [1, 0])
    assert (second["boxes"].shape, second["image_id"]) == ((0, 4), 1)


def test_polygons_give_boxes_and_masks(root):
    record = {"path": "a.png", "labels": [0], "polygons": [[[2, 3, 12, 3, 12, 9, 2, 9]]]}
    ((_, target),) = from_records(root, [record | {"image_id": "first"}])
    assert (target["boxes"].tolist(), target["image_id"]) == ([[2, 3, 12, 9]], "first")
    assert target["masks"].sum() == target["masks"][0, 3:9, 2:12].sum() == 60


ONE = {"path": "a.png", "labels": [0], "boxes": [[1, 1, 9, 9]]}


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("list.csv", "csv.DictReader"),
        ([], "no records"),
        ([{"file": "a.png", "label": 0}], "Record 0 should have the key 'path'"),
        ([("a.png", 0), ONE], "Record 1 describes an image's objects"),
        ([("a.png", 0.5)], "a name or a whole number"),
        ([ONE, ONE | {"labels": [0, 1]}], "Record 1 .* 2 in labels, 1 in boxes"),
        ([ONE | {"boxes": [[1, 2, 3]]}], "4 finite numbers"),
        ([ONE | {"polygons": [[[1, 2, 3, 4, 5]]]}], "pairs of finite x and y"),
        ([ONE | {"keypoints": [[[1, 2]]]}, ONE | {"keypoints": [[[1, 2]] * 2]}], "2 keypoints"),
    ],
)
def test_a_faulty_record_is_named(root, listed, message):
    with pytest.raises(AnnotationError, match=message):
        from_records(root, listed)


def test_what_is_left_out_of_records_is_a_warning(root):
    with pytest.warns(DataWarning, match="bbox"):
        from_records(root, [{"path": "a.png", "label": 0, "bbox": [1, 1, 2, 2]}])
    with pytest.warns(DataWarning, match="empty inside the image.*record 1"):
        dataset = from_records(root, [ONE, ONE | {"boxes": [[50, 1, 60, 9]]}])
    assert [len(target["labels"]) for _, target in dataset] == [1, 0]


def test_a_wrong_root_is_an_error_at_once(root):
    with pytest.raises(ImageError, match=r"a\.png"):
        RecordDataset([("a.png", 0)], root)


def yolo(root, text, keys=None, **options):
    write(root / "labels/train/a.txt", text)
    write(root / "labels/train/b c.txt", "")
    file = {"train": "images/train", "val": "images/val", "names": ["cat", "dog"]} | (keys or {})
    write(root / "data.yaml", yaml.safe_dump(file))
    return YOLODataset(root / "data.yaml", **options)


@pytest.mark.parametrize(
    "text", [BOX, f"\ufeff{BOX} \r\n\r\n", BOX.replace(" ", "\t").replace("1", "1.0", 1)]
)
def test_yolos_boxes_become_pixels(root, text):
    dataset = yolo(root, text)
    (_, first), (_, second) = dataset
    assert (first["boxes"].tolist(), first["labels"].tolist()) == ([[10, 2.5, 30, 7.5]], [1])
    assert (dataset.task, dataset.classes, len(second["boxes"])) == ("detect", ["cat", "dog"], 0)


@pytest.mark.parametrize(
    ("text", "keys", "task"),
    [(BOX, {}, "detect"), (TRIANGLE, {}, "segment"), (f"{BOX} 0.3 0.2 2 0.7 0.3 1", POSE, "pose")],
)
def test_each_of_yolos_tasks_is_planned(root, backend, text, keys, task):
    steps = v2.Compose([v2.RandomHorizontalFlip(1), v2.ToImage(), v2.SanitizeBoundingBoxes()])
    dataset = yolo(root, text, keys, transforms=steps)
    ours, theirs = both_loaders(dataset, backend)
    assert_like_torchs(ours, theirs)
    target = ours[0][0][1]
    assert dataset.task == task
    if task == "segment":
        assert target["masks"].sum().item() == pytest.approx(160, abs=10)
    if task == "pose":
        assert torch.allclose(target["keypoints"].cpu(), torch.tensor([[[11.0, 6], [27, 4]]]))
        assert target["visibility"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "keys",
    [
        {"train": "../images/train"},  # as Roboflow writes it
        {"path": "images", "train": "train"},
        {"train": ["images\\train\\a.png", "images/train/b c.png"]},
        {"train": "list.txt", "names": {1: "dog", 0: "cat"}},
    ],
)
def test_each_way_to_name_yolos_images_gives_the_same(root, keys):
    write(root / "list.txt", "./images/train/b c.png\r\nimages/train/a.png\r\n")
    dataset = yolo(root, BOX, keys)
    assert [len(target["boxes"]) for _, target in dataset] == [1, 0]
    assert dataset.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "its class is 2"),
        ("0 10 10 20 20", "shares of the image"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        (f"{BOX} 0.9", "Predictions with a score"),
        (f"{BOX} 0.3 0.2 2 0.7 0.3 2", "add kpt_shape"),
    ],
)
def test_a_faulty_line_is_named(root, line, message):
    with pytest.raises(AnnotationError, match=rf"a\.txt', line 2: .*{message}"):
        yolo(root, f"{BOX}\n{line}")


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"nc": 3}, {}, "nc is 3"),
        ({}, {"split": "test"}, "no split 'test'"),
        (POSE | {"flip_idx": [0, 0]}, {}, "flip_idx"),
    ],
)
def test_a_faulty_data_file_is_named(root, keys, options, message):
    with pytest.raises(ConfigError, match=message):
        yolo(root, BOX, keys, **options)


def test_doubtful_labels_are_warnings_and_an_edit_is_seen(root):
    with pytest.warns(DataWarning, match="repeat an earlier"):
        assert len(yolo(root, f"{BOX}\n{BOX}")[0][1]["boxes"]) == 1
    with pytest.warns(DataWarning, match="only boxes are read"):
        assert len(yolo(root, f"{BOX}\n{TRIANGLE}")[0][1]["boxes"]) == 2
    with pytest.warns(DataWarning, match="no val image has a label file"):
        yolo(root, BOX, split="val")
