"""Each of torchvision's transforms that has a plan, with its parameters fixed, beside itself."""

import pytest
import torch
from paths import ROOT
from PIL import Image
from torch_data import assert_like_torchs, both_loaders, coco, folder, records
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from pet_loader import ConfigError, DataLoader
from pet_loader.transforms._torchvision import table

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGE, FLOATS = v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
NORMALIZE = v2.Normalize(MEAN, STD)
EXACT = {"mean": 1e-3, "worst": 1e-3}
RESIZED = {"masks": 0.002}
COLOURED = {"mean": 1.2, "worst": 5}  # torchvision truncates 8-bit results, and we round them
# Pixels at the picture's edge, and ties between two nearest ones, may fall to either side.
PICKED = {"mean": 0.5, "worst": 255, "masks": 0.002}
WARPED = {"mean": 0.6, "worst": 8, "masks": 0.002}
UNIT, NORMALIZED = {"level": 1 / 255}, {"level": 1 / 255 / min(STD)}
FILL = {tv_tensors.Image: (9, 80, 200), Image.Image: (200, 9, 80), "others": 0}
TURN = {"degrees": (25, 25), "scale": (1.2, 1.2), "shear": (9, 9, -6, -6), "fill": FILL}

# Steps that follow ToImage, unless they hold it, and how far the results may differ.
CASES = {
    "short side": ([v2.Resize(30)], RESIZED),
    "max_size": ([v2.Resize(40, max_size=50)], RESIZED),
    "only max_size": ([v2.Resize(None, max_size=90)], RESIZED),
    "two sides": ([v2.Resize((33, 80))], RESIZED),
    "on Pillow": ([v2.Resize(30), IMAGE], RESIZED),
    "bicubic": ([v2.Resize(30, InterpolationMode.BICUBIC)], RESIZED | {"worst": 4}),
    "lanczos": ([v2.Resize(30, Image.LANCZOS), IMAGE], RESIZED | {"worst": 4}),
    "nearest": ([v2.Resize((37, 29), InterpolationMode.NEAREST)], PICKED),
    "no antialias": ([v2.Resize(20, antialias=False)], RESIZED),
    "RandomResize": ([v2.RandomResize(41, 42)], RESIZED),
    "RandomShortestSize": ([v2.RandomShortestSize([41], 59)], RESIZED),
    "ScaleJitter": ([v2.ScaleJitter((90, 70), (0.7, 0.7))], RESIZED),
    "CenterCrop": ([v2.CenterCrop((30, 27))], EXACT),
    "CenterCrop that pads": ([v2.Resize((40, 40)), v2.CenterCrop((44, 30))], RESIZED),
    "RandomCrop": (
        [v2.Resize((30, 30)), v2.RandomCrop((36, 34), (1, 2, 3, 4), fill=FILL)],
        RESIZED,
    ),
    "RandomResizedCrop": ([v2.RandomResizedCrop(24, (4, 4), (0.9, 1.1))], RESIZED),
    "RandomIoUCrop": ([v2.RandomIoUCrop(1, 1, 0.1, 9, [0.0])], EXACT),
    "Pad": ([v2.Pad((1, 2, 3, 4), FILL)], EXACT),
    "Pad on Pillow": ([v2.Pad((3, 5), FILL), IMAGE], EXACT),
    "RandomZoomOut": ([v2.RandomZoomOut(FILL, (1.02, 1.02), 1)], EXACT),
    "flips": ([v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)], EXACT),
    "one flip": ([v2.RandomHorizontalFlip(0), v2.RandomVerticalFlip(1)], EXACT),
    "RandomAffine": ([v2.RandomAffine(**TURN)], PICKED),
    "bilinear": ([v2.RandomAffine(**TURN | {"fill": None}, interpolation="bilinear")], WARPED),
    "about a centre": ([v2.RandomAffine(**TURN, center=[20, 11]), IMAGE], PICKED),
    "RandomRotation": ([v2.Resize(50), v2.RandomRotation((-31, -31))], PICKED),
    "quarter turn": ([v2.RandomRotation((90, 90), expand=True)], EXACT | {"atol": 1}),
    "brightness": ([v2.ColorJitter(brightness=(1.3, 1.3))], COLOURED),
    "contrast": ([v2.ColorJitter(contrast=(0.6, 0.6)), IMAGE], COLOURED),
    "saturation": ([FLOATS, v2.ColorJitter(saturation=(1.5, 1.5))], COLOURED | UNIT),
    "hue": ([FLOATS, v2.ColorJitter(hue=(0.2, 0.2))], COLOURED | UNIT),
    "Grayscale": ([v2.Grayscale(), FLOATS, v2.Normalize([0.5], [1])], UNIT),
    "grey as RGB": ([v2.Grayscale(), v2.RGB(), v2.Identity()], {}),
    "RandomGrayscale": ([v2.RandomGrayscale(1)], {}),
    "RandomSolarize": ([v2.RandomSolarize(130, 1)], EXACT),
    "RandomInvert": ([v2.RandomInvert(1)], EXACT),
    "RandomPosterize": ([v2.RandomPosterize(3, 1)], EXACT),
    "RandomEqualize": ([v2.RandomEqualize(1)], EXACT),
    "RandomAutocontrast": ([v2.RandomAutocontrast(1)], {"worst": 1}),
    "sharpness": ([v2.RandomEqualize(1), v2.RandomAdjustSharpness(1.9, 1)], {"worst": 1}),
    "GaussianBlur": ([v2.RandomEqualize(1), v2.GaussianBlur((9, 3), 1.7)], {"worst": 1}),
    "bfloat16": ([v2.ToDtype(torch.bfloat16)], EXACT),
    "sanitised": ([v2.CenterCrop(21), v2.SanitizeBoundingBoxes(2)], EXACT),
    "outside": ([v2.SanitizeBoundingBoxes(min_area=50)], EXACT),
    "clamped": ([v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes()], EXACT),
    "cxcywh": ([v2.Resize(30), v2.ConvertBoundingBoxFormat("CXCYWH")], RESIZED),
    "xywh": ([v2.ConvertBoundingBoxFormat("XYWH"), v2.ToPureTensor()], EXACT),
    "Normalize": ([FLOATS, NORMALIZE], EXACT | NORMALIZED),
    "moved floats": ([FLOATS, NORMALIZE, v2.Resize(30), v2.Pad(2)], RESIZED | NORMALIZED),
    "unscaled": ([v2.ToDtype(torch.float64)], EXACT),
    "half": ([v2.ToDtype(torch.float16, scale=True)], UNIT),
    "by type": ([v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None})], EXACT),
    "back and forth": ([v2.ToPILImage(), v2.PILToTensor()], EXACT),
    "containers": (
        [v2.RandomApply([v2.Pad(1)], 1), v2.RandomChoice([v2.Pad(2), v2.Pad(5)], [0, 1])],
        EXACT,
    ),
    "RandomOrder": ([v2.RandomOrder([v2.Pad(2), v2.Compose([v2.RandomVerticalFlip(1)])])], EXACT),
}


