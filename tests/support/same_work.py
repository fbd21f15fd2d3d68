"""Fixed draws, and comparisons of our batches with those of the benchmark's other loaders."""

import random

import pytest
import torch
from comparing import assert_levels
from paths import CONFIGS

from pet_loader import load_config
from pet_loader._base.draws import Draws

QUANTILES = 0.11, 0.89


def fix_draws(share, monkeypatch):
    """Puts every draw of both sides at one quantile: each coin is heads, or each is tails."""
    uniform, normal = Draws.uniform, 0.6 - share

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


def assert_same_pixels(cfg, images, expected, mean, worst):
    if (erased := expected.isnan()).any():
        assert images[erased].std() == pytest.approx(1, abs=0.05)
    levels = torch.tensor(cfg.DATA.PIXEL_STD)[:, None, None]
    levels *= 1 if cfg.DATA.FORMAT.IMAGE.endswith("255") else 255
    assert (images.shape, images.dtype) == (expected.shape, expected.dtype)
    ours, theirs = (images * levels)[~erased], (expected * levels)[~erased]
    assert_levels(ours, theirs, mean=mean, worst=worst + 0.01)


def assert_same_stacks(targets, expected):
    assert set(targets[0].keys()) - {"camera", "joints"} == set(expected)  # training reads neither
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
