"""Annotation files as users have them."""

import json
import os
import re

import numpy as np
import pytest
import torch
from helpers import load_all, load_targets, plain, small_coco, write_coco
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as mask_utils

from pet_loader import AnnotationError, DataWarning
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, _index
from pet_loader.datasets._parse_masks import _runs

ALL = ["bbox", "mask", "keypoints"]
NAN = float("nan")


def dataset_of(folder, edit=None, types=ALL, **options):
    write_coco(folder, small_coco())
    file = small_coco()
    if edit:
        edit(file)
    files = write_coco(folder, file, images=False)
    return COCODataset(*files, types, **{"transforms": t.ToTensor(), "is_train": True, **options})


def setting(part, **fields):
    return lambda file: file[part][0].update(fields)


def without(part, *keys):
    return lambda file: [record.pop(key) for record in file[part] for key in keys]


def ids_as(convert):
    def edit(file):
        for record in file["images"] + file["annotations"] + file["categories"]:
            record.update({k: convert(v) for k, v in record.items() if k.endswith("id")})

    return edit


SAME = {
    "no optional keys": without("annotations", "id", "area", "iscrowd"),
    "null optional keys": setting("annotations", id=None, area=None, iscrowd=None),
    "no bbox": without("annotations", "bbox"),
    "no sizes": without("images", "width", "height"),
    "sizes spelled otherwise": setting("images", width=64.0, height="48"),
    "size 0": setting("images", width=0),
    "string ids": ids_as(lambda value: str(value * 5)),
    "named ids": ids_as(lambda value: f"id-{value}"),
    "huge ids": ids_as(lambda value: value + 2**70),
    "ids of mixed types": setting("annotations", image_id="1", category_id=1.0),
    "reversed": lambda file: [file[part].reverse() for part in file],
    "backslash": setting("images", file_name=".\\1.png"),
    "only a URL": setting("images", file_name=None, coco_url="http://example.invalid/val/1.png"),
}


@pytest.mark.filterwarnings("error::pet_loader.DataWarning")
@pytest.mark.parametrize("name", SAME)
def test_other_spellings_give_the_same_samples(name, tmp_path):
    expected = [plain(sample) for sample in dataset_of(tmp_path)]
    dataset = dataset_of(tmp_path, SAME[name])
    torch.testing.assert_close([plain(sample) for sample in dataset], expected, atol=0, rtol=0)
    assert set(dataset.ids) == set(dataset.coco.imgs)
    assert dataset.pull_target(0)[0]["bbox"] == [8, 10, 22, 24]
    assert [len(records) for records in dataset.img_to_anns] == [1, 1]


