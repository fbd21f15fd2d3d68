"""Frames' order and formats, counts of what is dropped, and settings and states of tracking."""

import json
import os
import random

import numpy as np
import pytest
import torch
from commands import command
from PIL import Image
from stalled_files import stalling
from tracking_helpers import DATASETS, FILTER, built, small_cfg, small_videos

from pet_loader import AnnotationError, ConfigError, DataWarning, tracking
from pet_loader._base import faults as _faults

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")
quietly = pytest.mark.usefixtures("recwarn")  # warnings are then not errors

GOT = f"{DATASETS}.GOT10kDataset"


def sequence(root, names, boxes=None):
    (folder := root / "train/a").mkdir(parents=True)
    (root / "train/list.txt").write_text("a\n")
    for name in names:
        Image.new("RGB", (96, 64)).save(folder / name)
    boxes = boxes or [(10 + n, 10, 20, 20) for n in range(len(names))]
    (folder / "groundtruth.txt").write_text("\n".join(",".join(map(str, box)) for box in boxes))
    return root


def videos(root, **hps):
    return built(tracking.GOT10kDataset, {"dataset_root": str(root), **hps})


def frames(dataset):
    return list(map(os.path.basename, dataset[0]["image"]))


def loader_of(root, overrides=None, **options):
    return tracking.build_dataloader("track", small_cfg(root, overrides), device="cpu", **options)


def stills(root, annotations):
    (root / "val2017").mkdir()
    (root / "annotations").mkdir()
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 96, "height": 64} for n in range(1, 7)]
    for image in images:
        Image.new("RGB", (96, 64)).save(root / "val2017" / image["file_name"])
    usual = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 20]}
    records = [{"id": n, **usual, **given} for n, given in enumerate(annotations, 1)]
    content = {"images": images, "annotations": records, "categories": [{"id": 1, "name": "x"}]}
    (root / "annotations/instances_val2017.json").write_text(json.dumps(content))
    return {"dataset_root": str(root)}


@pytest.mark.parametrize(
    "names",
    [
        ["frame1.jpg", "frame2.jpg", "Frame10.jpg"],
        ["cam2_9.png", "cam2_10.png", "cam2_100.png"],
        ["9.bmp", "10.webp", "11.jpeg"],
        ["0.25.jpg", "0.5.jpg", "10.0.jpg"],
    ],
)
def test_frames_of_any_format_sort_by_their_numbers(names, tmp_path):
    assert frames(videos(sequence(tmp_path, names))) == names


def test_masks_beside_the_frames_are_counted(tmp_path):
    dataset = videos(sequence(tmp_path, ["1.jpg", "1.png", "2.jpg", "2.png"], [(1, 1, 9, 9)] * 2))
    assert frames(dataset) == ["1.jpg", "2.jpg"]
    assert [(drop.count, drop.total) for drop in dataset._dropped] == [(2, 4)]


def test_a_state_of_the_order_by_name_needs_its_key(tmp_path):
    sequence(tmp_path, ["f1.jpg", "f2.jpg", "f10.jpg"])
    assert frames(videos(tmp_path, frame_order="name")) == ["f1.jpg", "f10.jpg", "f2.jpg"]
    state = loader_of(tmp_path, {f"{GOT}.frame_order": "name"}).state_dict()
    with pytest.raises(ValueError, match="frame_order to name"):
        loader_of(tmp_path).load_state_dict(state)


def test_frames_that_are_marked_absent(tmp_path):
    flags = sequence(tmp_path, ["1.jpg", "2.jpg", "3.jpg"]) / "train/a/absence.label"
    flags.write_text("0\n1\n0\n")
    with pytest.warns(DataWarning, match=r"1 of 3 frames.*drop_absent"):
        videos(tmp_path)
    for drop, widths in (False, [20, 20, 20]), (True, [20, 0, 20]):
        boxes = videos(tmp_path, drop_absent=drop)[0]["anno"]
        assert tracking.xyxy2xywh(boxes)[:, 2].tolist() == widths
    flags.write_text("0,1")
    with pytest.raises(AnnotationError, match=r"absence\.label': it has 2 values for 3 frames"):
        videos(tmp_path, drop_absent=True)


@quietly
@pytest.mark.parametrize("seed", range(8))
def test_boxes_that_pass_and_those_counted_are_all_the_boxes(seed, tmp_path):
    rng = random.Random(seed)
    boxes = [(1, 1, rng.choice([0, 1, 5, 40, 90]), rng.choice([1, 5, 60])) for _ in range(12)]
    dataset = videos(sequence(tmp_path, [f"{n}.jpg" for n in range(12)], boxes))
    limits = {"min_area_rate": rng.random() / 20, "max_ratio": rng.uniform(2, 20)}
    rejects = built(tracking.TrackPairFilter, limits)
    sampler = built(tracking.TrackPairSampler, {}, [dataset], data_filter=rejects)
    image = np.zeros((64, 96, 3))
    kept = sum(not rejects({"image": image, "anno": box}) for box in dataset[0]["anno"])
    assert kept + sum(drop.count for drop in sampler._pairs.rejected[0]) == 12


def test_the_filters_counts_are_in_the_warning_the_error_and_check(tmp_path):
    sequence(tmp_path, ["1.jpg", "2.jpg"], [(0.1, 0.1, 0.5, 0.5)] * 2)
    counts = "2 of 2 boxes are too small. Lower TrackPairFilter.min_area_rate"
    with pytest.warns(DataWarning) as caught, pytest.raises(ConfigError, match=counts):
        loader_of(tmp_path)
    assert [warning.message.kind for warning in caught] == ["not-pixels", "dropped"]
    report = json.loads(command("check", "siamfcpp", f"{GOT}.dataset_root", tmp_path, "--json").out)
    assert [drop["count"] for drop in report["datasets"][0]["dropped"]] == [2]


