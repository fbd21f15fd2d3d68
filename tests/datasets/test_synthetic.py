"""The generated datasets say the truth about their pictures."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as mask_utils

from pet_loader._synthetic import (
    ADE_RGB,
    CIFAR_RGB,
    CIHP_RGB,
    IMAGENET_RGB,
    MARKET_RGB,
    generate,
)

NAMES = [
    *("ade2017_sceneparsing_val", "CIHP_val", "cifar10", "cifar100", "dense_coco_2017_val"),
    *("imagenet1k_2017_val", "lvis_v1_val", "market1501_query"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    generate(folder, NAMES, train=4, val=2)
    return folder


def read(path):
    return np.asarray(Image.open(path))


def nearest_label(pixels, colours):
    distances = np.abs(pixels[..., None, :] - np.array(list(colours.values()))).sum(axis=-1)
    return np.array(list(colours))[distances.argmin(axis=-1)]


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_an_unknown_name_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match=r"MHP-v2_train.*CIHP_train"):
        generate(tmp_path, ["cifar10", "MHP-v2_train"])
    assert not list(tmp_path.iterdir())


def test_a_dataset_does_not_depend_on_the_others(root, tmp_path):
    generate(tmp_path, ["CIHP_train"], train=4, val=2)
    assert [path.name for path in tmp_path.iterdir()] == ["CIHP"]
    assert files(tmp_path / "CIHP") == files(root / "CIHP")


@pytest.mark.parametrize(
    ("images", "maps", "shift", "colours"),
    [
        ("ADE2017/images/training", "ADE2017/annotations/training", -1, ADE_RGB),
        ("CIHP/Training/Images", "CIHP/Training/Category_ids", 0, CIHP_RGB),
    ],
)
def test_label_maps_lie_on_their_colours(images, maps, shift, colours, root):
    paths = list((root / images).iterdir())
    assert len(paths) == 4
    for path in paths:
        stored = read(root / maps / f"{path.stem}.png").astype(int)
        found = nearest_label(read(path)[stored > 0], colours)
        assert np.mean(found == stored[stored > 0] + shift) > 0.98


def test_the_centre_of_a_picture_shows_its_class(root):
    for label, folder in enumerate(sorted((root / "ILSVRC2017/train").iterdir())):
        for pixels in map(read, folder.iterdir()):
            assert (
                nearest_label(pixels[len(pixels) // 2, pixels.shape[1] // 2], IMAGENET_RGB) == label
            )
    for path in (root / "Market-1501-v15.09.15/bounding_box_test").iterdir():
        assert nearest_label(read(path)[64, 32], MARKET_RGB) == int(path.name.split("_")[0])
    file = pickle.loads((root / "CIFAR/cifar-100-python/train").read_bytes())
    centres = file["data"].reshape(80, 3, 32, 32)[:, :, 16, 16]
    assert nearest_label(centres, CIFAR_RGB).tolist() == file["fine_labels"]


def test_left_parts_lie_at_the_larger_x(root):
    parts, humans = (
        read(root / f"CIHP/Training/{k}_ids/0000001.png") for k in ("Category", "Human")
    )
    left, right = (np.nonzero((parts == part) & (humans == 1))[1] for part in (14, 15))
    assert left.min() > right.max()
    people = json.loads((root / "coco/annotations/densepose_coco_train.json").read_text())
    assert {"dp_masks" in person for person in people["annotations"]} == {True, False}
    person = people["annotations"][0]
    right, left = (np.nonzero(mask_utils.decode(hand))[1] for hand in person["dp_masks"][1:3])
    assert left.min() > right.max()
    x, patches = np.array(person["dp_x"]), np.array(person["dp_I"])
    assert x[patches == 4].min() > 128 > x[patches == 3].max()
