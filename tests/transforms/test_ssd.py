import random

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels, rgb
from draws import COUNT, assert_alike, assert_uniform, planned
from loading import Fixed, load_all, load_targets
from PIL import Image
from small_data import pattern, small_coco, write_coco

from dali_pipes.steps import Filter
from pet_loader import transforms as t
from pet_loader._synthetic import COLOURS_RGB
from pet_loader.datasets import COCODataset
from pet_loader.structures import BoxList

PHOTO = cv2.GaussianBlur(pattern(160, 120), (0, 0), 1.2)
FILL = (10, 200, 90)
# Each row's window, the picture's place on the canvas, the canvas, and whether it is mirrored.
WINDOWS = np.array(
    [[0, 0, 160, 120], [5, 9, 120, 100], [0, 0, 160, 120], [3, 2, 60, 50], [0, 4, 99, 90]]
)
INSETS = np.array([[0, 0], [0, 0], [190, 77], [0, 31], [201, 0]])
CANVASES = np.array([[160, 120], [115, 91], [500, 333], [70, 80], [300, 86]])
MIRRORED = np.array([False, True, True, False, True])
OPENCV = [cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_NEAREST, cv2.INTER_LANCZOS4]
# Just above the measured differences that docs/reference/tolerances.md gives, as mean and largest.
LIMITS = {
    "opencv": [(0.2, 1), (0.2, 1), (0.2, 1), (0, 0), (0.2, 5)],
    "dali": [(0.2, 1), (1, 12), (3, 70), (0, 0), (0.5, 8)],
}
LIMITS["native"] = LIMITS["opencv"]


def expanded(tmp_path, backend, *steps):
    """Returns each row through the loader, and its canvas as Pet builds it."""

    def draws(scene):
        count = len(scene)
        t.SSDCropAndExpand(pad_pixel=FILL, mode="rgb255")._apply(
            scene, WINDOWS[:count], INSETS[:count], CANVASES[:count]
        )
        scene.where(MIRRORED[:count]).mirror()

    file, canvases = small_coco([(160, 120)] * len(WINDOWS)), []
    for image, (left, top, right, bottom), inset, size, mirrored in zip(
        file["images"], WINDOWS, INSETS, CANVASES, MIRRORED, strict=True
    ):
        Image.fromarray(PHOTO).save(tmp_path / image["file_name"])
        canvas = Image.new("RGB", tuple(size), FILL)
        canvas.paste(Image.fromarray(PHOTO[top:bottom, left:right]), tuple(inset))
        canvases.append(np.array(canvas.transpose(0) if mirrored else canvas))
    transforms = t.Compose([Fixed(draws), *steps, t.ToTensor()])
    dataset = COCODataset(*write_coco(tmp_path, file), ["bbox"], {}, transforms)
    return zip(map(rgb, load_all(dataset, backend)[0][0]), canvases, strict=True)


@pytest.mark.parametrize("kind", Filter, ids=lambda kind: kind.name)
def test_each_filter_gives_what_building_the_canvas_would(kind, backend, tmp_path):
    resize = Fixed(lambda scene: t.SSD_Resize((97, 89))._resize(scene, np.full(len(scene), kind)))
    mean, worst = LIMITS[backend.split("-")[0]][kind]
    for actual, canvas in expanded(tmp_path, backend, resize):
        assert_levels(
            actual, cv2.resize(canvas, (97, 89), interpolation=OPENCV[kind]), mean=mean, worst=worst
        )


def test_the_general_transforms_can_follow(backend, tmp_path):
    def distort(scene):
        values = {"brightness": 9.5, "contrast": 0.8, "hue": 5, "saturation": 1.2}
        t.SSD_Distort()._distort(scene, **{k: np.full(len(scene), v) for k, v in values.items()})

    for steps in (
        [t.Resize(100, None)],
        [Fixed(distort), t.Resize(100, None), t.RandomHorizontalFlip(1)],
        [],
    ):
        for actual, canvas in expanded(tmp_path, backend, *steps):
            for step in steps:
                canvas, _ = step(canvas)
            assert_levels(
                actual, canvas, mean=2 if len(steps) > 1 else 0.3, worst=8 if len(steps) > 1 else 2
            )