def pipeline(steps):
    return v2.Compose(steps if any(step is IMAGE for step in steps) else [IMAGE, *steps])


@pytest.mark.parametrize("name", CASES)
def test_pixels_and_targets_are_torchvisions(root, backend, name):
    steps, limits = CASES[name]
    for make in coco, records:
        assert_like_torchs(*both_loaders(make(root, pipeline(steps)), backend), **limits)


V1_CASES = {
    "evaluation": (
        [v1.Resize(36), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)],
        NORMALIZED,
    ),
    "reflect": ([v1.Resize((9, 9)), v1.RandomCrop((13, 15), (3, 2), padding_mode="reflect")], {}),
    "exact": (
        [v1.PILToTensor(), v1.Resize((37, 29), InterpolationMode.NEAREST_EXACT)],
        PICKED | {"level": 1},
    ),
    "edge": ([v1.Pad((1, 2, 3, 4), padding_mode="edge")], EXACT),
    "symmetric": ([v1.Pad(5, padding_mode="symmetric"), v1.RandomHorizontalFlip(1)], EXACT),
    "window": ([v1.RandomResizedCrop((20, 30), (4, 4)), v1.RandomVerticalFlip(1)], {}),
    "affine": ([v1.RandomAffine((10, 10), shear=(5, 5), fill=70)], PICKED),
    "expand": ([v1.RandomRotation((20, 20), expand=True, fill=(1, 2, 3))], PICKED),
    "colours": ([v1.ColorJitter((0.8, 0.8)), v1.RandomSolarize(0, 1), v1.Grayscale(3)], COLOURED),
    "containers": (
        [
            v1.RandomApply([v1.RandomGrayscale(1)], 1),
            v1.RandomChoice([v1.Pad(1)]),
            v1.RandomOrder([v1.Pad(2)]),
        ],
        {},
    ),
    "modules": ([v1.PILToTensor(), torch.nn.Sequential(v1.ConvertImageDtype(torch.float32))], UNIT),
}


