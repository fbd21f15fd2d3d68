"""Steps that choose among a few results, against torchvision and timm.

Each of our results must be one of the oracle's, and nearly each of those must come up.
"""

import copy
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from timm.data import auto_augment
from torch_data import folder
from torchvision import transforms as v1
from torchvision.transforms import v2

from pet_loader import ConfigError, DataLoader
from pet_loader import transforms as t
from pet_loader.transforms._policies import policy_named

BILINEAR, FILL = v2.InterpolationMode.BILINEAR, (124, 116, 104)
BICUBIC = {"interpolation": Image.BICUBIC, "img_mean": FILL, "translate_const": 9}
UNKNOWN = {"Desaturate", "GaussianBlur", "GaussianBlurRand"}
EVERY_OP = sorted(auto_augment.NAME_TO_OP.keys() - UNKNOWN)


def timms(config, **settings):
    is_rand = config.startswith("rand")
    make = auto_augment.rand_augment_transform if is_rand else auto_augment.auto_augment_transform
    return make(config, BICUBIC | settings)


def of_every_op(magnitude):
    ops = auto_augment.rand_augment_ops(magnitude, 1.0, BICUBIC, EVERY_OP)
    return auto_augment.RandAugment(ops, 1)


# The oracle, and our step if that is not the oracle's own object. Pairs of ops warp to the nearest
# pixel, since equalising would magnify the roundings of any other filter.
CASES = {
    "each of timm's ops": (of_every_op(7), None),
    "weights": (timms("rand-m5-n1-tweights"), None),
    "v0": (timms("v0", interpolation=Image.NEAREST), None),
    "RandAugment": (v2.RandAugment(1, 12, interpolation=BILINEAR, fill=FILL), None),
    "older RandAugment": (v1.RandAugment(1, 20), None),
    "TrivialAugmentWide": (v2.TrivialAugmentWide(3, BILINEAR), None),
    "AutoAugment": (v2.AutoAugment(), None),
    "older AutoAugment": (v1.AutoAugment(v1.AutoAugmentPolicy.SVHN), None),
    "channels": (v2.RandomChannelPermutation(), None),
    "distortion": (v2.RandomPhotometricDistort(*[(0.7, 0.7)] * 3, (0.1, 0.1)), None),
    "our RandAugment": (timms("rand-m8-n1-inc1"), policy_named("rand-m8-n1-inc1")),
    "our first RandAugment": (timms("rand-m3-n1-p0.9"), policy_named("rand-m3-n1-p0.9")),
    "our AutoAugment": (
        timms("original", interpolation=Image.NEAREST),
        policy_named("original", interpolation="nearest"),
    ),
    "our grey": (v2.RandomGrayscale(0.5), t.RandomGrayscale(0.5)),
    "our solarize": (v2.RandomSolarize(99), t.RandomSolarize(99)),
    "our blur": (v2.GaussianBlur(5, 1.5), t.GaussianBlur(5, (1.5, 1.5), p=1)),
}

# We round where they truncate, and the second op of a pair may magnify that.
PAIRS = {"v0", "AutoAugment", "older AutoAugment", "our AutoAugment"}


@cache
def oracles_results(step, path, count):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    image = Image.open(path).convert("RGB")
    found = Counter(step(image).tobytes() for _ in range(count))
    pixels = np.array([np.frombuffer(each, np.uint8) for each in found])
    return torch.tensor(pixels).float(), torch.tensor([*found.values()]) / count


@pytest.mark.parametrize("name", CASES)
def test_each_result_is_one_of_the_oracles(root, backend, name):
    oracle, step = CASES[name]
    dataset = folder(root, v2.Compose([step or oracle, v2.PILToTensor()]))
    count = 400 if backend == "opencv" else 60
    loader = DataLoader(dataset, count, sampler=[0] * count, backend=backend, strict=True, seed=0)
    ours = next(iter(loader))[0].cpu().permute(0, 2, 3, 1).flatten(1).float().unique(dim=0)
    theirs, shares = oracles_results(oracle, dataset.samples[0][0], 1500)
    errors = torch.cdist(ours, theirs, p=1) / ours.shape[1]
    most = 6 if name in PAIRS else 1.6
    assert errors.amin(dim=1).max() <= most and errors.amin(dim=1).median() <= 1
    if backend == "opencv":
        assert shares[errors.amin(dim=0) <= most].sum() > 0.9


def test_our_trivial_augment_is_torchvisions(root):
    steps = t.TrivialAugment(), v2.TrivialAugmentWide(interpolation=BILINEAR)
    images = [
        next(
            iter(DataLoader(folder(root, v2.Compose([step, v2.ToImage()])), 900, sampler=[0] * 900))
        )[0]
        for step in steps
    ]
    ours, theirs = ({image.numpy().tobytes() for image in batch} for batch in images)
    assert len(ours & theirs) > 0.55 * len(ours) > 150


@pytest.mark.parametrize(
    "options",
    [
        {"is_training": False},
        {"is_training": True, "no_aug": True, "use_prefetcher": True},
        {"is_training": True, "interpolation": "random", "gaussian_blur_prob": 0.5, "re_prob": 0.5},
        {"is_training": True, "auto_augment": "rand-m9-mstd101-mmax12", "grayscale_prob": 0.2},
    ],
)
def test_timms_pipelines_are_planned_and_keep_their_statistics(root, options):
    dataset = folder(root, timm.data.create_transform(32, **options))
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    ours = next(iter(DataLoader(dataset, 400, sampler=[0] * 400, strict=True)))[0]
    theirs = torch.stack([dataset[0][0] for _ in range(400)])
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for measure in torch.mean, torch.std:
        first, second = (measure(images.float(), (2, 3)) for images in (ours, theirs))
        slack = 4.5 * (first.var(0) + second.var(0)).sqrt() / 20 + 0.01 * second.abs().mean()
        assert ((first.mean(0) - second.mean(0)).abs() <= slack).all()


def test_what_has_no_plan_is_named(root):
    steps = timm.data.create_transform(32, is_training=True, auto_augment="3a")
    assert "has the op Desaturate" in DataLoader(folder(root, steps)).off_fast_path
    for config in "augmix-m5", "rand-w0", "rand-m":
        with pytest.raises(ConfigError, match=f"'{config}' is not known"):
            policy_named(config)


@pytest.mark.parametrize("alphas", [(0.8, 0), (0, 1.0), (0, 0)])
def test_a_mixed_batch_is_timms(fraction, monkeypatch, alphas):
    from scipy.stats import beta

    monkeypatch.setattr(np.random, "beta", lambda a, b: beta.ppf(fraction, a, b))
    batch = torch.rand(6, 3, 21, 30), torch.tensor([0, 4, 2, 2, 1, 3])
    oracle = timm.data.Mixup(*alphas, prob=float(any(alphas)), num_classes=5)
    expected = oracle(*copy.deepcopy(batch))
    as_bytes = t.MixBatch(5, *alphas)([(255 * batch[0]).round().byte(), batch[1]])[0]
    torch.testing.assert_close(tuple(t.MixBatch(5, *alphas)(batch)), expected)
    torch.testing.assert_close(as_bytes.float(), 255 * expected[0], atol=1.01, rtol=0)


def test_a_mix_refuses_other_batches():
    with pytest.raises(ConfigError, match="3 classes, but got labels from 0 to 3"):
        t.MixBatch(3)([torch.rand(2, 3, 4, 4), torch.tensor([0, 3])])
    with pytest.raises(ConfigError, match="one class each"):
        t.MixBatch(3)([[torch.rand(3, 4, 4)], [{}]])
