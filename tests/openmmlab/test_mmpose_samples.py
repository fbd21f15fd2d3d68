"""mmpose's shipped configs give its own samples, field by field, if the draws are fixed."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from comparing import assert_levels
from draws import fix_draws
from mmcoco_data import fast_samples, in_order, small_config, write_data
from openmmlab_helpers import assert_same
from toolboxes import default_scope, import_toolbox

from pet_loader.openmmlab import build_dataloader

HRNET = "topdown_heatmap/coco/td-hm_hrnet-w32_8xb64-210e_coco-256x192.py"
CASES = {
    "hrnet": (HRNET, "train"),
    "hrnet-val": (HRNET, "val"),
    "dark": ("topdown_heatmap/coco/td-hm_hrnet-w32_dark-8xb64-210e_coco-256x192.py", "train"),
    "vitpose": ("topdown_heatmap/coco/td-hm_ViTPose-small_8xb64-210e_coco-256x192.py", "train"),
    "mspn": ("topdown_heatmap/coco/td-hm_2xmspn50_8xb32-210e_coco-256x192.py", "train"),
    "rle": ("topdown_regression/coco/td-reg_res50_rle-8xb64-210e_coco-256x192.py", "train"),
    "dsnt": ("integral_regression/coco/ipr_res50_dsnt-8xb64-210e_coco-256x256.py", "train"),
    "rtmpose": ("rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py", "train"),
}
pytestmark = pytest.mark.filterwarnings("ignore:The metainfo config file", "ignore:Left out of")


@pytest.fixture(scope="module")
def block_of(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("coco"))
    config = cache(lambda name: small_config("mmpose", f"body_2d_keypoint/{name}", root).to_dict())
    import_toolbox("mmdet")
    with default_scope("mmpose"):
        yield lambda name, phase: copy.deepcopy(in_order(config(name)[f"{phase}_dataloader"]))


def their_dataset(block):
    from mmpose.registry import DATASETS

    return DATASETS.build(copy.deepcopy(block["dataset"]))


def assert_same_sample(ours, theirs):
    """Unlabelled joints are left out: ours stay at 0, and upstream's are moved like the others."""
    assert type(ours) is type(theirs) and set(ours.keys()) == set(theirs.keys())
    theirs.get("raw_ann_info", {}).pop("segmentation", None)
    assert_same(floats(ours.metainfo), floats(theirs.metainfo), atol=1e-3)
    labelled = theirs.gt_instances.keypoints_visible > 0
    for group in "gt_instances", "gt_instance_labels":
        assert set(ours.get(group).keys()) == set(theirs.get(group).keys())
        for key, expected in theirs.get(group).items():
            found = ours.get(group).get(key)
            assert type(found) is type(expected) and found.shape == expected.shape, key
            found, expected = torch.as_tensor(found).cpu(), torch.as_tensor(expected).float()
            rows = labelled if key.endswith(("keypoints", "keypoint_labels")) else ...
            torch.testing.assert_close(found[rows], expected[rows], atol=1e-3, rtol=0, msg=key)
    if "gt_fields" in theirs:
        assert type(ours.gt_fields) is type(theirs.gt_fields)
        maps = ours.gt_fields.heatmaps, theirs.gt_fields.heatmaps
        torch.testing.assert_close(*maps, atol=1e-4, rtol=1e-4, check_device=False)


def floats(facts):
    """Upstream's centres and scales are float32 or float64, depending on the steps."""
    return {k: np.float32(v) if k.startswith("input_") else v for k, v in facts.items()}


def assert_same_samples(block, backend):
    samples, dataset = fast_samples(block, "mmpose", backend), their_dataset(block)
    assert len(samples) == len(dataset) > 10
    for idx, (image, sample) in enumerate(samples):
        theirs = dataset[idx]
        assert image.dtype == theirs["inputs"].dtype
        assert_levels(image.cpu(), theirs["inputs"], mean=0.5, worst=8)
        assert_same_sample(sample, theirs["data_samples"])


@pytest.mark.parametrize("case", CASES)
def test_samples_are_mmposes(case, block_of, backend, monkeypatch):
    block = block_of(*CASES[case])
    # Albumentations has a generator of its own. tests/recipes compares those steps.
    pipeline = block["dataset"]["pipeline"]
    pipeline[:] = [step for step in pipeline if step["type"] != "Albumentation"]
    for fraction in (0.2, 0.55) if case in ("hrnet", "vitpose") else (0.35,):
        fix_draws(monkeypatch, fraction)
        assert_same_samples(block, backend)


def test_other_arguments_mean_what_they_do_upstream(block_of, monkeypatch):
    block = block_of(HRNET, "train")
    halves = {"min_total_keypoints": 14, "min_lower_keypoints": 6, "upper_prioritized_prob": 0.1}
    maps = {"type": "MSRAHeatmap", "input_size": (50, 70), "heatmap_size": (12, 16), "sigma": 1.5}
    block["dataset"]["pipeline"][1:] = [
        {"type": "GetBBoxCenterScale", "padding": 1.1},
        {"type": "RandomBBoxTransform", "scale_prob": 0.1, "shift_prob": 1},
        {"type": "RandomHalfBody", "padding": 2, "prob": 0.9, **halves},
        {"type": "TopdownAffine", "input_size": (50, 70)},
        {"type": "GenerateTarget", "encoder": maps, "use_dataset_keypoint_weights": True},
        {"type": "PackPoseInputs", "pack_transformed": True},
    ]
    fix_draws(monkeypatch, 0.3)
    assert_same_samples(block, "opencv")


def test_metainfo_and_filters_are_mmposes(block_of):
    block = block_of(HRNET, "val")
    block["dataset"]["filter_cfg"] = {"bbox_score_thr": 0.85}
    ours, theirs = build_dataloader(block, scope="mmpose").dataset, their_dataset(block)
    assert_same(ours.metainfo, theirs.metainfo)
    assert 0 < len(ours) == len(theirs) < 12
    for idx in range(len(ours)):
        expected = theirs.get_data_info(idx)
        del expected["img_shape"]
        assert_same(ours.get_data_info(idx), expected)