def test_the_canvas_is_not_built():
    plan = planned(
        t.SSD_CROP_EXPAND(0, 1),
        t.SSD_Distort(),
        t.SSD_Mirror(),
        t.SSD_Resize(300),
        boxes=[[9, 9, 50, 40]],
    )
    assert plan.steps[-1].input_wh.max() > 200
    held = plan.steps[1].output_wh
    assert (
        held[:, 1].max() <= 50 and held[plan.steps[-1].opencv_filters != Filter.NEAREST].max() <= 66
    )


def spec_crop(boxes, width, height, rng):
    """The search, one window at a time."""
    while (least := rng.choice([None, 0.1, 0.3, 0.5, 0.7, 0.9, 0])) is not None:
        for _ in range(50):
            s = rng.uniform(0.3, 1)
            q = rng.uniform(max(0.5, s * s), min(2, 1 / s / s)) ** 0.5
            w, h = int(s * q * width), int(s * height / q)
            x, y = rng.randint(0, max(width - w - 1, 0)), rng.randint(0, max(height - h - 1, 0))
            ious, centred = [], []
            for x1, y1, x2, y2 in boxes:
                shared = max(min(x2, x + w) - max(x1, x), 0) * max(min(y2, y + h) - max(y1, y), 0)
                ious.append(shared / ((x2 - x1) * (y2 - y1) + w * h - shared))
                centred.append(x < (x1 + x2) / 2 < x + w and y < (y1 + y2) / 2 < y + h)
            if min(ious) >= least and any(centred):
                return x, y, w, h, sum(centred)
    return 0, 0, width, height, len(boxes)


def test_crops_follow_the_one_by_one_search():
    boxes, rng = [[40, 30, 200, 180], [150, 60, 290, 190]], random.Random(0)
    plan = planned(t.SSD_CROP_EXPAND(prob=0), boxes=boxes, size=(320, 200))
    crop = plan.steps[0]
    ours = np.column_stack([crop.origin_xy, crop.output_wh, plan.kept.reshape(-1, 2).sum(axis=1)])
    theirs = np.array([spec_crop(boxes, 320, 200, rng) for _ in range(3000)])
    for column in range(5):
        assert_alike(ours[:, column], theirs[:, column])


def test_expansions_follow_the_formula():
    plan = planned(t.SSD_CROP_EXPAND(prob=0.7), boxes=[[0, 0, 3000, 2000]], size=(3000, 2000))
    crop, canvas = plan.steps
    growth = canvas.output_wh / crop.output_wh
    grown = (growth > 1).any(axis=1)
    rng = np.random.default_rng(0)
    s = rng.uniform(1, 4, COUNT)
    q = np.sqrt(rng.uniform(np.maximum(0.5, s**-2), np.minimum(2, s**2)))
    assert grown.mean() == pytest.approx(0.7, abs=0.015)
    assert_alike(growth[grown, 0], s * q)
    assert_alike(growth[grown, 1], s / q)
    spare = (canvas.output_wh - crop.output_wh)[:, 0]
    assert_alike(-canvas.origin_xy[spare > 500, 0] / spare[spare > 500], rng.random(COUNT))


def test_samples_without_usable_boxes_stay_as_they_are():
    for boxes in [], [[5, 5, 5.1, 5.1]]:
        plan = planned(t.SSD_CROP_EXPAND(prob=1), boxes=boxes)
        assert (plan.size_wh == (64, 48)).all() and plan.kept.all()


def test_the_other_draws():
    distort, resize = planned(t.SSD_Distort(), t.SSD_Resize(9, True)).steps
    assert_uniform(resize.opencv_filters, range(5))
    assert not planned(t.SSD_Resize(9, False)).steps[0].opencv_filters.any()
    values = (distort.values[..., :2].reshape(-1, 4) - [0, 1, 0, 1]).T
    np.testing.assert_allclose(
        [-values.min(axis=1), values.max(axis=1)], [[32, 0.5, 18, 0.5]] * 2, rtol=0.01
    )
    np.testing.assert_allclose(
        (values != 0).mean(axis=1), [0.5, 0.5, 0.5 * 36 / 37, 0.5], atol=0.015
    )
    np.testing.assert_allclose(np.corrcoef(values != 0), np.eye(4), atol=0.03)


