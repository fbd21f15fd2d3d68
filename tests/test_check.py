"""`pet-loader check` finds every planted fault at once, and invents none."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from commands import command, generated_for
from helpers import PET_CONFIGS, ROOT, pattern, small_coco, write_coco
from PIL import Image

from pet_loader.cli import _salvage, main

SHARED = ROOT.parent / "shared/data"
SHORT = "SOLVER.SCHEDULER.TOTAL_EPOCHS", "null", "SOLVER.SCHEDULER.TOTAL_ITERS", 3


def check(*words):
    status, out, err = command("check", *words, "--json")
    report = json.loads(out)
    assert (status, err) == (int(report["errors"] > 0), "")
    assert all(problem["advice"] and problem["examples"] for problem in report["problems"])
    return report


def found(report):
    return {(own["severity"], own["kind"]): own["count"] for own in report["problems"]}


def examples(report, kind):
    return " ".join(e for own in report["problems"] if own["kind"] == kind for e in own["examples"])


def own_config(folder, config="mask_rcnn", types=("bbox", "mask", "keypoints")):
    """Returns the words that make a config train on the folder's ann.json."""
    entry = {
        "image_directory": str(folder),
        "annotation_file": str(folder / "ann.json"),
        "annotation_types": list(types),
    }
    names = "TRAIN.DATASETS", "[mine]", "TEST.DATASETS", "[]"
    return config, "DATA.CATALOG.mine", entry, *names, "TRAIN.BATCH_SIZE", 2, *SHORT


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
    assert status == 1 and out.endswith("22 errors and 18 warnings.\n")
    assert "error: unknown-category (2) in TRAIN mine\n    Annotation file '" in out
    assert "  To do: Run `git lfs pull`.\n" in out
    assert out.rindex("\nerror: ") < out.index("\nwarning: ")


@pytest.mark.parametrize("config", PET_CONFIGS)
def test_generated_data_have_no_fault(config, data_root):
    report = check(config, "DATA.ROOT", data_root, "TRAIN.BATCH_SIZE", 4, *SHORT)
    assert set(found(report)) <= {("warning", "no-objects")}
    assert len(report["datasets"]) >= 2 and len(report["padding"]) == 2
    assert all(own["files_read"] >= 5 and own["classes"][0][1] for own in report["datasets"])


@pytest.mark.skipif(not SHARED.exists(), reason="needs real COCO images")
def test_real_coco_has_only_images_without_annotations():
    report = check("mask_rcnn", "DATA.ROOT", SHARED, *SHORT)
    assert [(own["kind"], own["count"]) for own in report["problems"]] == [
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


def test_faults_past_the_bound_are_said_to_remain(tmp_path, monkeypatch):
    monkeypatch.setattr(_salvage, "MOST_FAULTS", 3)
    file = small_coco([(64, 48)] * 12)
    for record in file["annotations"][4:]:
        record["category_id"] = 2
    write_coco(tmp_path, file)
    counts = found(check(*own_config(tmp_path)))
    assert (counts["error", "unknown-category"], counts["error", "more-faults"]) == (3, 1)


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
    }


def test_a_bad_image_that_training_leaves_out_is_a_warning(tmp_path):
    file = small_coco([(64, 48)] * 3)
    del file["annotations"][0]
    write_coco(tmp_path, file)
    (tmp_path / "1.png").unlink()
    expected = {("warning", "file-missing"): 1, ("warning", "no-objects"): 1}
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


@pytest.mark.parametrize(
    ("config", "files", "kind"),
    [
        ("siamfcpp", "train/*/*2.jpg", "image-damaged"),
        ("cyclegan", "train?/*1.jpg", "image-damaged"),
        ("semantickitti", "sequences/00/velodyne/*[01].bin", "scan"),
    ],
)
def test_the_other_systems_files_are_all_read(config, files, kind, tmp_path):
    overrides = generated_for(config, tmp_path)
    clean = check(config, *overrides)
    assert not clean["problems"] and clean["datasets"][0]["classes"][0][1] >= 3
    for path in tmp_path.glob(files):
        path.write_bytes(path.read_bytes()[:61])
    report = check(config, *overrides)
    assert found(report) == {("error", kind): 2}
    assert report["datasets"][0]["files_read"] == clean["datasets"][0]["files_read"] - 2


def test_labels_of_another_scan_are_found(tmp_path):
    overrides = generated_for("semantickitti", tmp_path)
    path = next(tmp_path.glob("sequences/00/labels/*"))
    path.write_bytes(path.read_bytes()[:400])
    assert found(check("semantickitti", *overrides)) == {("error", "scan"): 1}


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
    assert not report["problems"] and [own["files_read"] for own in report["datasets"]] == [12, 5]
