"""Expected values from video_analyst. Skipped where they are not at hand."""

import json
import os
from functools import cache, partial

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels
from marks import needs_shared
from paths import ROOT
from torch.utils.data import default_collate
from tracking_helpers import built, labels_of, load_crops

from pet_loader import tracking
from pet_loader._base.draws import draws_at
from pet_loader.tracking import _build
from pet_loader.tracking._densebox import grid_of
from pet_loader.tracking._pairs import Pairs
from pet_loader.tracking._table import Table
from pet_loader.tracking._windows import Windows, draw_windows

SHARED = ROOT.parent / "shared"
REFERENCE = SHARED / "reference/tracking"

pytestmark = needs_shared(REFERENCE)


@cache
def all_cases():
    if not REFERENCE.is_dir():
        return []
    arrays = dict(np.load(REFERENCE / "arrays.npz"))

    def resolve(node):
        if "dataset_root" in node:
            node["dataset_root"] = located(node["dataset_root"])
        return arrays[node["npz"]] if "npz" in node else node

    found = json.loads((REFERENCE / "cases.json").read_text(), object_hook=resolve)
    return [c | {"expected": c.get("expected", {}) | c.get("intended", {})} for c in found]


def located(path):
    return str((REFERENCE if path.startswith("inputs/") else SHARED).resolve() / path)


def cases(op, *, errors=False):
    cases = [case for case in all_cases() if case["op"] == op and ("error" in case) == errors]
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def replayed(boxes, config, attempts):
    """Returns the windows of one pair, once sure that just the recorded attempts were made."""
    left = list(attempts)
    windows = draw_windows(np.array([boxes]), config, lambda *_: np.array([left.pop(0)]), str)
    assert not left
    return windows


def assert_labels(actual, expected):
    for name, atol in {"cls_gt": 0, "ctr_gt": 1e-4, "box_gt": 1e-3}.items():
        np.testing.assert_allclose(actual[name], expected[name], atol=atol, rtol=0, strict=True)


def test_every_operation_is_checked_here():
    source = (ROOT / "tests/tracking/test_tracking_reference.py").read_text()
    for case in all_cases():
        assert f'@cases("{case["op"]}"{", errors=True" * ("error" in case)})' in source


@cases("box_convert")
def test_box_conversions(case):
    result = getattr(tracking, case["args"]["function"])(case["args"]["boxes"])
    np.testing.assert_array_equal(result, np.float32(case["expected"]["boxes"]), strict=True)


@cases("filter")
def test_filter(case):
    args = case["args"]
    data = args["image_hw"] and {"image": np.empty((*args["image_hw"], 3)), "anno": args["anno"]}
    assert built(tracking.TrackPairFilter, args["hps"])(data) is case["expected"]["rejected"]


@cases("subwindow")
def test_subwindow(case):
    patch = tracking.get_subwindow_tracking(**case["args"])
    assert_levels(patch, case["expected"]["patch"], mean=1, worst=1)


def crop(case):
    args = dict(case["args"])
    for key in "im_temp", "im_curr":
        if isinstance(args[key], dict):
            args[key] = cv2.imread(str(SHARED / "data" / args[key]["file"]))
    rng = np.random.RandomState(args.pop("numpy_seed"))
    return tracking.crop_track_pair(**args, rng=rng)


@cases("crop_track_pair")
def test_crop_track_pair(case):
    names = "im_z", "bbox_z", "im_x", "bbox_x", "mask_z", "mask_x"
    for name, actual in zip(names, crop(case), strict=True):
        expected = case["expected"].get(name)
        if expected is None:
            assert actual is None
        elif name.startswith("mask"):
            assert actual.dtype == expected.dtype and (actual != expected).mean() <= 0.005
        else:
            limit = 1 if name.startswith("im") else 1e-3
            assert_levels(actual, expected, mean=limit, worst=limit)


@cases("crop_track_pair", errors=True)
def test_crop_errors(case):
    with pytest.raises(ValueError, match="has no size"):
        crop(case)


@cases("crop_track_pair")
def test_crops_on_each_back_end(case, backend, tmp_path):
    args, paths = case["args"], []
    for key in "im_temp", "im_curr":
        if isinstance(args[key], dict):
            paths.append(str(SHARED / "data" / args[key]["file"]))
        else:
            paths.append(str(tmp_path / f"{key}.png"))
            cv2.imwrite(paths[-1], args[key])
    boxes = args["bbox_temp"], args["bbox_curr"]
    windows = replayed(boxes, args["config"], case["draws"]["attempts"])
    crops = load_crops([paths], windows, args["config"], backend)
    other_decoder = backend == "dali-gpu" and paths[0].endswith(".jpg")
    for name, batch in zip(("im_z", "im_x"), crops, strict=True):
        limits = {"mean": 1.5, "worst": 255} if other_decoder else {"mean": 1, "worst": 1}
        assert_levels(batch[0], case["expected"][name], **limits)


