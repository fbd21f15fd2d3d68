"""`pet-loader check` finds every planted fault at once, and invents none."""

import json
import os
import re
import shutil
import sys
import threading

import numpy as np
import pytest
from commands import command, generated_for
from marks import needs_shared
from paths import PET_CONFIGS, ROOT
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader.cli import main
from pet_loader.cli._advice import ADVICE
from pet_loader.tracking import generate_sequences

SHARED = ROOT.parent / "shared/data"
SHORT = "SOLVER.SCHEDULER.TOTAL_EPOCHS", "null", "SOLVER.SCHEDULER.TOTAL_ITERS", 3
TRACKED = "sampler.submodules.dataset"


def check(*words):
    status, out, err = command("check", *words, "--json")
    report = json.loads(out)
    assert (status, err) == (int(report["errors"] > 0), "")
    assert all(problem["advice"] and problem["examples"] for problem in report["problems"])
    assert {problem["kind"] for problem in report["problems"]} <= ADVICE.keys() - {"other"}
    return report


def found(report):
    return {
        (problem["severity"], problem["kind"]): problem["count"] for problem in report["problems"]
    }


def examples(report, kind):
    return " ".join(
        e for problem in report["problems"] if problem["kind"] == kind for e in problem["examples"]
    )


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


def test_suspicious_scans_are_warnings(tmp_path):
    overrides = generated_for("semantickitti", tmp_path)
    scans, labels = (
        sorted(tmp_path.glob(f"sequences/00/{folder}/*")) for folder in ("vel*", "labels")
    )
    points, ids = np.fromfile(scans[0], "<f4"), np.fromfile(labels[1], "<u4")
    points[[0, 1, 7]], ids[:3] = (np.nan, np.nan, np.inf), (2, 7, 10 + (5 << 16))
    points.tofile(scans[0])
    ids.tofile(labels[1])
    scans[2].write_bytes(b"")
    labels[2].write_bytes(b"")
    report = check("semantickitti", *overrides)
    kinds = "scan-not-finite", "unmapped-label", "scan-empty"
    assert found(report) == {("warning", kind): 1 for kind in kinds}
    assert f"'{scans[0]}' has NaN or infinite values in 2 of" in examples(report, kinds[0])
    assert examples(report, kinds[1]).endswith("become class 0: 2, 7.")
    assert f"'{scans[2]}'" in examples(report, kinds[2])


def test_every_faulty_or_suspicious_sequence_is_found(tmp_path):
    generate_sequences(tmp_path, sequences=7, frames=5, size_wh=(160, 120))
    words = "siamfcpp", f"{TRACKED}.GOT10kDataset.dataset_root", tmp_path, "num_workers", 1
    (tmp_path / "train/block-1/groundtruth.txt").write_text("0.5,0.5,0.2,0.2\n" * 5)
    (tmp_path / "train/block-2/groundtruth.txt").write_text("900,900,30,30\n" * 5)
    warned = {("warning", "sequence-rejected"): 1, ("warning", "box-outside"): 1}
    report = check(*words)
    assert found(report) == warned
    assert "block-1" in examples(report, "sequence-rejected")
    assert "block-2" in examples(report, "box-outside")
    (tmp_path / "train/block-3/00000003.jpg").unlink()
    (tmp_path / "train/block-4/00000002.jpg").unlink()
    (tmp_path / "train/block-5/groundtruth.txt").write_text("1,2,3\n")
    (tmp_path / "train/block-6/00000002.jpg").write_bytes(b"")
    errors = {("error", "sequence"): 2, ("error", "annotation-file"): 1, ("error", "file-empty"): 1}
    assert found(check(*words)) == warned | errors | {("warning", "dropped"): 5}


