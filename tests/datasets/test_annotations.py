"""Annotation files as users have them."""

import json
import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from comparing import plain
from hypothesis import given
from hypothesis import strategies as st
from loading import load_all, load_targets
from paths import ROOT
from pycocotools import mask as mask_utils
from small_data import pattern, small_coco, write_coco

from pet_loader import AnnotationError, DataWarning, ImageError
from pet_loader import transforms as t
from pet_loader._io import json_list, json_outline
from pet_loader.datasets import COCODataset
from pet_loader.datasets._index import Index
from pet_loader.datasets._parse_rle import compressed, pixel_counts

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
    "null metadata": lambda file: file.update(info=None, licenses=None, more={"a": [1]}),
    "extra keys": setting("annotations", score=NAN, note="\udc80 ]}", attributes={"bbox": 1}),
    "numbers in quotes": setting(
        "annotations", area="528", iscrowd="0", segmentation=[["8", 10, 30, 10, 30, 34, 8, "34"]]
    ),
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
        (b'{"shapes": []}', "no 'images' list.*shapes.*LabelMe"),
        (b'{"images": [], "annotations": [{"caption": "a"}]}', "captions file"),
        (b'{"images": 3}', "'images' should be a list"),
        (b'{"images": [], "annotations": [3]}', "'annotations' should be a list of objects"),
        (b'{"images": [], "annotations": {"a": {}}}', "'annotations' should be a list"),
        (b'{"images": [], "annotations": [{"id": 1}, {"id"', "cut off"),
        ('{"images": [], "annotations": [{"a": "é"}]}'.encode("latin-1"), "not UTF-8"),
    ],
    ids=range(12),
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
        (setting("annotations", bbox=None, segmentation=[]), "annotation 11 has no bbox"),
        (setting("annotations", bbox=[1, 2, 3, 4, 30]), r"\[1, 2, 3, 4, 30\]; boxes with an angle"),
        (setting("annotations", bbox={"x": 1}), r"bbox of annotation 11.*\{'x': 1\}"),
        (setting("annotations", keypoints=[1, 1, 2] * 16 + [1, None, 2]), "None at index 49"),
        (setting("annotations", bbox=[1, 2, NAN, 4]), "bbox of annotation 11.*finite"),
        (setting("annotations", bbox=[1, 2, None, 4]), "bbox of annotation 11.*finite"),
        (without("annotations", "bbox", "segmentation"), "annotation 11 has no bbox"),
        (setting("annotations", segmentation=[[1] * 7]), "annotation 11 has an odd count"),
        (setting("annotations", segmentation=[1, [2]]), "polygon of annotation 11"),
        (setting("annotations", segmentation={"size": [9, 9], "counts": [81]}), r"11.*\[48, 64\]"),
        (setting("annotations", segmentation={"size": [48, 64], "counts": "52"}), "do not cover"),
        (setting("annotations", segmentation=[[[1]] * 6]), "polygon of annotation 11"),
        (setting("annotations", segmentation=["abcdef"]), "polygon of annotation 11"),
        (setting("annotations", segmentation=[[1e300] * 6]), "polygon of annotation 11.*finite"),
        (setting("annotations", segmentation=[[1] * 5 + [-3e9]]), "11 has the coordinate -3e"),
        (
            setting("annotations", segmentation={"size": [48, 64], "counts": [2**62] * 4 + [3072]}),
            "do not cover",
        ),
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
        (setting("annotations", id=0), r"repeated or 0.*\(1: 0", [1, 1]),
        (setting("annotations", bbox=[70, 0, 9, 9]), "empty inside the image.*11", [0, 1]),
        (setting("annotations", segmentation=[[]]), "empty masks.*annotation 11", [1, 1]),
        (setting("annotations", segmentation=[[1] * 4, [1] * 6]), "under three points", [1, 1]),
    ],
)
def test_odd_records_warn_once_and_fields_stay_aligned(edit, warning, objects, executor, tmp_path):
    with pytest.warns(DataWarning, match=warning) as caught:
        dataset = dataset_of(tmp_path, edit)
    assert sum(record.message.kind != "dropped" for record in caught) == 1
    dataset.transforms = t.Compose([t.Resize(30, 50), t.RandomHorizontalFlip(1), t.ToTensor()])
    for targets in load_targets(dataset, executor), [target for _, target, _ in dataset]:
        assert [{len(entry) for _, entry in target.items()} for target in targets] == [
            {n} for n in objects
        ]
        assert targets[0]["bbox"].tensor.shape == (objects[0], 4)
        assert targets[0]["keypoints"].keypoints.shape == (objects[0], 17, 3)


