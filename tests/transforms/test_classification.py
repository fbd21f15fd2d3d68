"""The transforms of classification and re-identification."""

import numpy as np
import pytest
import torch
from comparing import assert_levels, rgb
from draws import COUNT, assert_alike, planned
from loading import Fixed, load_all
from PIL import Image, ImageFilter
from small_data import pattern
from torchvision import transforms as vision
from torchvision.transforms import functional

from pet_loader import transforms as t
from pet_loader._synthetic import CIFAR_RGB, IMAGENET_RGB
from pet_loader.datasets import ImageFolderDataset
from pet_loader.structures import BoxList

PHOTO = Image.fromarray(pattern(160, 120)).filter(ImageFilter.GaussianBlur(1.2))
WINDOWS = np.array([[0, 0, 160, 120], [7, 30, 131, 60], [150, 100, 10, 20], [40, 0, 56, 40]])
# Just above DALI's measured differences from Pillow, as mean and largest. Nearest has ties.
LIMITS = {"bilinear": (0.3, 1), "bicubic": (0.3, 5), "lanczos": (0.4, 5), "nearest": (0.2, 70)}


def load(folder, images, steps, backend):
    (folder / "class").mkdir(exist_ok=True)
    for number, image in enumerate(images):
        image.save(folder / f"class/{number}.png")
    return load_all(ImageFolderDataset(folder, transforms=t.Compose(steps)), backend)[0][0]


@pytest.mark.parametrize("interpolation", LIMITS)
def test_resized_crops_are_torchvisions(interpolation, backend, tmp_path):
    crop = t.RandomResizedCrop((40, 56), interpolation=interpolation)
    draws = Fixed(
        lambda scene: crop._cut(scene, WINDOWS[: len(scene), :2], WINDOWS[: len(scene), 2:])
    )
    images = load(tmp_path, [PHOTO] * len(WINDOWS), [draws, t.ToTensor()], backend)
    mean, worst = LIMITS["bilinear" if backend == "opencv" else interpolation]
    for image, (left, top, width, height) in zip(images, WINDOWS.tolist(), strict=True):
        expected = functional.resized_crop(
            PHOTO, top, left, height, width, [40, 56], vision.InterpolationMode(interpolation)
        )
        assert_levels(rgb(image), expected, mean=mean, worst=worst)


@pytest.mark.parametrize("size", [(500, 375), (900, 90), (30, 800)])
def test_resized_crops_are_drawn_as_torchvisions(size):
    crop = planned(t.RandomResizedCrop(224), size=size).steps[0]
    ours = np.hstack([crop.origin_xy[:, ::-1], crop.output_wh[:, ::-1]])
    torch.manual_seed(0)
    image = Image.new("L", size)
    theirs = np.array(
        [vision.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    )
    for column in range(4):
        assert_alike(ours[:, column], theirs[:, column])


def test_center_crops_are_torchvisions(backend, tmp_path):
    photos = [
        PHOTO.crop((0, 0, *size)) for size in [(50, 40), (51, 43), (53, 41), (47, 90), (21, 36)]
    ]
    images = load(tmp_path, photos, [t.CenterCrop((40, 50)), t.ToTensor()], backend)
    for image, photo in zip(images, photos, strict=True):
        np.testing.assert_array_equal(rgb(image), functional.center_crop(photo, [40, 50]))


def test_they_refuse_boxes():
    with pytest.raises(TypeError, match=r"CenterCrop cannot transform.*bbox"):
        t.CenterCrop(9)(PHOTO, BoxList([[0, 0, 5, 5]], PHOTO.size))


def test_erased_rectangles_are_drawn_as_specified():
    table = planned(t.ToTensor(), t.RandomErasing(0.3), size=(128, 256)).erased
    erased, rng = table[table[:, 2] > 0], np.random.default_rng(0)
    area, aspect = rng.uniform(0.02, 1 / 3, COUNT) * 128 * 256, 0.3 ** rng.uniform(-1, 1, COUNT)
    width, height = np.rint(np.sqrt([area / aspect, area * aspect]))
    fits = (width < 128) & (height < 256)
    assert len(erased) / COUNT == pytest.approx(0.3, abs=0.015)
    assert_alike(erased[:, 2], width[fits])
    assert_alike(erased[:, 3], height[fits])
    assert_alike(erased[:, 0], rng.integers(0, 129 - width[fits]))
    assert (erased[:, :2] + erased[:, 2:4]).max(axis=0).tolist() == [128, 256]


@pytest.mark.parametrize("mode", ["pixel", "rand", "const"])
def test_erasing_fills_one_rectangle(mode, backend, tmp_path):
    steps = [t.ToTensor(), t.Normalize([-99] * 3, [1] * 3), t.RandomErasing(1, mode=mode)]
    regions = []
    for image in load(tmp_path, [PHOTO] * 4, steps, backend):
        rows, columns = (image[0] < 50).nonzero().T
        regions.append(
            image[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].flatten(1)
        )
        assert regions[-1].numel() == (image < 50).sum() > 0.019 * image.numel()
    values = torch.cat(regions, dim=1)
    if mode == "pixel":
        assert_alike(values.ravel(), np.random.default_rng(0).standard_normal(COUNT))
        assert (torch.corrcoef(values) - torch.eye(3)).abs().max() < 0.05
    else:
        assert len(values.unique()) == (12 if mode == "rand" else 1)
        assert mode == "rand" or not values.any()


@pytest.mark.parametrize(("name", "colours"), [("imagenet", IMAGENET_RGB), ("cifar", CIFAR_RGB)])
def test_labels_belong_to_their_images(name, colours, backend, make_loader):
    steps = ["center_crop", "random_horizontal_flip", "to_tensor"]
    keys = {
        "TRAIN__TRANSFORMS": steps,
        "TEST__CENTER_CROP__CROP_SCALES": 4,
        "TRAIN__SIZE_DIVISIBILITY": 0,
    }
    for images, targets, _ in make_loader(name, backend, **keys):
        expected = [colours[label] for label in targets.stacked("label").tolist()]
        assert_levels(images.tensors.flip(1).mean((2, 3)).cpu(), expected, mean=15, worst=40)
