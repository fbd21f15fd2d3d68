"""On generated photographs, targets still lie on the pixels that they describe."""

import cv2
import numpy as np
import pytest
import torch
from alignment import check_keypoints, near
from comparing import plain, rgb
from hypothesis import example, given, settings
from hypothesis import strategies as st
from loading import load_all, load_targets

from pet_loader import transforms as t
from pet_loader._synthetic import COLOURS_RGB, KEYPOINT_RGB
from pet_loader.datasets import COCODataset

RIM = np.ones((5, 5), np.uint8)  # rasterising, JPEG and resampling blur an edge by this much

steps = st.one_of(
    st.builds(t.Resize, st.just([400, 600]), st.just(900), st.just("range")),
    st.builds(
        t.Resize,
        st.tuples(st.integers(420, 560), st.integers(420, 560)),
        st.none(),
        st.just("force_size"),
    ),
    st.builds(t.RandomHorizontalFlip),
    st.builds(
        t.RandomCrop,
        st.sampled_from([[400, 420], [520, 480]]),
        st.just([0.3, 0.7]),
        st.sampled_from([-1, 128]),
    ),
    st.builds(t.ColorJitter, st.just(0.05), st.just(0.05), st.just(0.05), st.just(0.01)),
)
chains = st.lists(steps, min_size=1, max_size=4, unique_by=type)
EVERYTHING = [
    t.ColorJitter(0.05),
    t.RandomHorizontalFlip(),
    t.RandomCrop([520, 480], [0.3], border=128),
    t.Resize([500, 640], None, "range"),
    t.RandomHorizontalFlip(),
]


def make_dataset(data_root, file, types, chain, **options):
    files = data_root / "coco/val2017", data_root / f"coco/annotations/{file}_val2017.json"
    return COCODataset(*files, types, transforms=t.Compose([*chain, t.ToTensor()]), **options)


def check_objects(pixels, target, category_ids):
    painted = [near(pixels, colour) for colour in (*COLOURS_RGB.values(), *KEYPOINT_RGB.values())]
    painted = np.pad(np.any(painted, axis=0).astype(np.uint8), 5)  # or closing bridges to the edge
    painted = cv2.morphologyEx(painted, cv2.MORPH_CLOSE, RIM)[5:-5, 5:-5]
    painted = cv2.morphologyEx(painted, cv2.MORPH_OPEN, RIM)
    regions = cv2.connectedComponents(painted)[1]
    masks = target["mask"].convert("mask").instances.masks.numpy()
    assert len(masks) == len(target) > 0
    for mask, box, label in zip(masks, target["bbox"].tensor, target["label"].tensor, strict=True):
        inner = cv2.erode(mask, RIM) > 0
        assert near(pixels[inner], COLOURS_RGB[category_ids[int(label)]]).mean() > 0.6
        region = regions == np.bincount(regions[inner]).argmax()
        assert region[inner].mean() > 0.99 and cv2.dilate(mask, RIM)[region].mean() > 0.999
        x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
        found, box = np.array([x, y, x + width, y + height]), box.numpy()
        assert (found[:2] > box[:2] - 2.5).all() and (found[2:] < box[2:] + 2.5).all()
        if (
            box[:2].min() > 0 and (box[2:] < target.size).all()
        ):  # a cut object need not fill its box
            np.testing.assert_allclose(found, box, atol=5)


@settings(max_examples=10)
@example(chain=[*EVERYTHING, t.RandomVerticalFlip()], seed=0, mask_format="poly")
@example(chain=[*EVERYTHING, t.RandomVerticalFlip()], seed=1, mask_format="mask")
@given(chain=chains, seed=st.integers(0, 99), mask_format=st.sampled_from(["poly", "mask"]))
def test_boxes_and_masks_cover_their_objects(chain, seed, mask_format, backend, data_root):
    fields = {"mask": {"mask_format": mask_format}}
    dataset = make_dataset(data_root, "instances", ["bbox", "mask"], chain, ann_fields=fields)
    ((images, targets, _),) = load_all(dataset, backend, MISC={"SEED": seed})
    for image, target in zip(images, targets, strict=True):
        assert target["mask"].mode == mask_format
        check_objects(rgb(image), target, dataset.contiguous_id_to_category_id)


@settings(max_examples=10)
@example(chain=EVERYTHING, seed=0)
@given(chain=chains, seed=st.integers(0, 99))
def test_keypoints_lie_on_their_discs(chain, seed, backend, data_root):
    dataset = make_dataset(data_root, "person_keypoints", ["keypoints"], chain)
    ((images, targets, _),) = load_all(dataset, backend, MISC={"SEED": seed})
    checked = [
        check_keypoints(rgb(image), points)
        for image, target in zip(images, targets, strict=True)
        for points in target["keypoints"].keypoints
    ]
    assert sum(checked) > 20


@given(chain=chains, seed=st.integers(0, 99), to_remove=st.integers(0, 1))
def test_kernels_give_these_same_targets(chain, seed, to_remove, executor, data_root):
    types = ["bbox", "mask", "keypoints"]
    dataset = make_dataset(data_root, "person_keypoints", types, chain, to_remove=to_remove)
    loaded = load_all(dataset, "opencv", MISC={"SEED": seed})[0][1]
    torch.testing.assert_close(
        plain(load_targets(dataset, executor, seed)), plain(loaded), atol=0, rtol=0
    )


@pytest.mark.parametrize("seed", range(2))
def test_heatmaps_peak_on_their_discs(seed, backend, make_loader):
    keys = {
        "DATA__PIXEL_MEAN": [0] * 3,
        "DATA__PIXEL_STD": [1] * 3,
        "DATA__FORMAT__IMAGE": "bgr255",
    }
    checked = 0
    for images, targets, _ in make_loader("pose_heatmap", backend, MISC__SEED=seed, **keys):
        for pixels, target in zip(map(rgb, images), targets, strict=True):
            colours = []
            for heatmap, weight in zip(
                target["keypoints"], target["keypoints_weight"], strict=True
            ):
                assert weight or not heatmap.any()
                row, column = divmod(int(heatmap.argmax()), 48)
                cell = pixels[4 * row - 2 : 4 * row + 3, 4 * column - 2 : 4 * column + 3]
                found = [side for side, colour in KEYPOINT_RGB.items() if near(cell, colour).any()]
                assert len(found) == 1 or heatmap.max() < 1
                colours.append(found[0] if heatmap.max() == 1 else None)
            left, right = set(colours[1::2]) - {None}, set(colours[2::2]) - {None}
            assert colours[0] in ("nose", None) and len(left) == len(right) == 1 and left != right
            checked += sum(colour is not None for colour in colours)
    assert checked > 200
