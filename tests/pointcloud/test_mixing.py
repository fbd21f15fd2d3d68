"""LaserMix, PolarMix, RandomChoice and the methods of points, beside MMDetection3D's."""

import copy
import math
from collections import Counter
from unittest import mock

import numpy as np
import pytest
import torch
from openmmlab_helpers import assert_same, block_of, differ, generate, one_by_one, take
from toolboxes import configs_of, default_scope, import_toolbox, shipped_config

from pet_loader import ConfigError
from pet_loader.openmmlab import RandomChoice, build_dataloader
from pet_loader.pointcloud import LaserMix, LiDARPoints, PolarMix

MASK = "pts_semantic_mask"
LASER = {"num_areas": [5], "pitch_angles": [-25, 3]}
POLAR = {"instance_classes": [3, 1], "swap_ratio": 1.0}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return generate("semantickitti", tmp_path_factory.mktemp("kitti"))


def scan(kind, seed):
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(400, 4)) * [20, 20, 6, 1]).astype(np.float32)
    return {"points": kind(torch.from_numpy(points), points_dim=4), MASK: rng.integers(5, size=400)}


def mixed(step, *drawn):
    dataset = mock.MagicMock(__len__=lambda _: 1)
    results = scan(LiDARPoints, 0) | {"dataset": dataset}
    return step._apply(results, lambda _: scan(LiDARPoints, 1), True, 0, *drawn)


def assert_same_cloud(ours, theirs):
    assert_same(ours["points"].tensor, theirs["points"].tensor, atol=1e-4)
    assert_same(ours[MASK], theirs[MASK])


def test_mixes_are_mmdetection3ds():
    toolbox = import_toolbox("mmdet3d")
    steps, kind = toolbox.datasets.transforms.transforms_3d, toolbox.structures.LiDARPoints
    theirs = steps.LaserMix(**LASER).laser_mix_transform(scan(kind, 0), scan(kind, 1))
    assert_same_cloud(mixed(LaserMix(**LASER), 5), theirs)
    with mock.patch("numpy.random.random", lambda: 0.25):
        theirs = steps.PolarMix(**POLAR).polar_mix_transform(scan(kind, 0), scan(kind, 1))
    third = math.tau / 3
    drawn = True, -0.75 * math.pi, True, 0.25 * third, 1.25 * third
    assert_same_cloud(mixed(PolarMix(**POLAR), *drawn), theirs)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("rotate", [0.3]),
        ("rotate", [0.3, 1]),
        ("rotate", [np.float32([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])]),
        ("flip", ["vertical"]),
        ("flip", []),
        ("translate", [np.float32([1, 2, 3])]),
        ("scale", [1.5]),
        ("in_range_3d", [[-9, -9, -2, 9, 9, 2]]),
        ("in_range_bev", [[-9, -9, 9, 9]]),
    ],
)
def test_a_method_of_points_is_mmdetection3ds(method, arguments):
    kind = import_toolbox("mmdet3d").structures.LiDARPoints
    ours, theirs = scan(LiDARPoints, 0)["points"], scan(kind, 0)["points"]
    results = [getattr(points, method)(*arguments) for points in (ours, theirs)]
    assert_same(*results, atol=1e-6)
    assert_same(ours.tensor, theirs.tensor, atol=1e-4)


def with_mixing(block):
    loading = block["dataset"]["pipeline"][:3]
    choices = [
        [{"type": "LaserMix", **LASER, "pre_transform": loading}],
        [{"type": "PolarMix", **POLAR, "pre_transform": loading, "prob": 0.8}],
    ]
    block["dataset"]["pipeline"].insert(3, {"type": "RandomChoice", "transforms": choices})
    return block


def test_planned_mixes_are_those_made_one_by_one(root, backend):
    block = with_mixing(block_of("semantickitti", root))
    with build_dataloader(block, backend=backend) as loader:
        assert loader.off_fast_path is None
        batches = list(loader)
    assert_same(batches, take(one_by_one(block), 3), atol=1e-4)
    assert differ(batches, take(block_of("semantickitti", root), 3))


def test_the_other_scan_needs_the_same_labels(root):
    block = block_of("semantickitti", root)
    steps = block["dataset"]["pipeline"]
    steps.insert(3, {"type": "LaserMix", **LASER, "pre_transform": steps[:1]})
    with pytest.raises(ConfigError, match="pre_transform must load what the sample has"):
        take(block, 1)


def test_a_choice_follows_its_chances():
    np.random.seed(0), torch.manual_seed(0)
    choice = RandomChoice([lambda _: {"took": 0}, lambda _: {"took": 1}], prob=[0.2, 0.8])
    assert Counter(choice({})["took"] for _ in range(1000))[0] == pytest.approx(200, abs=60)


def test_every_semantickitti_config_gives_mmdetection3ds_samples_on_the_fast_path(root):
    with default_scope("mmdet3d"):
        from mmdet3d.structures import Det3DDataSample

        paths = sorted(configs_of("mmdet3d").glob("[a-z]*/*semantickitti*.py"))
        for path in paths:
            cfg = shipped_config("mmdet3d", path).to_dict()
            for split in "train", "val":
                block = copy.deepcopy(cfg[f"{split}_dataloader"])
                block["dataset"].get("dataset", block["dataset"])["data_root"] = str(root)
                with build_dataloader(block, scope="mmdet3d") as loader:
                    assert loader.off_fast_path is None, path.name
                    batch = next(iter(loader))
                assert type(batch["data_samples"][0]) is Det3DDataSample
    assert len(paths) == 15


def test_a_step_that_we_lack_is_the_toolboxs_and_works_on_our_points(root):
    block = block_of("semantickitti", root, "val")
    expected = take(block, 1)[0]["inputs"]["points"][0]
    jitter = {"type": "RandomJitterPoints", "jitter_std": 0.1, "clip_range": [-0.05, 0.05]}
    block["dataset"]["pipeline"].insert(-1, jitter)
    with default_scope("mmdet3d"), build_dataloader(block, scope="mmdet3d") as loader:
        assert "RandomJitterPoints" in loader.off_fast_path
        points = next(iter(loader))["inputs"]["points"][0]
    assert (points - expected).abs().max().item() == pytest.approx(0.05, abs=1e-4)


def test_an_empty_list_is_no_points():
    assert LiDARPoints([]).shape == (0, 3)
