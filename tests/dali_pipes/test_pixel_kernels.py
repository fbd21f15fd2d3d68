"""The kernels that follow DALI's graph, and the C extension, against the `opencv` executor."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import on_kernels
from native_builds import BUILDS, on_native, on_opencv
from small_data import pattern

from dali_pipes.kernels.pixels import finish_with_kernels
from dali_pipes.program import TensorFormat
from dali_pipes.steps import Border, Filter
from pet_loader import transforms as t
from pet_loader._base.draws import draws_at
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples

PICTURE = cv2.GaussianBlur(pattern(37, 29), (3, 3), 0)
ROWS = 5
SOME = np.array([True, False, True, True, False])

pytestmark = pytest.mark.parametrize(
    "executor", ["emulated", pytest.param("cupy", marks=pytest.mark.gpu), *BUILDS]
)


class Pictures:
    """A dataset of rolled copies of one picture."""

    def _samples(self, items):
        arrays = np.stack([np.roll(PICTURE, 7 * item, axis=1) for item in items])
        size_wh = np.tile(PICTURE.shape[1::-1], (len(items), 1))
        return replace(Samples.pictures(size_wh), arrays=arrays)

    def _member_ranges(self, items):
        return np.zeros_like(items), np.full_like(items, ROWS)


def both_ways(write, executor, seed=0, **form):
    """Returns the kernels' batch and the host's, for all steps of `write(scene, draws)`."""
    items, dataset = np.arange(ROWS), Pictures()
    recording = Recording(dataset._samples(items), Shared(dataset=dataset), items)
    write(t.Scene(recording), draws_at(seed, items))
    program = lower(recording, TensorFormat(**form), size_divisible=4)
    decoding = replace(program, steps=(), output_wh=program.source_wh)

    def run(device, launch):
        decoded = torch.tensor(program.arrays).flatten().to(device)
        return {"batch": finish_with_kernels(program, decoding, decoded, launch)}

    expected = on_opencv(program)
    if executor.startswith("native"):
        return on_native(executor, program)[0], expected
    return on_kernels(executor, run)["batch"], expected


def sizes(draws, low=1, high=70):
    return draws.branch(2).integers(low, high)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest", "lanczos"])
@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_windows_are_pillows(interpolation, executor, seed):
    def write(scene, draws):
        # Odd sides, so that no centre falls between two pixels, where "nearest" may take either.
        scene.where(SOME).resize(sizes(draws.where(SOME), 0, 35) * 2 + 1, interpolation)
        scene.where(draws.uniform() < 0.5).mirror()
        scene.where(draws.uniform() < 0.5).mirror(vertically=True)
        scene.crop(sizes(draws, -9, 9), sizes(draws), (9, 99, 199))

    # A filter that overshoots is clamped between the two passes, whose order Pillow may choose.
    worst = 5 if interpolation in ("bicubic", "lanczos") else 2
    assert_levels(*both_ways(write, executor, seed), mean=0.3, worst=worst)


@pytest.mark.parametrize("kind", Filter, ids=lambda kind: kind.name)
@pytest.mark.parametrize("on_a_canvas", [False, True])
def test_windows_are_opencvs(kind, on_a_canvas, executor):
    def write(scene, draws):
        if on_a_canvas:
            scene.pad(sizes(draws, 0, 30), (71, 61), (200, 30, 90))
        size_wh = np.array([[13, 11], [90, 83], [19, 70], [37, 17], [29, 23]])
        scene._resize(size_wh, opencv_filters=np.full(ROWS, kind))

    # On a canvas the host rounds its Lanczos weights to 1/32 of a pixel.
    worst = 5 if on_a_canvas and kind == Filter.LANCZOS else 2
    assert_levels(*both_ways(write, executor), mean=0.3, worst=worst)


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_warps_are_opencvs(executor, seed):
    affine = t.RandomAffine(
        180, (0.4, 0.4), (0.3, 3), (-30, 30, -30, 30), fill=(1, 99, 250), size=45
    )
    assert_levels(*both_ways(t.RandomApply([affine], 0.7).plan, executor, seed), mean=0.5, worst=8)


@pytest.mark.parametrize("border", Border, ids=lambda border: border.name)
def test_a_shift_with_the_nearest_pixel_pads_as_numpy_does(border, executor):
    def write(scene, draws):
        shifts = np.tile([[1.0, 0, 40], [0, 1, 3]], (ROWS, 1, 1))
        scene._warp(shifts, np.array([84, 68]), (0, 0, 0), kind=Filter.NEAREST, border=border)

    actual, on_host = both_ways(write, executor, bgr=False, dtype="uint8")
    expected = np.pad(PICTURE, [(3, 36), (40, 7), (0, 0)], border.name.lower())
    np.testing.assert_array_equal(actual[0].permute(1, 2, 0), expected)
    torch.testing.assert_close(actual, on_host)


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("brightness", [0, 0.6, 1.9]),
        ("contrast", [0, 0.6, 1.9]),
        ("saturation", [0, 0.6, 1.9]),
        ("hue", [-0.5, -0.13, 0.31]),
        ("solarize", [0, 100.5, 128]),
    ],
)
def test_each_colour_op(op, values, executor):
    actual, expected = both_ways(lambda scene, _: scene.where(SOME).colour(op, values), executor)
    assert_levels(actual, expected, mean=0.05, worst=1)
    assert (actual != both_ways(lambda *_: None, executor)[0]).flatten(1).any(1).tolist() == [*SOME]


@pytest.mark.parametrize("step", [t.ColorJitter(0.4, 0.4, 0.4, 0.3), t.SSD_Distort()], ids=type)
@settings(max_examples=6)
@given(seed=st.integers(0, 999))
def test_colour_ops_in_each_rows_own_order(step, executor, seed):
    assert_levels(*both_ways(step.plan, executor, seed), mean=0.7, worst=5)


@pytest.mark.parametrize("weight", [None, np.linspace(0.1, 0.9, 3 * ROWS)])
def test_patches_that_overlap_or_miss_are_laid_in_order(weight, executor):
    def write(scene, draws):
        others = scene.others(3, draws)
        others.colour("brightness", np.linspace(0.3, 1.5, 3 * ROWS))
        corners = np.random.default_rng(0).integers(-30, 45, (3 * ROWS, 2))
        scene.paste(others, at=corners, weight=weight)

    assert_levels(*both_ways(write, executor), mean=0.05, worst=1)


def test_opencvs_filter_stays_with_its_picture_at_a_paste(executor):
    def write(scene, draws):
        others = scene.others(1, draws)
        scene._resize(np.tile([13, 11], (ROWS, 1)), opencv_filters=np.full(ROWS, Filter.NEAREST))
        scene.paste(others, at=(5, 4))

    actual, on_host = both_ways(write, executor)
    picked, places = on_host[0, :, :11, :13].permute(1, 2, 0).numpy()[..., ::-1], [65536, 256, 1]
    assert np.isin(picked @ places, PICTURE @ places).all()  # no colour is a blend
    torch.testing.assert_close(actual, on_host)


@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize(("dtype", "channels_last"), [("float32", False), ("float16", True)])
def test_the_batch_is_normalised_and_padded(bgr, dtype, channels_last, executor):
    form = {"bgr": bgr, "dtype": dtype, "channels_last": channels_last}
    form |= {"mean": (10, 100, 200), "std": (50, 60, 0.5)}
    actual, expected = both_ways(lambda scene, draws: scene.crop(0, sizes(draws)), executor, **form)
    torch.testing.assert_close(actual, expected, check_stride=executor == "emulated")
