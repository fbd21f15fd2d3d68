"""Each back end's pixels against Pillow, torchvision and OpenCV, applied step by step."""

import itertools

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels, rgb
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import Fixed, load_all
from PIL import Image
from small_data import pattern, small_coco, write_coco
from torchvision.transforms import functional

from dali_pipes.steps import JITTER
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset

SIZES = [(64, 48), (31, 57), (9, 1), (1, 1)]
FILL = (200, 100, 7)


def load(folder, steps, backend, sizes=SIZES):
    files = write_coco(folder, small_coco(sizes))
    dataset = COCODataset(*files, [], {}, t.Compose([*steps, t.ToTensor()]))
    return [rgb(image) for image in load_all(dataset, backend)[0][0]]


def rows(values, scene):
    return np.array(values)[: len(scene)]


def per_image(values):
    return st.lists(values, min_size=len(SIZES), max_size=len(SIZES))


sides = per_image(st.tuples(st.integers(1, 90), st.integers(1, 90)))
geometry = st.one_of(
    st.tuples(st.just("resize"), sides),
    st.tuples(st.just("mirror"), st.integers(0, 1), per_image(st.booleans())),
    st.tuples(
        st.just("crop"), per_image(st.tuples(st.integers(-20, 40), st.integers(-20, 40))), sides
    ),
)


def planned(name, *values):
    if name == "resize":
        return Fixed(lambda scene: scene.resize(rows(values[0], scene)))
    if name == "mirror":
        return Fixed(lambda scene: scene.where(rows(values[1], scene)).mirror(vertically=values[0]))
    return Fixed(lambda scene: scene.crop(rows(values[0], scene), rows(values[1], scene), FILL))


def with_pillow(image, row, name, *values):
    if name == "resize":
        return image.resize(values[0][row], Image.Resampling.BILINEAR)
    if name == "mirror":
        return image.transpose(values[0]) if values[1][row] else image
    canvas = Image.new("RGB", values[1][row], FILL)
    canvas.paste(image, tuple(-value for value in values[0][row]))
    return canvas


@settings(max_examples=120)
@given(chain=st.lists(geometry, max_size=4))
def test_any_geometry_gives_pillows_pixels(chain, backend, tmp_path):
    loaded = load(tmp_path, [planned(*step) for step in chain], backend)
    resamplings = sum(step[0] == "resize" for step in chain)
    for row, (size, actual) in enumerate(zip(SIZES, loaded, strict=True)):
        image = Image.fromarray(pattern(*size))
        for step in chain:
            image = with_pillow(image, row, *step)
        assert_levels(actual, image, mean=resamplings, worst=2 * resamplings)


ADJUST = [
    functional.adjust_brightness,
    functional.adjust_contrast,
    functional.adjust_saturation,
    functional.adjust_hue,
]
SUBSETS = [subset for n in range(1, 5) for subset in itertools.combinations(JITTER, n)]


@pytest.mark.parametrize("enabled", SUBSETS, ids=lambda s: "".join(c.name[0] for c in s))
@pytest.mark.parametrize("mode", ["bgr255", "rgb255"])
def test_jitter_is_torchvisions_in_every_order(enabled, mode, backend, tmp_path):
    orders = np.array(list(itertools.permutations(enabled)) * 2)
    rng = np.random.default_rng(0)
    factors = rng.uniform([0.6, 0.6, 0.6, -0.5], [1.4, 1.4, 1.4, 0.5], (len(orders), 4))

    def jitter(scene):
        values = np.take_along_axis(factors, orders - 1, axis=1)[:, :, None] * [1, 0]
        scene._recolour(enabled, rows(orders, scene), rows(values, scene))

    steps = [Fixed(jitter), t.ToTensor(), t.Normalize([0] * 3, [1] * 3, mode)]
    files = write_coco(tmp_path, small_coco([(64, 48)] * len(orders)))
    images = load_all(COCODataset(*files, [], {}, t.Compose(steps)), backend)[0][0]
    for actual, order, row_factors in zip(images, orders, factors, strict=True):
        expected = torch.from_numpy(pattern(64, 48)).permute(2, 0, 1) / 255
        for op in order - 1:
            expected = ADJUST[op](expected, row_factors[op])
        actual = actual if mode == "rgb255" else actual.flip(0)
        assert_levels(actual, expected * 255, mean=0.7, worst=5)


