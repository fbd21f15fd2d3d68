"""`pet-loader check` finds every planted fault at once, and invents none."""

import json
import os
import re
import shutil
import sys
import threading

import numpy as np
import pytest
from checking import SHARED, SHORT, check, examples, found, own_config
from commands import command
from marks import needs_shared
from paths import PET_CONFIGS, ROOT
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader.cli import main
from pet_loader.cli._advice import ADVICE


def turned(path, size_wh, tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(pattern(*size_wh)).save(path, "JPEG", exif=exif)


@pytest.fixture
def faulty(tmp_path):
    file = small_coco([(64, 48)] * 32)
    write_coco(tmp_path, file)
    image, note = (dict(enumerate(file[key], 1)) for key in ("images", "annotations"))
    Image.fromarray(pattern(64, 48)).save(tmp_path / "whole.jpg")
    jpeg = (tmp_path / "whole.jpg").read_bytes()

    (tmp_path / "1.png").unlink()
    (tmp_path / "2.png").write_bytes(b"")
    (tmp_path / "3.png").write_text("<!DOCTYPE html><title>404</title>")
    (tmp_path / "4.png").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "5.png").write_bytes(jpeg[:60])
    (tmp_path / "6.png").write_bytes(jpeg[:-300])
    Image.fromarray(pattern(32, 24)).save(tmp_path / "7.png")
    turned(tmp_path / "8.png", (48, 64), 6)
    turned(tmp_path / "9.png", (64, 48), 3)
    image[10]["file_name"] = "."
    image[11].update(file_name="nowhere.png", width=0)
    image[12]["width"] = "wide"
    del image[13]["file_name"]
    file["images"] += [dict(image[14]), {"file_name": "1.png"}]
    file["categories"].append({"id": 5, "name": "dog"})

    note[15]["category_id"] = note[16]["category_id"] = 99
    note[17]["bbox"] = [1, 2, 3]
    note[18]["bbox"][0] = float("nan")
    del note[19]["bbox"], note[19]["segmentation"], note[19]["id"]
    note[20]["segmentation"][0].append(3)
    note[21]["segmentation"] = {"size": [10, 10], "counts": [100]}
    note[22]["keypoints"] = [1, 2, 2]
    note[23]["segmentation"].append([1, 1, 5, 5])
    note[24]["segmentation"] = []
    note[25]["id"] = note[26]["id"]
    note[27]["image_id"] = 777
    note[28]["iscrowd"] = 1
    file["annotations"] += [note[29] | {"id": 500, "bbox": [70, 10, 5, 5]}, "text"]
    write_coco(tmp_path, file, images=False)
    return *own_config(tmp_path), "MODEL.HAS_KEYPOINTS", "true"


def test_every_planted_fault_is_found_at_once(faulty, tmp_path):
    before = sorted(tmp_path.iterdir())
    report = check(*faulty)
    errors = {
        **dict.fromkeys(["file-empty", "html-page", "git-lfs-pointer", "image-damaged"], 1),
        **dict.fromkeys(["file-unreadable", "image-size", "polygon", "rle", "keypoints"], 1),
        **{"file-missing": 2, "repeated-id": 2, "record": 4, "unknown-category": 2, "box": 3},
    }
    warnings = {
        **dict.fromkeys(["image-cut-off", "exif-turned", "exif-unconfirmed", "short-polygon"], 1),
        **dict.fromkeys(["no-mask", "annotation-ids", "unknown-image", "empty-box"], 1),
        "no-objects": 10,  # 15 to 22 and 27 have lost their one annotation, and 28 has a crowd
        "dropped": 9,  # those without annotations are a large share
    }
    assert found(report) == {
        **{("error", kind): count for kind, count in errors.items()},
        **{("warning", kind): count for kind, count in warnings.items()},
    }
    assert (report["errors"], report["warnings"]) == (sum(errors.values()), sum(warnings.values()))
    assert "entry 18 of 'annotations' has no bbox" in examples(report, "box")
    assert "annotation 26 has category_id 99" in examples(report, "unknown-category")
    assert f"'{tmp_path / 'ann.json'}'" in examples(report, "empty-box")
    assert f"'{tmp_path / '7.png'}' is 32 x 24" in examples(report, "image-size")
    assert sorted(tmp_path.iterdir()) == before