def test_a_bom_crlf_and_non_ascii_names_load(backend, tmp_path):
    file = small_coco()
    file["images"][0]["file_name"], file["categories"][0]["name"] = "照片 é.png", "人"
    root, path = write_coco(tmp_path, file)
    path.write_text(json.dumps(file, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    dataset = COCODataset(root, path, ["bbox"], {}, t.ToTensor())
    assert dataset.classes == ["人", "cat"] and len(dataset.coco.anns) == 2
    assert load_all(dataset, backend)[0][0].image_sizes == [(48, 64), (64, 48)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (json.dumps(small_coco()).encode()[:-30], "cut off"),
        (json.dumps(small_coco()).encode("utf-16"), "not UTF-8"),
        (b"<html>", "not valid JSON.*<html>"),
        (b'[{"image_id": 1}]', "results file"),
        (b'{"shapes": []}', "no 'images' list.*shapes"),
        (b'{"images": [], "annotations": [{"caption": "a"}]}', "captions file"),
        (b'{"images": 3}', "'images' should be a list"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_named_with_the_cause(content, cause, tmp_path):
    (tmp_path / "ann.json").write_bytes(content)
    with pytest.raises(AnnotationError, match=re.escape(str(tmp_path / "ann.json")) + f".*{cause}"):
        COCODataset(tmp_path, tmp_path / "ann.json", ["bbox"])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (setting("images", id=2), "id 2 is repeated in 'images'"),
        (setting("images", width="wide"), "width of image 1"),
        (without("images", "file_name"), "image 1 has no usable file_name"),
        (setting("categories", id=5), "id 5 is repeated in 'categories'"),
        (setting("annotations", category_id=9), "annotation 11 has category_id 9"),
        (setting("annotations", bbox=[1, 2, 3]), "bbox of annotation 11 should hold 4"),
        (setting("annotations", bbox=None), "bbox of annotation 11"),
        (setting("annotations", bbox=[1, 2, NAN, 4]), "bbox of annotation 11.*finite"),
        (setting("annotations", bbox=[1, 2, None, 4]), "bbox of annotation 11.*finite"),
        (without("annotations", "bbox", "segmentation"), "annotation 11 has no bbox"),
        (setting("annotations", segmentation=[[1] * 7]), "annotation 11 has an odd count"),
        (setting("annotations", segmentation=[1] * 6), "polygon of annotation 11"),
        (setting("annotations", segmentation={"size": [9, 9], "counts": [81]}), r"11.*\[48, 64\]"),
        (setting("annotations", segmentation={"size": [48, 64], "counts": "52"}), "do not cover"),
        (without("annotations", "segmentation"), "no annotation has a segmentation"),
        (without("annotations", "keypoints"), "no annotation has any"),
        (setting("categories", keypoints=["a", "b"]), "keypoints of annotation 11 should hold 6"),
        (lambda file: file.pop("annotations"), "no 'annotations'"),
    ],
)
def test_a_broken_record_is_named_with_the_cause(edit, cause, tmp_path):
    for _ in "built", "cached":
        with pytest.raises(AnnotationError, match=rf"ann\.json.*{cause}"):
            dataset_of(tmp_path, edit)


def test_faults_in_unwanted_types_do_not_matter(tmp_path):
    edit = setting("annotations", segmentation=[[1] * 7], keypoints=[1])
    assert len(dataset_of(tmp_path, edit, ["bbox"])[0][1]) == 1


@pytest.mark.parametrize(
    ("edit", "warning", "objects"),
    [
        (setting("annotations", image_id=99), "unknown images.*annotation 11", [1]),
        (setting("annotations", id=12), "repeated or 0.*12", [1, 1]),
        (setting("annotations", bbox=[70, 0, 9, 9]), "empty inside the image.*11", [0, 1]),
        (setting("annotations", segmentation=[[]]), "empty masks.*annotation 11", [1, 1]),
        (setting("annotations", segmentation=[[1] * 4, [1] * 6]), "under three points", [1, 1]),
    ],
)
def test_doubtful_records_warn_once_and_fields_stay_aligned(
    edit, warning, objects, executor, tmp_path
):
    with pytest.warns(DataWarning, match=warning) as caught:
        dataset = dataset_of(tmp_path, edit)
    assert len(caught) == 1
    dataset.transforms = t.Compose([t.Resize(30, 50), t.RandomHorizontalFlip(1), t.ToTensor()])
    for targets in load_targets(dataset, executor), [target for _, target, _ in dataset]:
        assert [{len(entry) for _, entry in target.items()} for target in targets] == [
            {n} for n in objects
        ]
        assert targets[0]["bbox"].tensor.shape == (objects[0], 4)
        assert targets[0]["keypoints"].keypoints.shape == (objects[0], 17, 3)


def test_a_file_without_annotations_can_be_evaluated(backend, tmp_path):
    dataset = dataset_of(tmp_path, lambda file: file.pop("annotations"), is_train=False)
    assert [len(target) for target in load_all(dataset, backend)[0][1]] == [0, 0]


@pytest.mark.parametrize("compressed", [True, False])
def test_an_rle_makes_its_image_masks_pixels(compressed, backend, tmp_path):
    mask = np.zeros((48, 64), np.uint8, order="F")
    mask[:, 2:5] = 1
    counts = mask_utils.encode(mask)["counts"].decode() if compressed else [96, 144, 59 * 48]
    extra = {"image_id": 1, "category_id": 5, "segmentation": {"size": [48, 64], "counts": counts}}
    steps = t.Compose([t.RandomHorizontalFlip(1), t.ToTensor()])
    dataset = dataset_of(tmp_path, lambda f: f["annotations"].append(extra), transforms=steps)
    first, second = load_all(dataset, backend)[0][1]
    assert (first["mask"].mode, second["mask"].mode) == ("mask", "poly")
    square, stripe = first["mask"].get_mask_tensor()
    assert square[10:34, 34:56].all() and square.sum() == 22 * 24
    np.testing.assert_array_equal(stripe, mask[:, ::-1])
    assert first["bbox"].tensor[1].tolist() == [59, 0, 62, 48]


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=12))
def test_compressed_runs_are_read_as_pycocotools_writes_them(runs):
    rle = mask_utils.frPyObjects({"size": [1, sum(runs)], "counts": runs}, 1, sum(runs))
    assert _runs(rle["counts"].decode()).tolist() == runs