@quietly
@pytest.mark.parametrize("seed", range(6))
def test_still_images_kept_and_dropped_are_those_in_the_file(seed, tmp_path):
    rng, triangle = random.Random(seed), [[1, 1, 9, 1, 9, 9]]
    masks = triangle, [[1, 1, 2, 2]], []
    records = [{"image_id": rng.randint(1, 7), "segmentation": rng.choice(masks)} for _ in range(9)]
    hps = stills(tmp_path, [{"segmentation": triangle}, *records]) | {"with_mask": bool(seed % 2)}
    dataset = built(tracking.COCODataset, hps)
    kept = {"images": len(dataset), "objects": sum(len(item["anno"]) for item in dataset)}
    for drop in dataset._dropped:
        kept[drop.unit] += drop.count
    assert kept == {"images": 6, "objects": 10}


@quietly
def test_a_still_images_rotation_is_honoured_unless_skipped(tmp_path):
    hps = stills(tmp_path, [{"attributes": {"rotation": 90}}])
    turned = built(tracking.COCODataset, hps)
    plain = built(tracking.COCODataset, hps | {"skip_fields": ["attributes.rotation"]})
    assert tracking.xyxy2xywh(turned[0]["anno"])[0] == pytest.approx([20, 0, 20, 40], abs=1e-4)
    assert tracking.xyxy2xywh(plain[0]["anno"]).tolist() == [[10, 10, 40, 20]]
    assert "skip_fields" in turned._table.restore_hints[0] and not plain._table.restore_hints


@quietly
def test_every_fault_of_still_images_is_reported(tmp_path):
    hps = stills(tmp_path, [{}, {"id": 1}, {"ignore": 1}, {"ignore": 1}, {"bbox": [1, 2]}])
    with _faults.collecting((faults := []).append):
        built(tracking.COCODataset, hps)
    assert sorted(fault.record for fault in faults) == [f"annotation {n}" for n in (1, 3, 4, 5)]
    assert {fault.path for fault in faults} == {f"{tmp_path}/annotations/instances_val2017.json"}


def test_a_faulty_sequence_is_not_cached_as_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("pet_loader._io.listing._SETTLED_NS", 0)
    (small_videos(tmp_path) / "train/block-2/groundtruth.txt").write_text("1,2,3,4,5,6,7,8\n")
    with _faults.collecting((faults := []).append):
        assert len(videos(tmp_path)) == 2
    assert [fault.record for fault in faults] == ["line 1"]
    with pytest.raises(AnnotationError, match="a rotated box's corners"):
        videos(tmp_path)


def test_a_box_file_that_does_not_answer_is_named(tmp_path):
    (stalled := sequence(tmp_path, ["1.jpg"]) / "train/a/groundtruth.txt").unlink()
    with stalling(stalled), pytest.raises(TimeoutError, match=r"groundtruth\.txt' did not answer"):
        loader_of(tmp_path, timeout=0.2)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"target.DenseboxTarget.score_size": 25}, "score_size is 25, which has no effect"),
        ({FILTER: {"TrackPairFilter": {"max_ratio": 2}}}, "has no `name` to select it"),
        (
            {FILTER: {"name": "TrackPairFilter", "TrackPairFiltr": {"max_ratio": 2}}},
            "TrackPairFiltr has no effect. Did you mean TrackPairFilter",
        ),
    ],
)
def test_a_setting_without_effect_warns(overrides, warning, tmp_path):
    with pytest.warns(DataWarning, match=warning):
        loader_of(small_videos(tmp_path), overrides)


def test_a_state_covers_own_steps_and_all_boxes_but_no_path(tmp_path, monkeypatch):
    class Tint(tracking.Component):
        default_hyper_params = {"colour": [1, 2, 3], "table": "/a/b.npy"}  # noqa: RUF012

        def __init__(self, seed=0):
            super().__init__()

        def __call__(self, sample):
            return sample

    def loader(**hps):
        return loader_of(tmp_path, {"transformer.names": steps, "transformer.Tint": hps})

    monkeypatch.setitem(tracking.TRACK_TRANSFORMERS, "Tint", Tint)
    steps, names = ["RandomCropTransformer", "Tint"], ["1.jpg", "2.jpg"]
    boxes = sequence(tmp_path, names) / "train/a/groundtruth.txt"
    state = loader().state_dict()
    assert "/" not in json.dumps(state)
    loader(table="/moved/b.npy").load_state_dict(state)
    released = state | {"fingerprint": state["fingerprint"] | {"Tint.table": "/a/b.npy"}}
    loader().load_state_dict(released)
    with pytest.raises(ValueError, match=r"Tint\.colour"):
        loader(colour=[3, 2, 1]).load_state_dict(state)
    boxes.write_text("10,10,20,20\n30,30,20,20\n")
    with pytest.raises(ValueError, match="boxes was"):
        loader().load_state_dict(state)


def test_another_epoch_has_other_pairs_and_resumes(tmp_path):
    def boxes(loader):
        return torch.cat([batch["bbox_x"] for batch in loader])

    with loader_of(small_videos(tmp_path), backend="opencv") as loader:
        first = boxes(loader)
        with pytest.warns(RuntimeWarning, match="repeats itself"):
            assert torch.equal(boxes(loader), first)
        loader.set_epoch(1)
        state, second = loader.state_dict(), boxes(loader)
    assert not (first == second).all(dim=1).any()
    with loader_of(tmp_path, backend="opencv") as resumed:
        resumed.load_state_dict(state)
        assert torch.equal(boxes(resumed), second)
