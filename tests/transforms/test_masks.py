"""Masks after several crops, outlines of any length, and what large sources cost."""

import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from comparing import assert_levels
from hypothesis import given
from hypothesis import strategies as st
from loading import OneByOne, load_all
from PIL import Image
from small_data import pattern, small_coco, write_coco

from dali_pipes.target_plan import Op
from pet_loader import AnnotationError
from pet_loader import transforms as t
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._cpu import render
from pet_loader._cpu.layers import draw_layer
from pet_loader._plan.layers import Geometry
from pet_loader.datasets import COCODataset
from pet_loader.structures import BinaryMaskList, PolygonList
from pet_loader.structures._rings import Rings

SEQUENCES = {
    "two crops": [t.RandomCrop([30, 40], [0]), t.RandomCrop([70, 70], [0])],
    "mirrored between": [
        t.RandomCrop([30, 40], [0]),
        t.RandomHorizontalFlip(),
        t.RandomVerticalFlip(),
        t.RandomCrop([24, 60], [0]),
        t.RandomCrop([50, 50], [0]),
    ],
    "resized between": [t.RandomCrop([24, 32], [0]), t.Resize(48, 0), t.RandomCrop([90, 90], [0])],
    "past the source": [t.RandomCrop([90, 90], [0])],
}


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("name", SEQUENCES)
def test_a_polygon_stays_off_a_crops_padding(name, fast, backend, tmp_path):
    file = small_coco([(64, 48)] * 6)
    for record, image in zip(file["annotations"], file["images"], strict=True):
        record.update(bbox=[0, 0, 64, 48], segmentation=[[-9, -9, 80, -9, 80, 60, -9, 60]])
        Image.new("RGB", (64, 48), "white").save(tmp_path / image["file_name"])
    steps = t.Compose([*SEQUENCES[name], t.ToTensor()])
    dataset = COCODataset(*write_coco(tmp_path, file), ["bbox", "mask"], {}, steps)
    source = (dataset, backend) if fast else (OneByOne(dataset), "opencv")
    ((images, targets, _),) = load_all(*source)
    for image, target in zip(images, targets, strict=True):
        assert target["mask"].mode == "poly" and (image == 0).any()
        assert torch.equal(target["mask"].get_mask_tensor().bool(), image[0] > 0)


@pytest.mark.parametrize("reach", [1e6, 1e9, 3e38])
def test_a_polygon_that_reaches_far_is_drawn(reach):
    strip = [4, 2, reach, 2, reach, 6, 4, 6]
    expected = np.zeros((8, 16), np.uint8)
    expected[2:6, 4:] = 1
    masks = PolygonList([[strip]], (16, 8)).convert_to_binarymask().masks
    np.testing.assert_array_equal(masks[0], expected)
    (layer,) = Geometry(np.zeros((0, 7), np.float32), (16, 8)).polygons(Rings.from_lists([[strip]]))
    assert layer.vertices.max() == 17


def test_a_polygon_that_cannot_be_drawn_is_an_error():
    zigzag = PolygonList([[[0, 0, 1, 1] * 20_000]], (1, 1)).resize((1000, 1000))
    with pytest.raises(AnnotationError, match=r"40,000,000 .*PET_MAX_POLYGON_LENGTH"):
        zigzag.convert_to_binarymask()
    with pytest.raises(AnnotationError, match="coordinate nan"):
        PolygonList([[[0, 0, 5, np.nan, 5, 5]]], (8, 8)).convert_to_binarymask()


@given(seed=st.integers(0, 999), size=st.tuples(st.integers(1, 30), st.integers(1, 30)))
def test_a_layer_holds_only_what_its_output_reads(seed, size):
    pixels = np.pad(np.random.default_rng(seed).integers(0, 2, (120, 150), np.uint8), (9, 31))
    ops = np.array([[Op.SCALE, 0, 0, *size, 0, 0], [Op.CROP, -2, 1, 25, 20, 0, 0]], np.float32)
    geometry, drawn = Geometry(ops, (190, 160)), np.empty((2, 19, 27), np.uint8)
    for layer, out in zip([geometry.labels(pixels), geometry.bitmap(pixels)], drawn, strict=True):
        assert layer.pixels.size <= 4 * out.size and not np.shares_memory(layer.pixels, pixels)
        draw_layer(layer, out)
    scaled = pixels[np.arange(size[1]) * 160 // size[1]][:, np.arange(size[0]) * 190 // size[0]]
    np.testing.assert_array_equal(drawn[0], np.pad(scaled, ((0, 20), (2, 25)))[1:20, :27])
    planes = torch.from_numpy(pixels)[None, None].double()
    blend = torch.nn.functional.interpolate(planes, size[::-1], mode="bilinear")[0, 0]
    blend = np.pad(blend, ((0, 20), (2, 25)))[1:20, :27]
    clear = np.abs(blend - 0.5) > 1e-3
    np.testing.assert_array_equal(drawn[1][clear], (blend > 0.5)[clear])


def test_pending_masks_are_made_one_at_a_time():
    sources, alive = np.random.default_rng(0).integers(0, 2, (5, 48, 64), np.uint8), []

    def plane(position):
        assert all(earlier() is None for earlier in alive)
        alive.append(weakref.ref(made := sources[position].copy()))
        return made

    pending = BinaryMaskList._lazy([lambda i=i: plane(i) for i in range(5)], (64, 48), 0)
    results = [
        masks.transpose(0).resize((32, 20)).crop((3, 4, 30, 18))[[4, 0, 2]]
        for masks in (pending, BinaryMaskList(sources, (64, 48)))
    ]
    assert len(results[0]) == 3 and not alive
    assert torch.equal(pickle.loads(pickle.dumps(results[0])).masks, results[1].masks)
    assert len(alive) == 3


def test_a_crop_of_a_thin_picture_costs_the_crop():
    image = pattern(2000, 1)
    tracemalloc.start()
    crop, _ = t.Compose([t.Resize(256, None), t.CenterCrop(224)])(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * crop.nbytes
    left, right = image[0, 999:1001].astype(float)
    shares = (np.arange(224)[:, None] + 16.5) / 256
    assert_levels(crop[100], left + shares * (right - left), mean=0.5, worst=1)


@given(seed=st.integers(0, 999), side=st.integers(30, 200), crop=st.integers(1, 15))
def test_resizing_only_a_window_gives_the_same_pixels(seed, side, crop):
    flips = t.RandomHorizontalFlip(), t.RandomVerticalFlip()
    steps = t.Compose([t.Resize(side, None), *flips, t.RandomCrop([crop, crop], border=0)])
    results = []
    for threshold in 0, 2**40:
        with pytest.MonkeyPatch.context() as patch, drawing_from(draws_at(seed, [0])):
            patch.setattr(render, "_WHOLE_PIXELS", threshold)
            results.append(steps(pattern(64, 48))[0])
    assert_levels(*results, mean=1, worst=2)