def test_jitter_keeps_its_place_among_the_geometry(backend, tmp_path):
    def contrast(scene):
        scene.colour("contrast", 0.5)

    crop, flip = ("crop", [(-9, 4)], [(30, 20)]), ("mirror", 0, [True])
    for before, after in ([crop], [flip]), ([flip], [crop]), ([], [flip, crop]):
        steps = [*(planned(*s) for s in before), Fixed(contrast), *(planned(*s) for s in after)]
        image = Image.fromarray(pattern(64, 48))
        for step in before:
            image = with_pillow(image, 0, *step)
        image = functional.adjust_contrast(image, 0.5)
        for step in after:
            image = with_pillow(image, 0, *step)
        assert_levels(load(tmp_path, steps, backend, SIZES[:1])[0], image, mean=1, worst=1)


@pytest.mark.parametrize("mode", ["rgb", "bgr", "rgb255", "bgr255"])
def test_normalize_and_padding(mode, backend, tmp_path):
    mean, std = np.array([0.1, 0.5, 0.9]), np.array([0.2, 0.3, 2.0])
    steps = t.Compose([t.ToTensor(), t.Normalize(mean, std, mode)])
    dataset = COCODataset(*write_coco(tmp_path, small_coco(SIZES)), [], {}, steps)
    images = load_all(dataset, backend, size_divisible=10)[0][0]
    expected = np.zeros((4, 60, 70, 3))
    for canvas, (width, height) in zip(expected, SIZES, strict=True):
        pixels = pattern(width, height)[..., :: -1 if "bgr" in mode else 1]
        canvas[:height, :width] = (pixels / (1 if "255" in mode else 255) - mean) / std
    np.testing.assert_allclose(images.tensors.permute(0, 2, 3, 1), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("size_divisible", [0, 32])
def test_warp_of_a_window_is_opencvs_of_the_whole_image(size_divisible, backend, tmp_path):
    rng, count, size = np.random.default_rng(1), 40, (24, 40)
    centers, zooms = rng.uniform(-40, 110, (count, 2)), rng.uniform(0.4, 3, count)
    angles, flips = rng.uniform(-180, 180, count), rng.random(count) < 0.5

    def draws(scene):
        scene._shared.instances.center = rows(centers, scene)
        scene._shared.instances.scale = np.outer(1 / rows(zooms, scene), size) / 200
        scene._shared.instances.rotation = rows(angles, scene)
        t.Flip()._mirror(scene, rows(flips, scene))

    smooth = cv2.GaussianBlur(pattern(64, 48), (5, 5), 0)
    file = small_coco([(64, 48)] * count)
    for image in file["images"]:
        Image.fromarray(smooth).save(tmp_path / image["file_name"])
    steps = [Fixed(draws), t.Affine(size), t.ToTensor(), t.ExtractTargetTensor()]
    dataset = COCOInstanceDataset(*write_coco(tmp_path, file), ["bbox"], {}, t.Compose(steps))
    images, shown = load_all(dataset, backend, size_divisible=size_divisible)[0][0], []
    assert images.tensors.shape[2:] == ((64, 32) if size_divisible else (40, 24))
    for image, (x, y), zoom, angle, flip in zip(images, centers, zooms, angles, flips, strict=True):
        center = np.array([63 - x if flip else x, y])
        matrix = cv2.getRotationMatrix2D(center.tolist(), angle, zoom)
        matrix[:, 2] += np.array(size) / 2 - center
        expected = cv2.warpAffine(cv2.flip(smooth, 1) if flip else smooth, matrix, size)
        assert_levels(rgb(image), expected, mean=0.5, worst=8)
        shown.append(expected.any())
    assert 5 < sum(shown) < count - 5  # windows on and wholly off the image both occur
