"""Boxes, crops and labels, against the definitions worked out point by point."""

import math

import cv2
import numpy as np
import pytest
from comparing import assert_levels
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.stats import kstest
from small_data import pattern
from tracking_helpers import SIZES, built, labels_of, load_crops

from dali_pipes.kernels.densebox import Grid
from pet_loader import tracking
from pet_loader._base.draws import draws_at
from pet_loader.tracking._windows import Windows, draw_windows, uniform_from

DEFAULTS = tracking.RandomCropTransformer.default_hyper_params
quarters = st.integers(-80, 400).map(lambda value: value / 4)
any_box = st.tuples(quarters, quarters, quarters, quarters)


def window_by_definition(image, centre, size, side, fill):
    xs, ys = (c - (side - 1) / 2 + np.arange(size) * (side - 1) / (size - 1) for c in centre)
    grid = np.meshgrid(ys, xs, indexing="ij")
    planes = [
        map_coordinates(plane, grid, order=1, mode="grid-constant", cval=value)
        for plane, value in zip(image.transpose(2, 0, 1).astype(float), fill, strict=True)
    ]
    return np.stack(planes, axis=2).round()


def windows_of(box, count, **config):
    boxes = np.tile(box, (count, 2, 1))
    return draw_windows(boxes, DEFAULTS | config, uniform_from(draws_at(0, range(count))), str)


@given(any_box)
def test_conversions_count_pixels_and_invert_each_other(rect):
    x, y, w, h = rect
    forms = {
        "xywh": [x, y, w, h],
        "xyxy": [x, y, x + w - 1, y + h - 1],
        "cxywh": [x + (w - 1) / 2, y + (h - 1) / 2, w, h],
    }
    for source, target in ((a, b) for a in forms for b in forms if a != b):
        result = getattr(tracking, f"{source}2{target}")([[forms[source]]])
        assert result.dtype == np.float32 and result.tolist() == [[forms[target]]]


def test_a_box_has_four_numbers():
    with pytest.raises(ValueError, match=r"\(..., 4\), got \(5,\)"):
        tracking.xywh2xyxy([1, 2, 3, 4, 5])


@given(quarters, quarters, st.sampled_from([0.5, 1, 2, 17.25, 33, 400]))
def test_a_subwindow_is_bilinear_with_a_truncated_fill(x, y, side):
    image = pattern(60, 40)
    patch = tracking.get_subwindow_tracking(image, (x, y), 9, side, (10.9, 120.5, 250.1))
    expected = window_by_definition(image, (x, y), 9, side, (10, 120, 250))
    assert_levels(patch, expected, mean=0.5, worst=1)


def test_a_mask_takes_its_nearest_pixel_and_keeps_its_type():
    mask = np.arange(1, 13).reshape(3, 4) * 1000
    _, cut = tracking.get_subwindow_tracking(pattern(4, 3), (2.8, 0.9), 3, 5, mask=mask)
    assert cut.tolist() == [[0, 0, 0], [6000, 8000, 0], [0, 0, 0]]


def test_both_crops_are_filled_with_the_templates_mean(backend, tmp_path):
    # The first template's mean, summed in floats, falls just short of its colour.
    templates = [np.full((241, 361, 3), (v, v + 1, v + 2), np.uint8) for v in range(7, 253, 31)]
    templates.append(pattern(50, 70))
    search, paths = pattern(80, 60)[..., ::-1], []
    cv2.imwrite(str(tmp_path / "x.png"), search)
    for row, template in enumerate(templates):
        paths.append([str(tmp_path / f"{row}.png"), str(tmp_path / "x.png")])
        cv2.imwrite(paths[-1][0], template)
    rng = np.random.default_rng(0)
    centres, sides = rng.uniform(-10, 70, (9, 2, 2)), rng.uniform(5, 200, (9, 2))
    centres[0], centres[1], sides[1], sides[2] = -500, 30, 9, 1  # outside; inside; one pixel
    sides[3:, 0] = 150
    windows = Windows(centres, sides, np.zeros((9, 2, 4), np.float32))
    crops = load_crops(paths, windows, SIZES, backend)
    for row, template in enumerate(templates):
        fill = template.sum(axis=(0, 1)) // template[..., 0].size
        for side, (image, size) in enumerate(zip((template, search), SIZES.values(), strict=True)):
            expected = window_by_definition(image, centres[row, side], size, sides[row, side], fill)
            assert_levels(crops[side][row], expected, mean=0.05, worst=1)


def test_zoom_and_shift_are_uniform_and_independent():
    box, span = [100, 100, 119, 119], 40
    windows = windows_of(box, 5000, max_scale_temp=0.1, max_shift_temp=0.2)
    zooms = windows.sides / span * 127 / [127, 303]
    shifts = (109.5 - windows.centres_xy) / windows.sides[..., None] * 2
    values = [np.log(zooms[:, 0]), zooms[:, 1], *shifts.reshape(-1, 4).T]
    highs = [math.log(1.1), 1.3, 0.2, 0.2, 0.4, 0.4]
    for drawn, high in zip(values, highs, strict=True):
        low = 1 / 1.3 if high == 1.3 else -high
        assert kstest(drawn, "uniform", (low, high - low)).pvalue > 0.001
    assert np.abs(np.corrcoef(values) - np.eye(6)).max() < 0.06