@pytest.mark.parametrize("name", V1_CASES)
def test_the_first_versions_pixels_are_torchvisions(root, backend, name):
    steps, limits = V1_CASES[name]
    dataset = folder(root, v1.Compose(steps if "level" in limits else [*steps, v1.PILToTensor()]))
    assert_like_torchs(*both_loaders(dataset, backend), **limits)


@pytest.mark.parametrize(
    ("before", "value", "after", "erased"),
    [
        ([], 7, [], [7, 7, 7]),
        ([], (51, 0, 255), [FLOATS], [0.2, 0, 1]),
        ([FLOATS], 1, [v2.Normalize([0.5], [0.25])], [2, 2, 2]),
        ([FLOATS, NORMALIZE], "random", [], None),
    ],
)
def test_erasing_changes_one_rectangle_to_its_value(root, backend, before, value, after, erased):
    erasing = v2.RandomErasing(1, (0.25, 0.25), (1, 1), value)
    (ours,), _ = both_loaders(folder(root, v2.Compose([IMAGE, *before, erasing, *after])), backend)
    for (image, _), (plain, _) in zip(
        ours, folder(root, v2.Compose([IMAGE, *before, *after])), strict=True
    ):
        rows, columns = ((image.cpu() - plain).abs() > 1e-4).any(dim=0).nonzero().T
        patch = image.cpu()[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        assert patch.shape[1:] == (round((plain[0].numel() / 4) ** 0.5),) * 2
        if erased is None:
            assert (patch.mean().item(), patch.std().item()) == pytest.approx((0, 1), abs=0.1)
        else:
            assert torch.allclose(
                patch.float(), torch.tensor(erased).float()[:, None, None], atol=1e-5
            )


class Subclass(v2.Resize):
    pass


def patched():
    step = v2.RandomResize(20, 30)
    step.make_params = lambda _: {"size": [5]}
    return step


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v2.Lambda(lambda value: value)], "Lambda"),
        ([v2.RandomApply([v2.JPEG(50)])], "JPEG"),
        ([Subclass(20)], "Subclass"),
        ([patched()], "RandomResize"),
        ([v2.Resize(20, InterpolationMode.BOX), IMAGE], "Resize uses the filter box"),
        ([FLOATS, v2.Resize(20, InterpolationMode.BICUBIC)], "bicubic on floats"),
        ([FLOATS, NORMALIZE, v2.ColorJitter(0.1)], "ColorJitter changes the colours of floats"),
        ([FLOATS, v2.Pad(1, {tv_tensors.Image: -1, "others": 0})], "beyond 8-bit colours"),
        ([v2.Pad(1, fill=100)], "Pad fills masks with 100"),
        ([v2.Resize(20, InterpolationMode.NEAREST_EXACT)], "nearest-exact on masks"),
        ([v2.RandomErasing(), v2.Resize(20)], "Resize has no plan there"),
        ([v2.RandomApply([FLOATS])], "ToDtype has no plan there"),
        ([v2.ToPureTensor(), v2.Resize(20)], "follows ToPureTensor"),
        ([v2.ConvertBoundingBoxFormat("XYWH"), v2.Resize(20)], "whole numbers as XYWH"),
        ([v2.SanitizeBoundingBoxes(labels_getter=None)], "labels_getter"),
        ([v2.ToPILImage()], "PIL images"),
    ],
)
def test_anything_else_is_named_once_and_goes_to_torch(root, caplog, steps, reason):
    dataset = coco(root, pipeline(steps))
    loader = DataLoader(dataset, batch_size=2, collate_fn=list)
    assert reason in loader.off_fast_path and loader.backend == "torch"
    assert [len(batch) for _ in range(2) for batch in loader] == [2] * 4
    assert caplog.text.count(reason) == 1
    with pytest.raises(ConfigError, match=reason):
        DataLoader(dataset, strict=True)


def test_the_manual_lists_every_transform_as_fast_or_falling_back():
    _, fast, slow, *_ = (ROOT / "docs/reference/torchvision.md").read_text().split("\n## ")
    names = {name for name, kind in vars(v2).items() if isinstance(kind, type)}
    names -= {"Transform", "InterpolationMode", "AutoAugmentPolicy"}
    planned = {*table.ENTRIES, *table.CONTAINERS}
    assert {name for name in names if f"`{name}`" in fast} == planned
    assert {name for name in names if f"`{name}`" in slow} == names - planned
