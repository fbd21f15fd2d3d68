"""`pet-loader check` on tracking and OpenMMLab configs."""

import json
import shutil

import numpy as np
import pytest
from checking import SHARED, check, examples, found
from commands import command, generated_for
from marks import needs_shared
from PIL import Image
from small_data import pattern

from pet_loader.tracking import generate_sequences

TRACKED = "sampler.submodules.dataset"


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