def test_a_box_of_negative_size_is_dropped_with_its_other_fields(tmp_path):
    def edit(file):
        file["annotations"].insert(0, file["annotations"][0] | {"id": 9, "bbox": [20, 20, -5, 5]})

    expected = plain(dataset_of(tmp_path)[0])
    with pytest.warns(DataWarning, match=r"empty inside the image.*\(1: 9\)"):
        torch.testing.assert_close(plain(dataset_of(tmp_path, edit)[0]), expected)


def test_a_file_without_annotations_can_be_evaluated(backend, tmp_path):
    dataset = dataset_of(tmp_path, lambda file: file.pop("annotations"), is_train=False)
    assert [len(target) for target in load_all(dataset, backend)[0][1]] == [0, 0]


@pytest.mark.parametrize("as_text", [True, False])
def test_an_rle_makes_its_image_masks_pixels(as_text, backend, tmp_path):
    mask = np.zeros((48, 64), np.uint8, order="F")
    mask[:, 2:5] = 1
    counts = mask_utils.encode(mask)["counts"].decode() if as_text else [96, 144, 59 * 48]
    extra = {"image_id": 1, "category_id": 5, "segmentation": {"size": [48, 64], "counts": counts}}
    steps = t.Compose([t.RandomHorizontalFlip(1), t.ToTensor()])
    dataset = dataset_of(tmp_path, lambda f: f["annotations"].append(extra), transforms=steps)
    first, second = load_all(dataset, backend)[0][1]
    assert (first["mask"].mode, second["mask"].mode) == ("mask", "poly")
    square, stripe = first["mask"].get_mask_tensor()
    assert square[10:34, 34:56].all() and square.sum() == 22 * 24
    np.testing.assert_array_equal(stripe, mask[:, ::-1])
    assert first["bbox"].tensor[1].tolist() == [59, 0, 62, 48]


RUNS = st.lists(st.integers(0, 40) | st.integers(0, 10**7), min_size=1, max_size=12)


@given(st.lists(RUNS, max_size=6))
def test_runs_are_written_and_read_as_pycocotools_does(masks):
    texts = [mask_utils.frPyObjects({"size": [1, 1], "counts": r}, 1, 1)["counts"] for r in masks]
    assert compressed([np.array(runs) for runs in masks]) == texts
    assert pixel_counts(texts).tolist() == [sum(runs) for runs in masks]


@given(st.lists(RUNS, min_size=1, max_size=6), st.data())
def test_a_malformed_rle_spoils_only_itself(masks, data):
    bad = data.draw(st.integers(0, len(masks) - 1))
    texts, position = compressed([np.array(runs) for runs in masks]), len(masks[bad]) // 2
    negative = compressed([np.insert(masks[bad], position, -1)])[0]
    spoilt = negative, texts[bad] + b"P", b" " + texts[bad], b"PPPPPPP1" + texts[bad]
    texts[bad] = data.draw(st.sampled_from(spoilt))
    expected = [-1 if i == bad else sum(runs) for i, runs in enumerate(masks)]
    assert pixel_counts(texts).tolist() == expected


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


def test_category_ids_may_be_zero_sparse_unused_or_share_a_name(tmp_path):
    def edit(file):
        file["categories"] = [{"id": key, "name": "same"} for key in (90, 0, 7)]
        file["annotations"][0]["category_id"], file["annotations"][1]["category_id"] = 90, 0

    dataset = dataset_of(tmp_path, edit)
    assert [target["label"].tensor.tolist() for _, target, _ in dataset] == [[2], [0]]
    assert dataset.category_id_to_contiguous_id == {0: 0, 7: 1, 90: 2}
    assert dataset.contiguous_id_to_category_id == {0: 0, 1: 7, 2: 90}


