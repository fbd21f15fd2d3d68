"""The steps of super-resolution, denoising, GANs and matting, planned and one by one."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from loading import on_kernels, work_of
from mmagic_data import write_images
from openmmlab_helpers import assert_same, differ, one_by_one, take
from PIL import Image
from scipy import stats

from dali_pipes.kernels.unpack import normal_noise
from pet_loader.generative import Resize
from pet_loader.openmmlab import build_dataloader

BOTH = ["img", "gt"]
GAUSSIAN = {"noise_type": ["gaussian"], "noise_prob": [1], "gaussian_sigma": [5, 25]}
NOISE = {"type": "RandomNoise", "keys": ["img"]}
NOISE["params"] = GAUSSIAN | {"gaussian_gray_noise_prob": 0.5}
SCALE = {"type": "SetValues", "dictionary": {"scale": 2}}
TRANSPOSE = {"type": "RandomTransposeHW", "keys": BOTH}
# How the images are loaded, and the steps that follow.
PIPELINES = {
    "patches": ({}, [SCALE, {"type": "PairedRandomCrop", "gt_patch_size": 12}, TRANSPOSE]),
    "transposed": ({}, [{"type": "Flip", "keys": BOTH}, TRANSPOSE]),
    "grey": ({"color_type": "grayscale"}, [TRANSPOSE]),
    "luma": ({"to_y_channel": True}, []),
    "floats": ({"to_float32": True, "channel_order": "rgb"}, []),
    "noise": ({}, [TRANSPOSE, NOISE]),
    "grey noise": ({"color_type": "grayscale"}, [NOISE]),
    "squares": ({}, [{"type": "RandomCropLongEdge", "keys": BOTH}]),
    "centres": ({}, [{"type": "CenterCropLongEdge", "keys": BOTH}]),
    "window": ({}, [{"type": "FixedCrop", "keys": ["gt"], "crop_size": (7, 9)}]),
    "multiples": ({}, [SCALE | {"dictionary": {"scale": 3}}, {"type": "ModCrop"}]),
    "alike": ({}, [{"type": "CropLike", "target_key": "img", "reference_key": "gt"}]),
    "padded": ({}, [{"type": "NumpyPad", "keys": BOTH, "padding": ((1, 2), (3, 0), (0, 0))}]),
    "copied": ({}, [{"type": "CopyValues", "src_keys": ["gt"], "dst_keys": ["img"]}]),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("restoration")
    write_images(root / "img", (20, 14))
    write_images(root / "gt", (40, 28))
    return root


def block_of(root, load, steps):
    loading = [{"type": "LoadImageFromFile", "key": key, **load} for key in BOTH]
    dataset = {"type": "BasicImageDataset", "data_root": str(root)}
    dataset["data_prefix"] = {"img": "img", "gt": "gt"}
    dataset["pipeline"] = [*loading, *steps, {"type": "PackInputs"}]
    return {"dataset": dataset, "sampler": {"type": "InfiniteSampler"}, "batch_size": 6}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_plan_gives_what_the_steps_give_one_by_one(root, backend, name):
    block = block_of(root, *PIPELINES[name])
    with build_dataloader(block, backend=backend) as loader:
        assert (loader.off_fast_path, loader.backend) == (None, backend)
        batch = next(iter(loader))
    assert_same([batch], take(one_by_one(block), 1), atol=1e-3)


@pytest.mark.parametrize("kind", ["emulated", pytest.param("cupy", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["transposed", "grey", "floats", "noise", "grey noise"])
def test_the_kernel_unpacks_pictures_as_the_host_does(root, kind, name):
    work = work_of(build_dataloader(block_of(root, *PIPELINES[name])), [0, 1, 2, 0, 1, 2])
    generator = torch.Generator().manual_seed(0)
    images = [torch.randint(256, (6, 3, 40, 40), generator=generator).byte() for _ in work.pixels]
    expected = work.targets.on_host([task() for task in work.targets.tasks(kernels=False)], images)

    def run(device, launch):
        return work.targets.on_device([], [each.to(device) for each in images], device, launch)

    results = on_kernels(kind, run)
    assert expected
    assert_same({key: results[key] for key in expected}, expected, atol=1e-3)


def test_paired_patches_show_one_place_and_vary(root):
    first, second = take(block_of(root, *PIPELINES["patches"]), 2)
    assert differ(first, second)
    for small, sample in zip(first["inputs"], first["data_samples"], strict=True):
        shrunk = torch.nn.functional.avg_pool2d(sample.gt_img.float(), 2)
        assert small.shape == (3, 6, 6) and (shrunk - small).abs().mean() < 10


def inputs_of(root, steps):
    return torch.stack(take(block_of(root, {}, steps) | {"batch_size": 24}, 1)[0]["inputs"])


def test_noise_is_normal_and_as_strong_as_asked(root):
    assert stats.kstest(normal_noise(3, (20_000,)), "norm").pvalue > 0.01
    steps = [NOISE | {"params": NOISE["params"] | {"gaussian_sigma": [10, 10]}}]
    noises = inputs_of(root, steps) - inputs_of(root, [])
    assert noises.std() == pytest.approx(10, rel=0.05)
    assert {torch.allclose(noise[0], noise[1], atol=1e-3) for noise in noises} == {True, False}


@pytest.mark.parametrize(
    ("load", "steps", "reason"),
    [
        ({"color_type": "unchanged"}, [], "unchanged"),
        ({}, [NOISE, {"type": "Flip", "keys": BOTH}], "after RandomNoise"),
        ({}, [{"type": "RandomChoice", "transforms": [[TRANSPOSE], []]}], "RandomChoice"),
    ],
)
def test_what_cannot_be_planned_is_named_and_still_loads(root, load, steps, reason):
    with build_dataloader(block_of(root, load, steps)) as loader:
        assert reason in loader.off_fast_path
        assert len(next(iter(loader))["inputs"]) == 6


def test_poisson_noise_grows_with_the_level(root):
    params = {"noise_type": ["poisson"], "noise_prob": [1], "poisson_scale": [1, 1]}
    steps = [NOISE | {"params": params | {"poisson_gray_noise_prob": 0}}]
    clean = inputs_of(root, [])
    noise = inputs_of(root, steps) - clean
    assert noise[clean > 170].std() > 1.3 * noise[clean < 85].std() > 0


def test_trimaps_are_recoded_on_the_fast_path(tmp_path, backend):
    write_images(tmp_path, (12, 8))
    codes = np.random.default_rng(0).integers(3, size=(8, 12))
    Image.fromarray(np.uint8([0, 128, 255])[codes]).save(tmp_path / "trimap.png")
    entries = [{"merged_path": "a.png", "trimap_path": "trimap.png"}]
    (tmp_path / "list.json").write_text(json.dumps(entries))
    pipeline = [
        {"type": "LoadImageFromFile", "key": "merged"},
        {"type": "LoadImageFromFile", "key": "trimap", "color_type": "grayscale"},
        {"type": "FormatTrimap", "to_onehot": False},
        {"type": "PackInputs"},
    ]
    dataset = {"type": "AdobeComp1kDataset", "data_root": str(tmp_path), "ann_file": "list.json"}
    block = {"dataset": dataset | {"pipeline": pipeline}, "sampler": {"type": "DefaultSampler"}}
    with build_dataloader(block, backend=backend) as loader:
        assert loader.off_fast_path is None
        (batch,) = loader
    assert batch["data_samples"][0].trimap.tolist() == [codes.tolist()]


@pytest.mark.parametrize("wrapper", ["RepeatDataset", "ConcatDataset"])
def test_wrappers_are_planned_and_resume(root, wrapper):
    block = block_of(root, *PIPELINES["patches"])
    inner = block["dataset"]
    repeated = {"type": "RepeatDataset", "dataset": inner, "times": 2}
    joined = {"type": "ConcatDataset", "datasets": [inner, repeated]}
    slow = one_by_one(block)["dataset"]
    slow_repeated = repeated | {"dataset": slow}
    fast, slow = {
        "RepeatDataset": (repeated, slow_repeated),
        "ConcatDataset": (joined, joined | {"datasets": [slow, slow_repeated]}),
    }[wrapper]
    expected = take(block | {"dataset": slow}, 2)
    build = partial(build_dataloader, block | {"dataset": fast})
    with build() as loader, build() as resumed:
        assert loader.off_fast_path is None
        assert len(loader.dataset) == {"RepeatDataset": 6, "ConcatDataset": 9}[wrapper]
        batches = iter(loader)
        first = next(batches)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert_same([first, next(iter(resumed))], expected)


@pytest.mark.parametrize("library", ["cv2", "pillow"])
def test_resizing_gives_a_plain_plane_a_channel_axis(library):
    resized = Resize("img", (6, 4), backend=library)({"img": np.full((8, 12), 7, np.uint8)})
    assert_same(resized["img"], np.full((4, 6, 1), 7, np.uint8))