@pytest.mark.parametrize(
    ("names", "flip_map", "order"),
    [
        (["L_Paw", "tail", "R_Paw"], None, [2, 1, 0]),
        (["earLeft", "earRight", "leg"], None, [1, 0, 2]),
        (["a", "b", "c"], [[1, 2]], [0, 2, 1]),
        (["a", "b", "c"], [], [0, 1, 2]),
        (["a", "b", "c"], None, None),
        (["left_a", "right_a", "left_b"], None, None),
    ],
)
def test_other_skeletons_flip_by_their_pairs(names, flip_map, order, executor, tmp_path):
    def edit(file):
        file["categories"][0]["keypoints"] = names
        for record in file["annotations"]:
            record["keypoints"] = [10, 0, 2, 11, 1, 2, 12, 2, 2]

    steps = t.Compose([t.RandomHorizontalFlip(1), t.ToTensor()])
    fields = {"keypoints": {"flip_map": flip_map}}
    dataset = dataset_of(
        tmp_path, edit, transforms=steps, filter_empty_ann=False, ann_fields=fields
    )
    for load in lambda: load_targets(dataset, executor)[0], lambda: dataset[0][1]:
        if order is None:
            with pytest.raises(ValueError, match="left/right pairs are unknown"):
                load()
        else:
            assert load()["keypoints"].keypoints[0].tolist() == [[54 - k, k, 2] for k in order]


def test_the_cache_is_used_until_it_is_stale_or_damaged(tmp_path, monkeypatch):
    cache, data, builds, parse = tmp_path / "cache", tmp_path / "data", [], _index.parse_coco
    data.mkdir()
    monkeypatch.setenv("PET_LOADER_CACHE", str(cache))
    monkeypatch.setattr(_index, "parse_coco", lambda *a, **k: builds.append(1) or parse(*a, **k))

    def left_edge():
        return COCODataset(data, data / "ann.json", ALL)[0][1]["bbox"].tensor[0, 0]

    dataset_of(data)
    assert (left_edge(), len(builds)) == (8, 1)
    dataset_of(data, setting("annotations", bbox=[9, 10, 22, 24]))
    assert (left_edge(), len(builds)) == (9, 2)
    (entry,) = cache.iterdir()
    for size in entry.stat().st_size - 1, 20, 0:
        os.truncate(entry, size)
        assert left_edge() == 9
    assert len(builds) == 5 and sorted(os.listdir(data)) == ["1.png", "2.png", "ann.json"]
    monkeypatch.setenv("PET_LOADER_CACHE", str(data / "ann.json" / "not a folder"))
    assert left_edge() == 9
