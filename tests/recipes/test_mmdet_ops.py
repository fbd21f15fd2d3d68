"""Our steps against MMDetection's and Albumentations', with the same draws."""

import copy

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels
from loading import load_all
from PIL import Image
from small_data import pattern, small_coco, write_coco
from toolboxes import import_toolbox
from torch_data import both_loaders, coco
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

from pet_loader import ConfigError, DataLoader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset

SIZES = (64, 48), (48, 64), (64, 48), (64, 64)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, file = tmp_path_factory.mktemp("shapes"), small_coco(SIZES)
    file["annotations"] = []
    for number, size in enumerate(SIZES, 1):
        pixels = cv2.GaussianBlur(np.roll(pattern(*size), number, axis=2), (0, 0), 2.5)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        for left, top, side in (2 + 3 * number, 5, 30), (20, 14 + number, 6), (33, 30, 14):
            corners = [left, top, left + side, top, left + side, top + side, left + 1, top + side]
            ids = {"id": len(file["annotations"]) + 1, "image_id": number, "category_id": 1}
            shape = {"bbox": [left, top, side, side], "segmentation": [corners], "area": side**2}
            file["annotations"].append(ids | shape | {"iscrowd": 0})
    return write_coco(folder, file)


def dataset_of(files, steps, kinds=("bbox",)):
    steps = t.Compose([*steps, t.ToTensor()])
    return COCODataset(*files, ann_types=set(kinds), transforms=steps)


def theirs(files, idx):
    """Returns a sample as MMDetection's loading steps leave it."""
    from mmdet.structures.bbox import HorizontalBoxes
    from mmdet.structures.mask import BitmapMasks

    image, target, _ = dataset_of(files, [], ("bbox", "mask"))[idx]
    masks, count = target["mask"].convert("mask").instances.masks.numpy(), len(target)
    return {
        "img": image.permute(1, 2, 0).contiguous().byte().numpy(),
        "img_shape": tuple(image.shape[1:]),
        "gt_bboxes": HorizontalBoxes(target["bbox"].bbox),
        "gt_bboxes_labels": np.zeros(count, np.int64),
        "gt_ignore_flags": np.zeros(count, bool),
        "gt_masks": BitmapMasks(masks, *image.shape[1:]),
    }