def test_the_text_has_counts_examples_and_advice(faulty):
    status, out, _ = command("check", *faulty)
    assert status == 1 and out.endswith("22 errors and 27 warnings.\n")
    assert "error: unknown-category (2) in TRAIN mine\n    Annotation file '" in out
    assert "  To do: Run `git lfs pull`.\n" in out
    assert out.rindex("\nerror: ") < out.index("\nwarning: ")


@pytest.mark.parametrize("config", PET_CONFIGS)
def test_generated_data_have_no_fault(config, data_root):
    report = check(config, "DATA.ROOT", data_root, "TRAIN.BATCH_SIZE", 4, *SHORT)
    assert set(found(report)) <= {("warning", "no-objects"), ("warning", "dropped")}
    assert len(report["datasets"]) >= 2 and len(report["padding"]) == 2
    assert all(
        dataset["files_read"] >= 5 and dataset["classes"][0][1] for dataset in report["datasets"]
    )


@needs_shared(SHARED)
def test_real_coco_has_only_images_without_annotations():
    report = check("mask_rcnn", "DATA.ROOT", SHARED, *SHORT)
    assert [(problem["kind"], problem["count"]) for problem in report["problems"]] == [
        ("no-objects", 1),
        ("no-objects", 2),
    ]


def test_class_balance_and_padding_are_exact(tmp_path):
    file = small_coco([(64, 48), (96, 48)])
    file["categories"].append({"id": 9, "name": "yak"})
    file["annotations"].append(file["annotations"][0] | {"id": 3, "category_id": 9})
    write_coco(tmp_path, file)
    report = check(*own_config(tmp_path), "TRAIN.RESIZE.SCALES", 48)
    assert report["datasets"][0]["classes"] == [["person", 2], ["yak", 1], ["cat", 0]]
    assert report["padding"][0]["shares"] == [0.375] * 3  # of two images of 96 x 64


def test_every_faulty_record_is_listed_with_its_place(tmp_path):
    file = small_coco([(64, 48)] * 2)
    faulty = [file["annotations"][0] | {"id": key, "category_id": 2} for key in range(20, 1520)]
    file["annotations"] += faulty
    write_coco(tmp_path, file)
    for _ in "first", "again":  # an index that lacks records is not cached
        (problem,) = check(*own_config(tmp_path))["problems"]
        assert (problem["kind"], problem["count"]) == ("unknown-category", 1500)
    path = str(tmp_path / "ann.json")
    assert problem["places"] == [{"path": path, "record": f"annotation {r['id']}"} for r in faulty]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"images": [', "cut off"),
        ("[]", "results file"),
        ('{"images": [], "annotations": [{"image_id": 1, "caption": "x"}]}', "captions file"),
        ('{"images": []}', "cannot be trained on"),
    ],
)
def test_an_unusable_file_is_one_error(text, cause, tmp_path):
    (tmp_path / "ann.json").write_text(text)
    report = check(*own_config(tmp_path))
    assert found(report) == {("error", "annotation-file"): 1}
    assert cause in examples(report, "annotation-file")


def test_a_fault_of_the_whole_file_is_not_blamed_on_its_records(tmp_path):
    file = small_coco([(64, 48)] * 4)
    for record in file["annotations"]:
        del record["segmentation"]
    file["annotations"][0]["category_id"] = 2
    write_coco(tmp_path, file)
    assert found(check(*own_config(tmp_path))) == {
        ("error", "unknown-category"): 1,
        ("error", "no-mask"): 1,
        ("warning", "no-objects"): 1,
        ("warning", "dropped"): 1,
    }


def test_a_bad_image_that_training_leaves_out_is_a_warning(tmp_path):
    file = small_coco([(64, 48)] * 3)
    del file["annotations"][0]
    write_coco(tmp_path, file)
    (tmp_path / "1.png").unlink()
    expected = {("warning", kind): 1 for kind in ("file-missing", "no-objects", "dropped")}
    assert found(check(*own_config(tmp_path))) == expected


