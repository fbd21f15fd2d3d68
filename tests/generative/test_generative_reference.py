"""Replays what MMagic returned, with the tolerances that go with those records."""

import os

import numpy as np
import pytest
import torch
from openmmlab_helpers import Scripted, assert_same, plain, reference_cases

from pet_loader._base.draws import drawing_from
from pet_loader.generative import DataPreprocessor, DataSample
from pet_loader.openmmlab import DATASETS, MODELS, TRANSFORMS

ERRORS = ValueError, RuntimeError, OSError


def tensors(value):
    if isinstance(value, dict):
        return {key: tensors(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(tensors, value))
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def samples_of(record, stacked=False):
    if record is None or isinstance(record, list):
        return record and list(map(samples_of, record))
    if stacked:
        rows = zip(*record["metainfo"].values(), strict=True)
        facts = (dict(zip(record["metainfo"], row, strict=True)) for row in rows)
        return DataSample.stack([DataSample(metainfo=metainfo) for metainfo in facts])
    return DataSample(metainfo=record.get("metainfo"), **tensors(record.get("data", {})))


def replayed(draws):
    others = [draws["idx_b"]] if "idx_b" in draws else []
    offsets = [value for xy in draws["crop_xy"] for value in xy]
    return Scripted(uniform=draws["flip_uniform"], integers=others + offsets)


def unshared(step):
    return step | {"share_random_params": False} if "share_random_params" in step else step


@pytest.mark.parametrize("case", reference_cases("generative", "forward"))
def test_forward(case):
    args = case["args"]

    def forward(**changes):
        module = MODELS.build({"type": args["type"], **args["init"], **changes})
        data = {"inputs": tensors(args["inputs"]), "data_samples": samples_of(args["data_samples"])}
        return module(data, args["training"])

    if "error" in case and "quirk" not in case:
        with pytest.raises(ValueError if case["error"] == "ValueError" else ERRORS):
            forward()
        return
    result, expected = plain(forward()), case.get("expected", {}) | case.get("intended", {})
    if case.get("quirk") == "G4":
        fields = np.stack([sample["data"]["gt_img"] for sample in args["data_samples"]])
        assert_same(result["data_samples"]["data"], {"gt_img": fields})
        facts = result["data_samples"]["metainfo"]
        assert (facts["gt_img_enable_norm"], facts["gt_img_mean"]) == ([False] * 2, [None] * 2)
    elif case["name"] == "mattor_unstacked":
        expected = forward(stack_data_sample=True)
        expected["data_samples"] = expected["data_samples"].split()
    elif case["name"] == "single_chw_tensor":
        facts = {key: rows[:1] for key, rows in expected["data_samples"]["metainfo"].items()}
        expected["data_samples"] = {"data": {}, "metainfo": facts}
    assert_same({key: result[key] for key in expected}, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("case", reference_cases("generative", "destruct", "destruct_padding"))
def test_destruct(case):
    args = case["args"]
    module = DataPreprocessor(**args.get("init", {}))
    given = tensors(args["outputs"]), samples_of(args["data_samples"], args["stacked"])
    if case["op"] == "destruct":
        result = module.destruct(*given, args["key"])
    else:
        result = module._destruct_padding(*given, args["same_padding"])
    assert_same(result, case["expected"]["outputs"], 1e-3)


@pytest.mark.parametrize("case", reference_cases("generative", "transform", "pack"))
def test_transform(case):
    step, results = unshared(case["args"]["transform"]), dict(case["args"]["results"])
    if "error" in case:
        with pytest.raises(ValueError if case["error"] == "ValueError" else OSError):
            TRANSFORMS.build(step)(results)
        return
    draws = replayed(case.get("draws", {"crop_xy": [], "flip_uniform": []}))
    with drawing_from(draws):
        results = TRANSFORMS.build(step)(results)
    assert draws.reals == [] and draws.wholes == []
    filters = "Resize" in str(step) and "nearest" not in str(step)
    levels = 1 if filters or step.get("to_y_channel") else 0
    assert_same(results, case["expected"].get("results", case["expected"]), levels + 1e-5)


@pytest.mark.parametrize("case", reference_cases("generative", "dataset"))
def test_dataset(case):
    cfg = case["args"]["dataset"]
    cfg = cfg | {"pipeline": list(map(unshared, cfg["pipeline"]))}
    if "error" in case:
        with pytest.raises(FileNotFoundError, match=r"trainA.*no image"):
            DATASETS.build(cfg)
        return
    dataset, expected = DATASETS.build(cfg), case["expected"]
    assert len(dataset) == expected["length"]
    for key in "paths_a", "paths_b":
        assert [os.path.relpath(p, cfg["data_root"]) for p in getattr(dataset, key)] == expected[
            key
        ]
    for idx, draws, item in zip(
        case["args"]["indices"], case["draws"], expected["items"], strict=True
    ):
        with drawing_from(replayed(draws)):
            assert_same(dataset[idx], item, 1)
