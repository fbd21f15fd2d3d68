"""Our crops and joint labels against MMPose's."""

import numpy as np
import pytest
import torch
from comparing import assert_levels, plain
from loading import OneByOne, load_all, run_targets
from scipy.stats import truncnorm
from toolboxes import import_toolbox

from dali_pipes.target_plan import OP_WIDTH, TargetPlan
from pet_loader import ConfigError, build_dataset
from pet_loader import transforms as t
from pet_loader.transforms._direct_instance import LABEL_KEYS

SIZE = 48, 64
CODECS = {
    "udp": (t.UDPHeatmaps((12, 16), 2), "UDPHeatmap", {"heatmap_size": (12, 16), "sigma": 2}),
    "simcc": (t.SimCCLabels(), "SimCCLabel", {"sigma": (4.9, 5.66), "normalize": False}),
    "sums": (
        t.SimCCLabels(3, 1.5, normalize=True),
        "SimCCLabel",
        {"sigma": 3.0, "simcc_split_ratio": 1.5},
    ),
    "regression": (t.RegressionLabels(), "RegressionLabel", {}),
}
THEIR_KEYS = {
    "heatmaps": "heatmaps",
    "bins_x": "keypoint_x_labels",
    "bins_y": "keypoint_y_labels",
    "shares": "keypoint_labels",
    "weights": "keypoint_weights",
}


@pytest.mark.parametrize("name", CODECS)
def test_labels_are_mmposes(executor, name):
    step, kind, options = CODECS[name]
    codec = getattr(import_toolbox("mmpose").codecs, kind)(input_size=SIZE, **options)
    rng = np.random.default_rng(0)
    points = rng.uniform(-30, 95, (1, 400, 3)).astype(np.float32)
    points[..., 2] = rng.integers(0, 3, 400)
    plan = TargetPlan(
        ops=np.zeros((1, 0, OP_WIDTH), np.float32),
        object_starts=np.arange(2),
        keypoints=points,
        joint_labels=step._labels(*SIZE),
    )
    ours = run_targets(plan, executor)
    expected = codec.encode(points[..., :2], np.minimum(points[..., 2], 1))
    assert 0.05 < ours["weights"].mean() < 0.6
    for key in ours.keys() & THEIR_KEYS.keys():
        np.testing.assert_allclose(ours[key].ravel(), expected[THEIR_KEYS[key]].ravel(), atol=1e-5)


def people(make_cfg, *steps):
    dataset = build_dataset(make_cfg("pose_heatmap"))
    ends = t.BGR_Normalize([0] * 3, [1] * 3, mode="rgb255"), t.ExtractTargetTensor()
    dataset.transforms = t.Compose([t.Box2CS(0.75), *steps, *ends])
    return dataset


@pytest.mark.parametrize("udp", [False, True])
def test_crops_and_joints_are_mmposes(make_cfg, backend, fraction, monkeypatch, udp):
    kinds = import_toolbox("mmpose").datasets.transforms
    # The turn has the other sign in its UDP.
    signs = np.array([1, 1, 1, -1 if udp else 1])
    cut_normal = staticmethod(lambda size: np.full(size, truncnorm.ppf(fraction, -1, 1)) * signs)
    monkeypatch.setattr(kinds.RandomBBoxTransform, "_truncnorm", cut_normal)
    oracle = [
        kinds.GetBBoxCenterScale(),
        kinds.RandomHalfBody(prob=1),
        kinds.RandomBBoxTransform(shift_prob=1, rotate_prob=1),
        kinds.TopdownAffine(SIZE, udp),
    ]
    steps = t.HalfBody(1), t.RandomBox(shift_p=1, degrees_p=1), t.Affine(SIZE, udp=udp)
    dataset = people(make_cfg, *steps)
    ((images, targets, idxs),) = load_all(dataset, backend)
    sources = dataset._samples(np.array(idxs))
    for idx, image, target in zip(idxs, images.tensors, targets, strict=True):
        (corner, sides), points = sources.boxes[idx].reshape(2, 2), sources.keypoints[idx, None]
        results = {
            "img": np.array(dataset.pull_image(idx)),
            "bbox": np.append(corner, corner + sides)[None],
            "keypoints": points[..., :2].copy(),
            "keypoints_visible": np.minimum(points[..., 2], 1),
            "upper_body_ids": range(11),
            "lower_body_ids": range(11, 17),
        }
        for step in oracle:
            results = step(results)
        labelled = points[0, :, 2] > 0
        expected = results["transformed_keypoints"][0, labelled]
        np.testing.assert_allclose(target["joints"][labelled, :2], expected, atol=1e-3)
        assert_levels(image.permute(1, 2, 0), results["img"], mean=1, worst=16)


@pytest.mark.parametrize("name", CODECS)
def test_a_direct_call_gives_the_loaders_labels(make_cfg, name):
    steps = t.Flip(), t.HalfBody(), t.RandomBox(), t.Affine(SIZE, udp=True), CODECS[name][0]
    dataset = people(make_cfg, *steps)
    ((_, planned, _),), ((_, called, _),) = (
        load_all(d, "opencv") for d in (dataset, OneByOne(dataset))
    )
    assert {"joints", "keypoints_weight"} < set(planned[0].keys()) & {
        "joints",
        *LABEL_KEYS.values(),
    }
    torch.testing.assert_close(plain(called), plain(planned), atol=1e-3, rtol=0)


def test_half_a_body_needs_to_know_the_upper_joints(make_cfg):
    with pytest.raises(ConfigError, match="17 joints"):
        people(make_cfg, t.HalfBody(upper=[0, 17]), t.Affine(SIZE))[0]