# Our step, theirs, the number of others, and how far boxes and pixels may differ.
CASES = {
    "mosaic": (t.Mosaic(size=96), {"Mosaic": {"img_scale": (96, 96)}}, 3, 1e-3, 0.3),
    # MMDetection moves its boxes up to half a pixel otherwise than its pixels.
    "affine": (
        t.YOLOXAffine(64, (0.6, 1.2)),
        {"RandomAffine": {"scaling_ratio_range": (0.6, 1.2)}},
        *(0, 1e-3, 1),
    ),
    "mixup": (
        t.YOLOXMixUp((0.625, 2.125)),
        {"MixUp": {"img_scale": (64, 64), "ratio_range": (0.625, 2.125)}},
        *(1, 1e-3, 0.6),
    ),
    "hsv": (t.RandomHSV(), {"YOLOXHSVRandomAug": {}}, 0, 0, 0.6),
    "letterbox": (
        t.Letterbox((80, 96)),
        {"Resize": {"scale": (80, 80)}, "Pad": {"size": (96, 80), "pad_val": {"img": (114,) * 3}}},
        *(0, 1e-3, 0.3),
    ),
    "jitter": (
        t.LargeScaleJitter(64, (0.5, 2.5)),
        {
            "RandomResize": {"scale": (64, 64), "ratio_range": (0.5, 2.5), "keep_ratio": True},
            "RandomCrop": {"crop_size": (64, 64)},
        },
        *(0, 1e-3, 0.3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_step_gives_mmdets_pixels_and_boxes(files, backend, fraction, monkeypatch, name):
    kinds = import_toolbox("mmdet").datasets.transforms
    monkeypatch.setattr(np.random, "random_sample", lambda: fraction)
    from mmcv.transforms import RandomResize

    step, blocks, others, box_slack, mean = CASES[name]
    results = theirs(files, 3)
    del results["gt_masks"]
    results["mix_results"] = [theirs(files, int(fraction * 4)) for _ in range(others)]
    for kind, options in blocks.items():
        resize = {"resize_type": kinds.Resize} if kind == "RandomResize" else {}
        results = getattr(kinds, kind, RandomResize)(**options, **resize).transform(results)
    ((images, targets, _),) = load_all(dataset_of(files, [step]), backend)
    height, width = images.image_sizes[3]
    pixels = images.tensors[3, :, :height, :width].permute(1, 2, 0)
    assert_levels(pixels, results["img"], mean=mean, worst=2 if name != "affine" else 60)
    expected = results["gt_bboxes"].tensor
    torch.testing.assert_close(targets[3]["bbox"].bbox, expected, atol=box_slack, rtol=0)


@pytest.mark.parametrize("least_area", [300, 5])
def test_copy_paste_gives_mmdets_pixels_boxes_and_masks(
    files, backend, fraction, monkeypatch, least_area
):
    oracle = import_toolbox("mmdet").datasets.transforms.CopyPaste(100, 2, least_area)
    monkeypatch.setattr(np.random, "choice", lambda _, size, replace: np.arange(size))
    step = t.CopyPaste([t.Letterbox(64)], box_slack=2, least_area=least_area)
    dataset = dataset_of(files, [t.Letterbox(64), step], ("bbox", "mask"))
    ((images, targets, _),) = load_all(dataset, backend)

    def padded(idx):
        pad = import_toolbox("mmdet").datasets.transforms.Pad((64, 64), pad_val={"img": (114,) * 3})
        return pad(theirs(files, idx))

    for idx, target in enumerate(targets):
        results = oracle.transform(padded(idx) | {"mix_results": [padded(int(fraction * 4))]})
        shows = results["gt_masks"].areas > 0  # it may keep an object of which nothing is left
        assert np.array_equal(images.tensors[idx].permute(1, 2, 0), results["img"])
        assert np.array_equal(target["mask"].instances.masks, results["gt_masks"].masks[shows])
        assert torch.equal(target["bbox"].bbox, results["gt_bboxes"].tensor[shows])


def test_copy_paste_takes_torchvisions_targets_and_steps(root):
    resize = v2.Resize((40, 50))
    dataset = coco(root, v2.Compose([resize, v2.ToImage()]))
    with pytest.raises(ConfigError, match="boxes and masks"):
        t.CopyPaste()(Image.new("RGB", (4, 4)))
    dataset.transforms.transforms.insert(1, t.CopyPaste([resize]))
    samples = [*DataLoader(dataset, None, sampler=[0, 1, 2] * 4, strict=True, seed=0)]
    assert max(len(target["boxes"]) for _, target in samples) > 3
    for _, target in samples:
        tight = masks_to_boxes(target["masks"]) + torch.tensor([0, 0, 1, 1])
        assert torch.equal(target["boxes"].float(), tight)


@pytest.mark.parametrize("side", [3, 7])
def test_blurs_are_albumentations(root, backend, side):
    import_toolbox("mmpose")
    import albumentations

    for step, oracle in (t.BoxBlur, albumentations.Blur), (t.MedianBlur, albumentations.MedianBlur):
        steps = v2.Compose([v2.RandomEqualize(1), v2.ToImage()])
        (plain,), _ = both_loaders(coco(root, copy.deepcopy(steps)), backend)
        steps.transforms.insert(1, step(side, p=1))
        (blurred,), _ = both_loaders(coco(root, steps), backend)
        for (before, _), (after, _) in zip(plain, blurred, strict=True):
            expected = oracle((side, side), p=1)(image=before.cpu().permute(1, 2, 0).numpy())
            assert_levels(after.cpu().permute(1, 2, 0), expected["image"], mean=0.01, worst=1)


def test_a_hole_is_black_and_as_large_as_drawn(files, backend, fraction):
    ((before, *_),) = load_all(dataset_of(files, []), backend)
    ((after, *_),) = load_all(dataset_of(files, [t.CoarseDropout(sides=(0.25, 0.5))]), backend)
    side = int(64 * (0.25 + fraction / 4))
    corner = int(fraction * (65 - side))
    before.tensors[3, :, corner : corner + side, corner : corner + side] = 0
    assert torch.equal(after.tensors[3], before.tensors[3])