def test_a_mirror_exchanges_labels(executor, tmp_path):
    file = small_coco([(64, 48)] * 12)
    steps = t.Compose([t.SSD_Init(), t.SSD_Mirror([(0, 1)]), t.SSD_ToTensor()])
    dataset = COCODataset(*write_coco(tmp_path, file), ["bbox"], {}, steps, to_remove=1)
    random.seed(0)
    for targets in load_targets(dataset, executor), [target for _, target, _ in dataset]:
        seen = {
            (int(target["label"].tensor), *target["bbox"].tensor[0].tolist()) for target in targets
        }
        assert seen == {(0, 8, 10, 29, 33), (1, 35, 10, 56, 33)}


def test_direct_calls_pass_bgr_arrays_along():
    image, boxes = t.SSD_Init()(Image.fromarray(PHOTO), BoxList([[16, 30, 80, 60]], (160, 120)))
    np.testing.assert_array_equal(image, PHOTO[..., ::-1])
    image, boxes = t.SSD_Resize((80, 40), False)(image, boxes)
    expected = cv2.resize(PHOTO, (80, 40))[..., ::-1]
    np.testing.assert_array_equal(image, expected)
    assert (boxes.size, boxes.bbox[0].tolist()) == ((80, 40), pytest.approx([0.1, 0.25, 0.5, 0.5]))
    image, _ = t.SSD_Normalize([1, 2, 3], [2, 2, 4])(image, boxes)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, (expected - np.array([1, 2, 3])) / [2, 2, 4], atol=1e-5)
    assert torch.equal(t.SSD_ToTensor()(image, boxes)[0], torch.from_numpy(image).permute(2, 0, 1))


def test_boxes_in_0_to_1_cover_their_objects(backend, make_loader):
    steps = ["ssd_init", "ssd_crop_and_expand", "ssd_mirror", "ssd_resize", "ssd_to_tensor"]
    loader, checked = make_loader("ssd", backend, TRAIN__TRANSFORMS=steps), 0
    for images, targets, _ in loader:
        for pixels, target in zip(map(rgb, images), targets, strict=True):
            for box, label in zip(
                target["bbox"].tensor.tolist(), target["label"].tensor.tolist(), strict=True
            ):
                left, top, right, bottom = (round(300 * side) for side in box)
                colour = COLOURS_RGB[loader.dataset.contiguous_id_to_category_id[label]]
                assert (
                    0.5
                    < (np.abs(pixels[top:bottom, left:right] - colour).max(axis=2) < 70).mean()
                    < 0.9
                )
                checked += 1
    assert checked > 40


def test_other_targets_are_refused(make_loader):
    with pytest.raises(TypeError, match=r"SSD_Init cannot transform.*mask"):
        make_loader("ssd", MODEL__HAS_MASK=True)


def test_a_canvas_that_is_shrunk_with_antialiasing_has_pillows_edges(backend, tmp_path):
    insets = np.array([[3, 2], [2, 40], [30, 5], [1, 0]])

    def expand(scene):
        scene.pad(insets[: len(scene)], scene.size_wh + insets[: len(scene)] + 3, (255, 255, 255))

    steps = t.Compose([Fixed(expand), t.Resize([12], 99), t.ToTensor()])
    dataset = COCODataset(*write_coco(tmp_path, small_coco([(64, 48)] * 4)), ["bbox"], {}, steps)
    ((images, _, _),) = load_all(dataset, backend)
    for image, inset in zip(images, insets.tolist(), strict=True):
        canvas = Image.new("RGB", (67 + inset[0], 51 + inset[1]), "white")
        canvas.paste(Image.fromarray(pattern(64, 48)), tuple(inset))
        expected = canvas.resize(image.shape[:0:-1], Image.Resampling.BILINEAR)
        assert_levels(rgb(image), expected, mean=1, worst=2)