def test_faults_of_the_config_do_not_hide_those_of_the_data(tmp_path):
    write_coco(tmp_path, small_coco())
    (tmp_path / "1.png").unlink()
    wrong = "TRAIN.TRANSFORMS", "[rezise]", "DATA.FORMAT.IMAGE", "rgb", "DATA.ROOT", tmp_path
    report = check(*own_config(tmp_path), *wrong, "TEST.DATASETS", "[coco_2017_val]")
    assert found(report) == {
        ("error", "config"): 1,
        ("warning", "config"): 1,
        ("error", "file-missing"): 1,
        ("error", "not-found"): 1,
    }
    assert "Did you mean resize" in examples(report, "config")


def test_an_unreadable_config_is_a_report_too(tmp_path):
    (tmp_path / "tabs.yaml").write_text("TRAIN:\n\tBATCH_SIZE: 2\n")
    assert "line 2" in examples(check(tmp_path / "tabs.yaml"), "config")


def test_keypoints_that_cannot_be_mirrored_are_found(tmp_path):
    file = small_coco()
    file["categories"][0]["keypoints"] = [f"point_{number}" for number in range(17)]
    write_coco(tmp_path, file)
    assert found(check(*own_config(tmp_path, "keypoint_rcnn"))) == {("error", "flip-pairs"): 1}


def test_joined_datasets_with_other_classes_are_found(data_root):
    names = "TRAIN.DATASETS", "[coco_2017_train, lvis_v1_train]", "TEST.DATASETS", "[]"
    report = check("mask_rcnn", "DATA.ROOT", data_root, *names, *SHORT)
    assert list(found(report)) == [("warning", "class-lists")]


def test_faults_of_class_folders_are_found(data_root, tmp_path):
    root = shutil.copytree(data_root / "ILSVRC2017", tmp_path / "ILSVRC2017")
    first, second = sorted((root / "train").glob("*/*"))[:2]
    first.write_bytes(b"")
    second.write_text("<html>")
    (root / "train/.ipynb_checkpoints").mkdir()
    (root / "train/hollow").mkdir()
    shutil.rmtree(sorted((root / "val").glob("*/"))[0])
    assert found(check("imagenet", "DATA.ROOT", tmp_path, "TRAIN.BATCH_SIZE", 4, *SHORT)) == {
        ("error", "file-empty"): 1,
        ("error", "html-page"): 1,
        ("warning", "folder"): 2,
        ("warning", "class-lists"): 4,
    }


@pytest.mark.parametrize(
    ("config", "dataset", "folder"),
    [("semseg", "ADE2017", "annotations/training"), ("parsing", "CIHP", "Training/Human_ids")],
)
def test_faults_of_label_images_are_found(config, dataset, folder, data_root, tmp_path):
    root = shutil.copytree(data_root / dataset, tmp_path / dataset)
    missing, small = sorted((root / folder).iterdir())[:2]
    missing.unlink()
    Image.fromarray(np.zeros((4, 4), np.uint8)).save(small)
    report = check(config, "DATA.ROOT", tmp_path, "TRAIN.BATCH_SIZE", 4, *SHORT)
    assert found(report) == {("error", "file-missing"): 1, ("error", "label-file"): 1}


def test_names_stay_text_and_do_not_decide_the_kind(tmp_path):
    file = small_coco()
    file["categories"][0]["name"] = "red\x1b[31m\x7f"
    write_coco(tmp_path, file)
    file["images"][0]["file_name"] = "Git LFS pointer\x1b]0;title\x07\n\u202e.png"
    write_coco(tmp_path, file, images=False)
    out = command("check", *own_config(tmp_path)).out
    assert r"red\x1b[31m\x7f (2)" in out and r"\x1b]0;title\x07\n\u202e.png" in out
    report = check(*own_config(tmp_path))
    assert report["datasets"][0]["classes"][0] == ["red\x1b[31m\x7f", 2]
    assert found(report) == {("error", "file-missing"): 1}