@pytest.mark.parametrize("ids", [[0, 2**40], ["007", "b"], [-3, 2**70]])
def test_image_ids_are_handed_back_unchanged(ids, tmp_path):
    def edit(file):
        for image, record, key in zip(file["images"], file["annotations"], ids, strict=True):
            image["id"] = record["image_id"] = key

    assert dataset_of(tmp_path, edit).ids == ids


@pytest.mark.parametrize("name", ["sub dir/a b.png", "sub dir\\a b.png", "{}/sub dir/a b.png"])
def test_a_file_name_is_found_or_its_path_is_shown(name, tmp_path):
    dataset = dataset_of(tmp_path, setting("images", file_name=name.format(tmp_path)))
    with pytest.raises(ImageError, match=re.escape(f"{tmp_path}/sub dir/a b.png") + ".*missing"):
        dataset[0]
    (tmp_path / "sub dir").mkdir()
    (tmp_path / "1.png").rename(tmp_path / "sub dir/a b.png")
    np.testing.assert_array_equal(dataset.pull_image(0), pattern(64, 48))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.json' not found"):
        COCODataset(tmp_path, tmp_path / "gone.json", ["bbox"])


def test_names_do_not_depend_on_the_locale(tmp_path):
    file = small_coco()
    file["images"][0]["file_name"] = "é 人/é.png"
    (tmp_path / "é 人").mkdir()
    write_coco(tmp_path, file)[1].write_text(json.dumps(file, ensure_ascii=False), "utf-8")
    (tmp_path / "map.txt").write_text("other\né 人", "utf-8")
    program = (
        "import sys; from pet_loader.datasets import *;"
        "print(sys.getfilesystemencoding(), COCODataset('.', 'ann.json', ['bbox'])[0][0].size,"
        "ImageFolderDataset('.', class_map='map.txt').samples[0][1])"
    )
    plain_c = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": ROOT}
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | plain_c, text=True)
    assert output == f"{'ascii' if sys.platform == 'linux' else 'utf-8'} (64, 48) 1\n"


@pytest.mark.parametrize("points", [[0] * 51, [-5, 200, 2] * 17], ids=["unlabelled", "outside"])
def test_keypoints_are_kept_as_annotated(points, executor, tmp_path):
    dataset = dataset_of(tmp_path, setting("annotations", keypoints=points), filter_empty_ann=False)
    for target in dataset[0][1], load_targets(dataset, executor)[0]:
        assert target["keypoints"].keypoints.flatten().tolist() == points


@pytest.mark.parametrize("absent", [None, [], [[]], {}, "no key"])
def test_box_training_needs_no_segmentation(absent, tmp_path, recwarn):
    def edit(file):
        file["annotations"][0]["segmentation"] = absent
        if absent == "no key":
            del file["annotations"][0]["segmentation"]

    assert len(dataset_of(tmp_path, edit, ["bbox"])[0][1]) == 1 and not recwarn
    with pytest.warns(DataWarning, match=r"empty masks \(1: 'annotation 11'"):
        masks = dataset_of(tmp_path, edit)[0][1]["mask"]
    assert len(masks) == 1 and not masks.get_mask_tensor().any()


def test_densepose_may_be_on_only_some_people(executor, tmp_path):
    fields = {f"dp_{key}": [1, 2] for key in "xyIUV"}
    edit = setting("annotations", dp_masks=[{"size": [256, 256], "counts": [0, 65536]}], **fields)
    dataset = dataset_of(tmp_path, edit, ["bbox", "uv"])
    for first, second in [target for _, target, _ in dataset], load_targets(dataset, executor):
        assert len(first["uv"]) == len(second["uv"]) == 1
        assert all(tensor.any() for tensor in first["uv"].to_tensors())
        assert not any(tensor.any() for tensor in second["uv"].to_tensors())