@cases("densebox_target")
def test_densebox_target(case, executor):
    args, expected = case["args"], case["expected"]
    target = built(tracking.DenseboxTarget, args["hps"])
    hps = target.get_hps()
    assert all(hps[key] == expected[key] for key in ("score_size", "score_offset"))
    labels = labels_of([args["bbox_x"]], [args["is_negative_pair"]], grid_of(hps), executor)
    assert_labels({name: values[0] for name, values in labels.items()}, expected)
    side = {"image": np.zeros((2, 2, 3)), "anno": args["bbox_x"]}
    sample = {"data1": side, "data2": side, "is_negative_pair": args["is_negative_pair"]}
    assert_labels(target(sample), expected)


@cases("make_densebox_target")
def test_make_densebox_target(case):
    actual = tracking.make_densebox_target(**case["args"])
    expected = {f"{name}_gt": value for name, value in case["expected"].items()}
    assert_labels(dict(zip(("cls_gt", "ctr_gt", "box_gt"), actual, strict=True)), expected)


@cases("pair_candidates")
def test_pair_candidates(case):
    length, first, max_diff = map(case["args"].get, ("length", "idx1", "max_diff"))
    table = Table(
        folders=[""],
        frame_starts=np.array([0, length]),
        names=np.zeros(length, "S1"),
        sizes_wh=np.ones((length, 2), int),
        box_starts=np.array([0, length]),
        boxes=np.zeros((length, 4), np.float32),
    )
    draws, negative = draws_at(0, range(20000)), np.zeros(20000, bool)
    frames = Pairs([table], [1], [max_diff], 0).draw(draws, negative, None)["index"]
    seen = np.unique(frames[frames[:, 0] == first, 1])
    assert seen.tolist() == case["expected"]["idx2_candidates"]


@cases("dataset")
def test_datasets(case):
    hps = case["args"]["hps"]
    dataset = built(tracking.TRACK_DATASETS[case["args"]["type"]], hps)
    for item, expected in zip(dataset, case["expected"]["items"], strict=True):
        assert [os.path.relpath(p, hps["dataset_root"]) for p in item["image"]] == expected["image"]
        np.testing.assert_allclose(item["anno"], expected["anno"], atol=1e-3, rtol=0, strict=True)


@cases("dataset", errors=True)
def test_dataset_errors(case):
    causes = {"mismatch": "'short' has 2 JPEG", "list": "val/list.txt", "subset": "one of train"}
    with pytest.raises((ValueError, OSError), match=causes[case["name"].rpartition("_")[2]]):
        built(tracking.TRACK_DATASETS[case["args"]["type"]], case["args"]["hps"])


@cases("datapipeline")
def test_replayed_pipelines(case, backend, executor):
    pipeline = tracking.build_datapipeline("track", case["args"]["config"], case["args"]["seed"])
    config, target = (step.get_hps() for step in pipeline.pipeline)
    draws = case["draws"]
    each = [vars(replayed(draw["annos"], config, draw["attempts"])).values() for draw in draws]
    windows = Windows(*map(np.concatenate, zip(*each, strict=True)))
    paths = [list(map(located, draw["files"])) for draw in draws]
    crops = load_crops(paths, windows, config, backend)
    negative = [draw["is_negative_pair"] for draw in draws]
    labels = labels_of(windows.boxes[:, 1], negative, grid_of(target), executor)
    for row, expected in enumerate(case["expected"]["samples"]):
        assert_labels({name: values[row] for name, values in labels.items()}, expected)
        assert labels["is_negative_pair"][row] == expected["is_negative_pair"]
        for side, name in enumerate("zx"):
            close = partial(np.testing.assert_allclose, rtol=0)
            close(windows.boxes[row, side], expected[f"bbox_{name}"], atol=1e-3)
            close(crops[side][row].mean(axis=(0, 1)), expected[f"im_{name}_channel_mean"], atol=1)


@cases("datapipeline")
def test_the_form_of_a_batch(case, backend):
    cfg = case["args"]["config"] | {"minibatch": 2, "num_workers": 1, "nr_image_per_epoch": 2}
    pipeline = tracking.build_datapipeline("track", cfg)
    with tracking.build_dataloader("track", cfg, backend=backend) as loader:
        for batch in *loader, default_collate([pipeline[0], pipeline[1]]):
            assert case["expected"]["batch_of_2"] == {
                key: {"type": str(value.dtype).removeprefix("torch."), "size": list(value.shape)}
                for key, value in batch.items()
            }


@cases("adaptor_seed")
def test_adaptor_seeds(case, monkeypatch):
    args = case["args"]
    monkeypatch.setattr(torch, "initial_seed", lambda: args["torch_initial_seed"])
    monkeypatch.setattr(_build, "build_datapipeline", lambda *_, seed: {args["item"]: seed})
    sizes = args["num_epochs"], args["nr_image_per_epoch"]
    dataset = tracking.AdaptorDataset("track", {"sampler": {}}, *sizes, seed=args["seed"])
    actual = {"pipeline_seed": dataset[args["item"]], "length": len(dataset)}
    assert actual == case["expected"]