def test_a_terminal_gets_a_progress_bar(tmp_path, capsys, monkeypatch):
    write_coco(tmp_path, small_coco())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["check", *map(str, own_config(tmp_path))]) == 0
    assert re.search(r"TRAIN mine: .* 0/2 ", capsys.readouterr().err)


def test_a_maskrcnn_benchmark_config_is_checked(data_root, tmp_path):
    text = "MODEL: {MASK_ON: true}\nDATASETS: {TRAIN: [coco_2017_train], TEST: [coco_2017_val]}\n"
    (tmp_path / "old.yaml").write_text(text)
    report = check(tmp_path / "old.yaml", "DATA.ROOT", data_root, "SOLVER.MAX_ITER", 2)
    assert not report["problems"] and [dataset["files_read"] for dataset in report["datasets"]] == [
        12,
        5,
    ]


def test_corners_written_as_sizes_give_a_warning(tmp_path):
    file = small_coco([(64, 48)] * 10)
    file["annotations"][0]["bbox"] = [40, 30, 60, 45]
    file["annotations"][1]["bbox"] = [40, 30, 30, 22]  # under a tenth beyond
    write_coco(tmp_path, file)
    assert not found(check(*own_config(tmp_path)))
    file["annotations"][2]["bbox"] = [5, 30, 20, 45]
    write_coco(tmp_path, file, images=False)
    report = check(*own_config(tmp_path))
    assert found(report) == {("warning", "box-outside"): 2}
    assert "in 20% of the annotations" in examples(report, "box-outside")


def test_sided_keypoints_without_a_partner_give_a_warning(tmp_path):
    file = small_coco()
    names = ["left_eye", "right_eye", "leftwrist", "rightpaw", "lip", "rump", "tail"]
    file["categories"][0]["keypoints"] = names + [f"point_{number}" for number in range(10)]
    write_coco(tmp_path, file)
    report = check(*own_config(tmp_path, "keypoint_rcnn"))
    assert found(report) == {("warning", "unpaired-keypoints"): 2}
    assert "(2: 'leftwrist', 'rightpaw')" in examples(report, "unpaired-keypoints")


def test_what_is_left_out_is_shown(tmp_path):
    file = small_coco([(64, 48)] * 6)
    file["annotations"].append(file["annotations"][0] | {"id": 99, "iscrowd": 1})
    write_coco(tmp_path, file)
    (drop,) = check(*own_config(tmp_path))["datasets"][0]["dropped"]
    assert (drop["unit"], drop["count"], drop["total"]) == ("objects", 1, 7)
    line = "  left out: 1 of 7 objects are crowds (iscrowd). Set DATA.FILTER.CROWD to false"
    assert line in command("check", *own_config(tmp_path)).out


def test_training_without_an_annotation_type_is_an_error(tmp_path):
    write_coco(tmp_path, small_coco())
    report = check(*own_config(tmp_path, "faster_rcnn"), "MODEL.HAS_BOX", "false")
    assert found(report) == {("error", "no-targets"): 1}


@pytest.mark.parametrize(
    ("fields", "size_wh", "kind"),
    [
        ({"bbox": [19, 22, 22, 24]}, (64, 48), "box-mismatch"),  # about its centre
        ({"keypoints": [55, 40, 2] * 17}, (64, 48), "box-mismatch"),
        ({}, (320, 320), "not-pixels"),  # as percentages
    ],
)
def test_geometry_that_is_probably_wrong_gives_a_warning(fields, size_wh, kind, tmp_path):
    file = small_coco([size_wh] * 10)
    for record in file["annotations"]:
        record |= fields
    write_coco(tmp_path, file)
    report = check(*own_config(tmp_path), "MODEL.HAS_KEYPOINTS", "true")
    assert set(found(report)) == {("warning", kind)}


