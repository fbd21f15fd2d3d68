"""The benchmark's baselines do the same work as the loader, so that its ratios are fair."""

import random

import pytest
import torch
from helpers import CONFIGS, CPU, PET_CONFIGS, assert_levels

from benchmarks.pet_baseline import baseline_batches
from benchmarks.pet_targets import LabelMap
from pet_loader import build_dataset, load_config, make_train_data_loader
from pet_loader.datasets._synthetic import generate
from pet_loader.engine._draws import Draws

NAMES = PET_CONFIGS
JITTER = "BRIGHTNESS", "CONTRAST", "SATURATION", "HUE"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baselines")
    names = [load_config(CONFIGS / f"{name}.yaml").TRAIN.DATASETS[0] for name in NAMES]
    generate(folder, [*names, "cifar100"], train=6, val=3)
    return folder


@pytest.fixture(params=[0.11, 0.89], ids=["low", "high"])
def fixed_draws(request, monkeypatch):
    """Puts every draw of both sides at one quantile: each coin is heads, or each is tails."""
    share, uniform, normal = request.param, Draws.uniform, 0.6 - request.param

    def between(low=0.0, high=1.0):
        return low + (high - low) * share

    def whole(low, high):
        return low + int(share * (high - low + 1))

    def ours(draws, low=0.0, high=1.0):
        return between(low, high) + 0 * uniform(draws)

    monkeypatch.setattr(Draws, "uniform", ours)
    monkeypatch.setattr(Draws, "normal", lambda draws: ours(draws, normal, normal))
    monkeypatch.setattr(random, "random", between)
    monkeypatch.setattr(random, "uniform", between)
    monkeypatch.setattr(random, "randint", whole)
    monkeypatch.setattr(random, "choice", lambda options: options[whole(0, len(options) - 1)])
    monkeypatch.setattr(random, "sample", lambda options, count: options)
    monkeypatch.setattr(random, "gauss", lambda mean, deviation: normal)
    # Erasing's noise cannot be matched, so the baseline marks where it would be.
    monkeypatch.setattr(torch, "randn", lambda *shape: torch.full(shape, torch.nan))


def make_config(name, root, *overrides):
    keys = {
        "DATA.ROOT": root,
        "DATA.BACKEND": "opencv",
        "DATA.LOADER_THREADS": 1,
        "TRAIN.BATCH_SIZE": 3,
        "SOLVER.SCHEDULER.TOTAL_EPOCHS": None,
        "SOLVER.SCHEDULER.TOTAL_ITERS": 2,
    }
    words = [word for pair in keys.items() for word in pair]
    return load_config(CONFIGS / f"{name}.yaml", [*words, *overrides])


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


def assert_same_pixels(cfg, images, expected, mean, worst):
    if (erased := expected.isnan()).any():
        assert images[erased].std() == pytest.approx(1, abs=0.05)
    levels = torch.tensor(cfg.DATA.PIXEL_STD)[:, None, None]
    levels *= 1 if cfg.DATA.FORMAT.IMAGE.endswith("255") else 255
    assert (images.shape, images.dtype) == (expected.shape, expected.dtype)
    ours, theirs = (images * levels)[~erased], (expected * levels)[~erased]
    assert_levels(ours, theirs, mean=mean, worst=worst + 0.01)


def assert_same_stacks(targets, expected):
    assert set(targets[0].keys()) - {"camera"} == set(expected)  # training does not read it
    for key, tensor in expected.items():
        ours = targets.stacked(key)
        if key in ("mask", "parsing", "uv_mask"):
            assert_same_map(ours, tensor)
        else:
            torch.testing.assert_close(ours, tensor, atol=1e-3, rtol=0, msg=lambda m, k=key: k + m)


def assert_same_map(ours, theirs):
    assert len(theirs.unique()) > 1
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    # torch and OpenCV find the nearest pixel in float32, so ties can fall either way.
    assert (ours != theirs).sum() <= 1e-4 * ours.numel()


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
    assert_same_work(make_config(name, root, *without_jitter()))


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