def test_a_ratio_of_0_is_an_error_only_for_all_datasets(tmp_path):
    overrides = *generated_for("siamfcpp", tmp_path), f"{TRACKED}.GOT10kDataset.ratio", 0
    assert found(check("siamfcpp", *overrides)) == {("error", "config"): 1}
    sequence = tmp_path / "lasot/block/block-1"
    shutil.copytree(tmp_path / "train/block-1", sequence / "img")
    shutil.copy(sequence / "img/groundtruth.txt", sequence)
    (tmp_path / "lasot/training_set.txt").write_text("block-1\n")
    names = f"{TRACKED}.names", "[GOT10kDataset,LaSOTDataset]"
    lasot = f"{TRACKED}.LaSOTDataset.dataset_root", tmp_path / "lasot"
    report = check("siamfcpp", *overrides, *names, *lasot)
    assert not found(report) and report["datasets"][0]["files_read"] == 10


@pytest.mark.parametrize(
    ("config", "key"), [("siamfcpp", "dataset_root"), ("cyclegan", "data_root")]
)
def test_advice_names_the_key_of_the_configs_own_system(config, key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problems = check(config)["problems"]
    assert {problem["kind"] for problem in problems} == {"not-found"}
    assert all(
        key in problem["advice"] and "DATA." not in problem["advice"] for problem in problems
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("data_preprocessor.type Nope", "Nope is not in the model registry"),
        ("train_dataloader null val_dataloader null", "The config has no dataloader"),
    ],
)
def test_faults_outside_the_dataloaders_are_found(words, said, tmp_path):
    report = check("cyclegan", *generated_for("cyclegan", tmp_path), *words.split())
    assert found(report) == {("error", "config"): 1}
    assert examples(report, "config").startswith(said)


@pytest.mark.parametrize("key", ["img", "clip"])
def test_only_loaded_paths_are_read_and_lists_are_frames(key, tmp_path):
    frames = [tmp_path / f"{number}.png" for number in range(3)]
    for frame in frames:
        Image.fromarray(pattern(16, 12)).save(frame)
    entries = [{f"{key}_path": list(map(str, frames)), "note_path": "x.txt"}]
    (tmp_path / "a.json").write_text(json.dumps({"metainfo": {}, "data_list": entries}))
    load = {"type": "LoadImageFromFile", "key": "img"}
    names = {"mapping": {"img_path": "clip_path"}, "remapping": {"img": "img"}}
    load = load if key == "img" else {"type": "KeyMapper", "transforms": [load], **names}
    dataset = {"type": "BaseDataset", "ann_file": str(tmp_path / "a.json"), "data_prefix": {}}
    dataset["pipeline"] = [load, {"type": "PackInputs"}]
    block = {"batch_size": 1, "sampler": {"type": "DefaultSampler"}, "dataset": dataset}
    (tmp_path / "a.yaml").write_text(json.dumps({"train_dataloader": block}))
    words = "check", tmp_path / "a.yaml", "--json"  # it also logs that it leaves the fast path
    report = json.loads(command(*words).out)
    assert not found(report) and report["datasets"][0]["files_read"] == 3
    frames[2].unlink()
    assert found(json.loads(command(*words).out)) == {("error", "file-missing"): 1}


@needs_shared(SHARED)
def test_real_sequences_and_scans_have_no_fault():
    got = f"{TRACKED}.GOT10kDataset.dataset_root", SHARED / "tracking/got10k"
    lasot = f"{TRACKED}.LaSOTDataset.dataset_root", SHARED / "tracking/lasot"
    names = f"{TRACKED}.names", "[GOT10kDataset,LaSOTDataset]", "num_workers", 1
    assert not found(check("siamfcpp", *got, *lasot, *names))
    keys = "train_dataloader.dataset.data_root", "val_dataloader.dataset.data_root"
    root = SHARED / "semantickitti"
    assert not found(check("semantickitti", keys[0], root, keys[1], root))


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
    manual = (ROOT / "docs/commands.md").read_text()
    assert [kind for kind in ADVICE if f"`{kind}`" not in manual] == []