def test_a_syntax_error_gives_its_line_in_the_file(tmp_path):
    text = json.dumps(small_coco(), indent=1).replace('"id": 12,', '"id": 12,,')
    line = text[: text.index(",,")].count("\n") + 1
    (tmp_path / "ann.json").write_text(text)
    with pytest.raises(AnnotationError, match=f"not valid JSON.*line {line} "):
        COCODataset(tmp_path, tmp_path / "ann.json", ["bbox"])


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace('"annotations"', '"\\u0061nnotations"'),
        lambda text: '{"annotations": [{"id": 1}], ' + text[1:],  # the last of a key counts
        lambda text: text[:-1] + ', "old \\"annotations": [], "x": {"annotations": []}}',
    ],
    ids=["escaped", "repeated", "look-alikes"],
)
def test_the_annotations_are_those_that_json_finds(retype, tmp_path):
    root, path = write_coco(tmp_path, small_coco())
    path.write_text(retype(path.read_text()))
    assert COCODataset(root, path, ALL)._index.ann_ids.tolist() == [11, 12]


@pytest.mark.parametrize("marked", range(3))
def test_an_exporters_field_counts_in_whichever_chunk_it_first_appears(marked, tmp_path):
    file = small_coco([(64, 48)] * 3)
    file["annotations"][marked]["ignore"] = 1
    (tmp_path / "ann.json").write_text(json.dumps(file))
    with mock.patch.object(json_list, "_CHUNK_BYTES", 1):
        index = Index(str(tmp_path / "ann.json"), str(tmp_path), ALL, exif_orientation=False)
    assert np.flatnonzero(index.ignored).tolist() == [marked]


RINGS = st.lists(st.integers(0, 40) | st.floats(0, 40), min_size=6, max_size=10).map(
    lambda ring: ring[: len(ring) // 2 * 2]
)
OBJECTS = st.fixed_dictionaries(
    {
        "image_id": st.integers(1, 4),  # 4 is unknown
        "segmentation": st.lists(RINGS, min_size=1, max_size=3) | st.integers(1, 99),
        "note": st.text('[]{}"\\,:é', max_size=6) | st.just(NAN),
    }
)


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")
@given(st.lists(OBJECTS, max_size=12), st.integers(1, 600), st.sampled_from([None, 1]))
def test_runs_of_any_length_give_each_object_its_own_fields(tmp_path, drawn, run_bytes, indent):
    file, size = small_coco([(64, 48)] * 3), {"size": [48, 64]}
    file["annotations"] = records = [
        fields | {"id": i, "category_id": 1, "bbox": [i, 0, 5, 5], "keypoints": [i] * 51}
        for i, fields in enumerate(drawn, 1)
    ]
    for record in records:
        if isinstance(area := record["segmentation"], int):
            record["segmentation"] = size | {"counts": [0, area, 64 * 48 - area]}
    (tmp_path / "ann.json").write_text(json.dumps(file, indent=indent))
    with (
        mock.patch.object(json_list, "_CHUNK_BYTES", run_bytes),
        mock.patch.object(json_outline, "_BLOCK_BYTES", run_bytes),
    ):
        index = Index(str(tmp_path / "ann.json"), str(tmp_path), ALL, exif_orientation=False)
    expected = sorted((r for r in records if r["image_id"] < 4), key=lambda r: r["image_id"])
    ids = [record["id"] for record in expected]
    assert index.ann_ids.tolist() == index.boxes_xywh[:, 0].tolist() == ids
    assert (
        index.keypoints(np.arange(len(ids)))[:, 0, 0].tolist()
        == (index.positions + 1).tolist()
        == ids
    )
    rings = index.rings(np.arange(len(ids)))
    for i, mask in enumerate(record["segmentation"] for record in expected):
        assert index.has("rle", np.array([i])) == isinstance(mask, dict)
        if isinstance(mask, dict):
            assert mask_utils.area(size | {"counts": index.text("rle", i)}) == mask["counts"][1]
        else:
            assert [r.tolist() for r in rings.of(i)] == [np.float32(r).tolist() for r in mask]