@pytest.mark.parametrize(
    ("config", "dataset", "folder", "levels", "kind"),
    [
        ("semseg", "ADE2017", "annotations/training", [0, 1], "label-ignored"),
        ("semseg", "ADE2017", "annotations/training", [1, 200], "label-range"),
        ("parsing", "CIHP", "Training/Human_ids", [0, 99], "empty-parsing"),
    ],
)
def test_label_maps_that_are_probably_wrong_give_a_warning(
    config, dataset, folder, levels, kind, data_root, tmp_path
):
    root = shutil.copytree(data_root / dataset, tmp_path / dataset)
    for path in (root / folder).iterdir():
        Image.fromarray(np.resize(np.uint8(levels), Image.open(path).size[::-1])).save(path)
    report = check(config, "DATA.ROOT", tmp_path, "TRAIN.BATCH_SIZE", 4, *SHORT)
    assert [(problem["kind"], len(problem["examples"])) for problem in report["problems"]] == [
        (kind, 1)
    ]


def test_every_fault_of_a_detectors_file_is_listed(tmp_path):
    write_coco(tmp_path, small_coco())
    entry = {"image_id": 1, "category_id": 1, "score": 1, "bbox": [0, 0, 9, 9]}
    faults = {"bbox": [1]}, {"bbox": None}, {"score": "high"}, {"bbox": [1, 1, 0, 0]}
    (path := tmp_path / "boxes.json").write_text(
        json.dumps([7, *(entry | f for f in faults), entry])
    )
    testing = "TRAIN.DATASETS", "[]", "TEST.DATASETS", "[mine]", "TEST.INSTANCE_BBOX_FILE", path
    report = check(*own_config(tmp_path, "pose_heatmap"), *testing)
    assert found(report) == {("error", "box"): 2, ("error", "record"): 2, ("error", "empty-box"): 1}
    assert "the bbox of entry 2 " in examples(report, "box")
    assert report["datasets"][0]["samples"] == 1


def test_every_fault_of_a_panoptic_file_is_listed(tmp_path):
    write_coco(tmp_path, small_coco([(64, 48)] * 4))
    (tmp_path / "maps").mkdir()
    Image.new("RGB", (64, 48), (9, 0, 0)).save(tmp_path / "maps/1.png")
    segments = [{"id": 9, "category_id": 1}], [{"id": 9, "category_id": 7}], [{"id": -1}]
    records = [
        {"image_id": key, "file_name": "1.png", "segments_info": listed}
        for key, listed in enumerate(segments, 1)
    ]
    content = {"annotations": [*records, records[0]], "categories": [{"id": 1}]}
    (tmp_path / "panoptic.json").write_text(json.dumps(content))
    fields = {"seg_root": str(tmp_path / "maps"), "seg_json": str(tmp_path / "panoptic.json")}
    words = own_config(tmp_path, "semseg", ["semseg"])
    words[2]["annotation_fields"] = {"semseg": fields}
    report = check(*words, "DATA.FORMAT.SEMSEG", "poly", "DATA.FORMAT.SEMSEG_LABEL", "stuff_only")
    kinds = "unknown-category", "record", "repeated-id", "annotation-file"
    assert found(report) == {("error", kind): 1 for kind in kinds}
    assert report["datasets"][0]["classes"] == [["1", 64 * 48]]


@pytest.mark.parametrize("has_size", [True, False])
def test_a_file_that_never_answers_is_an_error(has_size, tmp_path):
    file = small_coco()
    write_coco(tmp_path, file)
    file["images"][0]["width"] *= has_size
    write_coco(tmp_path, file, images=False)
    (path := tmp_path / "1.png").unlink()
    os.mkfifo(path)
    try:
        report = check(*own_config(tmp_path), "DATA.TIMEOUT", 0.1)
    finally:
        writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        path.unlink()
        os.close(writer)  # lets the reader go
        for thread in threading.enumerate():
            if thread.name.startswith("pet-loader"):
                thread.join(10)
    assert found(report) == {("error", "file-stalled"): 1}
    assert str(path) in examples(report, "file-stalled")


def test_the_manual_lists_every_kind():
    manual = (ROOT / "docs/reference/check.md").read_text()
    assert [kind for kind in ADVICE if f"`{kind}`" not in manual] == []
