"""The benchmark's baselines do the same work as the loader, so that its ratios are fair."""

import pytest
import torch
from loading import CPU
from paths import CONFIGS, PET_CONFIGS
from same_work import (
    QUANTILES,
    assert_same_map,
    assert_same_pixels,
    assert_same_stacks,
    fix_draws,
    make_config,
)

from benchmarks.baselines.pet import baseline_batches
from benchmarks.baselines.targets import LabelMap
from pet_loader import build_dataset, load_config, make_train_data_loader
from pet_loader._synthetic import generate

NAMES = PET_CONFIGS
LARGE = "faster_rcnn", "mask_rcnn", "keypoint_rcnn", "lvis", "mosaic"
JITTER = "BRIGHTNESS", "CONTRAST", "SATURATION", "HUE"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baselines")
    names = [load_config(CONFIGS / f"{name}.yaml").TRAIN.DATASETS[0] for name in NAMES]
    generate(folder, [*names, "cifar100"], train=6, val=3)
    return folder


@pytest.fixture(params=QUANTILES)
def fixed_draws(request, monkeypatch):
    fix_draws(request.param, monkeypatch)


def without_jitter(*, but=None):
    return [word for name in JITTER if name != but for word in (f"TRAIN.COLOR_JITTER.{name}", 0)]


def assert_same_work(cfg, mean=0.5, worst=2):
    """Compares two batches. Pixels may differ by these levels on average and at most."""
    dataset = build_dataset(cfg)
    theirs = list(baseline_batches(cfg, dataset, CPU, 1))
    with make_train_data_loader(cfg, dataset, device="cpu") as loader:
        for (images, targets, idxs), other in zip(loader, theirs, strict=True):
            assert idxs == other[2]
            if isinstance(other[1], dict):
                assert_same_stacks(targets, other[1])
            else:
                for target, expected in zip(targets, other[1], strict=True):
                    assert_same_target(target, expected)
            assert_same_pixels(cfg, images.tensors, other[0], mean, worst)


def assert_same_target(target, expected):
    if isinstance(expected, LabelMap):
        assert_same_map(target["semseg"].semseg, expected.semseg)
        return
    assert target.size == expected.size
    torch.testing.assert_close(target["label"].tensor, expected.labels)
    torch.testing.assert_close(target["bbox"].tensor, expected.boxes, atol=1e-4, rtol=1e-5)
    assert ("mask" in target) == (expected.polygons is not None)
    assert ("keypoints" in target) == (expected.keypoints is not None)
    if "mask" in target:
        vertices = torch.cat([ring for rings in expected.polygons for ring in rings])
        torch.testing.assert_close(
            target["mask"].instances.vertices, vertices, atol=1e-4, rtol=1e-5
        )
    if "keypoints" in target:
        torch.testing.assert_close(target["keypoints"].keypoints, expected.keypoints)


@pytest.mark.parametrize("name", NAMES)
def test_the_baseline_does_the_same_work(name, root, fixed_draws):
    smaller = ["TRAIN.RESIZE", {"SCALES": [200, 420], "MAX_SIZE": 500}] * (name in LARGE)
    assert_same_work(make_config(name, root, *without_jitter(), *smaller))


@pytest.mark.parametrize("step", JITTER)
def test_the_baseline_jitters_alike(step, root, fixed_draws):
    # Pillow truncates where the loader rounds. It also keeps hue in 8 bits, and on the vivid
    # generated colours one step of those is 5 levels.
    mean, worst = (2.5, 20) if step == "HUE" else (1, 3)
    assert_same_work(make_config("semseg", root, *without_jitter(but=step)), mean, worst)


def test_the_baseline_reads_cifar_100(root, fixed_draws):
    assert_same_work(make_config("cifar", root, "TRAIN.DATASETS", ["cifar100"]))


def test_a_task_without_a_baseline_is_refused(root):
    cfg = make_config("parsing", root, "DATA.DATASET_TYPE", "coco_dataset")
    with pytest.raises(ValueError, match="No baseline loads"):
        next(baseline_batches(cfg, build_dataset(cfg), CPU, 1))