def test_attempts_are_repeated_until_the_box_fits():
    boxes = windows_of([0, 0, 19, 19], 2000, max_shift=1.5).boxes[:, 1]
    assert boxes.min() >= 0 and boxes.max() <= 302
    assert len(np.unique(boxes[:, 0])) > 1990 and boxes.min() < 1 and boxes.max() > 301


def test_a_box_that_never_fits_is_cropped_without_augmentation():
    windows = windows_of([0, 0, 299, 9], 3)
    assert (windows.centres_xy == [149.5, 4.5]).all() and (windows.boxes[:, 0, 0] < 0).all()
    np.testing.assert_allclose(windows.sides[:, 0], math.sqrt(455 * 165))


def test_the_transformer_follows_its_seed_and_keeps_other_keys():
    side = {"image": pattern(80, 60), "anno": [20, 20, 40, 45]}

    def boxes(seed):
        crop = built(tracking.RandomCropTransformer, SIZES, seed=seed)
        samples = [crop({"data1": side, "data2": side, "note": 5}) for _ in range(2)]
        assert samples[0]["note"] == 5 and samples[0]["data2"]["image"].shape == (71, 71, 3)
        return [tuple(sample["data2"]["anno"]) for sample in samples]

    assert boxes(1) == boxes(1) and len({*boxes(1), *boxes(2)}) == 4


def test_crop_track_pair_takes_a_fill_masks_and_a_generator():
    image, mask = pattern(40, 30), np.zeros((30, 40), np.uint8)
    mask[5:20, 10:30] = 7
    box, rng = [10, 5, 29, 19], np.random.default_rng(0)
    *_, im_x, bbox_x, mask_z, mask_x = tracking.crop_track_pair(
        image, box, image, box, avg_chans=(1, 2, 3.9), rng=rng, mask_curr=mask
    )
    assert mask_z is None and im_x[0, 0].tolist() == [1, 2, 3]
    np.testing.assert_allclose(tracking.xywh2xyxy(cv2.boundingRect(mask_x)), bbox_x, atol=1.5)


def point_by_definition(x, y, box):
    left, top, right, bottom = x - box[0], y - box[1], box[2] - x, box[3] - y
    if min(left, top, right, bottom) <= 0:
        return [0] * 6
    near, far = min(left, right) * min(top, bottom), max(left, right) * max(top, bottom)
    return [1, math.sqrt(near / (far + 1e-5)), *box]


@given(
    samples=st.lists(st.tuples(any_box, st.booleans()), min_size=1, max_size=3),
    size=st.sampled_from([1, 5, 13]),
)
def test_labels_follow_the_definition(executor, samples, size):
    boxes, negative = zip(*samples, ((11, 3, 59, 70.5), False), strict=True)
    grid = Grid(size=size, offset=3, stride=8)
    labels = labels_of(boxes, negative, grid, executor)
    line = range(3, 3 + 8 * size, 8)
    expected = np.array([[point_by_definition(x, y, b) for y in line for x in line] for b in boxes])
    expected = expected - np.array(negative)[:, None, None] * [1, 0, 0, 0, 0, 0]
    actual = np.concatenate([labels[name] for name in ("cls_gt", "ctr_gt", "box_gt")], axis=2)
    np.testing.assert_allclose(actual, expected.astype(np.float32), atol=1e-6, rtol=0, strict=True)
    for name, values in labels_of(boxes, negative, grid, "numpy").items():
        np.testing.assert_array_equal(labels[name], values, strict=True)


def test_of_several_boxes_the_smallest_wins():
    config = {"score_size": 3, "score_offset": 10, "total_stride": 10}
    boxes = [[15, 15, 25, 25, 5], [5, 5, 25, 40, 2], [0, 0, 1, 1, 9]]
    classes, centreness, regression = tracking.make_densebox_target(boxes, config)
    assert classes.ravel().tolist() == [2, 2, 0, 2, 5, 0, 2, 2, 0]
    assert regression[[4, 0, 2]].tolist() == [boxes[0][:4], boxes[1][:4], [0] * 4]
    np.testing.assert_allclose(centreness[[4, 0, 2], 0], [1, (25 / 450) ** 0.5, 0], atol=1e-6)
    assert tracking.make_densebox_target([boxes[0][:4]], config)[0].sum() == 1
    assert not np.hstack(tracking.make_densebox_target(np.zeros((0, 4)), config)).any()


def test_the_score_grid_follows_from_the_sizes():
    hps = built(tracking.DenseboxTarget, {"score_size": 5, "x_size": 255}).get_hps()
    assert (hps["score_size"], hps["score_offset"]) == (11, 87)
    with pytest.raises(ValueError, match="no score map"):
        built(tracking.DenseboxTarget, {"x_size": 174})
