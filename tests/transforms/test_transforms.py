"""Direct calls, and the distributions of the draws."""

import random

import numpy as np
import pytest
import torch
from draws import COUNT, assert_uniform, planned
from PIL import Image
from small_data import pattern

from pet_loader import build_transforms
from pet_loader import transforms as t
from pet_loader._base.draws import draws_at
from pet_loader.structures import BoxList, KeypointsInstance

IMAGE = Image.fromarray(pattern(64, 48))


def test_streams_are_independent_and_depend_on_the_place_alone():
    draws = draws_at(3, range(COUNT + 1))
    first, second = draws.next_slot(), draws.next_slot()
    values = [
        first.uniform(),
        first.uniform(),
        second.uniform(),
        draws_at(4, range(COUNT + 1)).next_slot().uniform(),
    ]
    series = [*(v[:-1] for v in values), *(v[1:] for v in values)]
    assert np.abs(np.corrcoef(series) - np.eye(8)).max() < 0.03
    assert draws_at(3, [77]).next_slot().uniform() == values[0][77]


def test_resize_draws():
    assert_uniform(planned(t.Resize([10, 13], None, "range")).size_wh[:, 1], range(10, 14))
    assert_uniform(planned(t.Resize([10, 13], None)).size_wh[:, 1], [10, 13])
    assert_uniform(planned(t.Resize(1, None, "scale_factor", [0.3, 2])).size_wh[:, 0], [19, 128])
    assert t.Resize([10, 30], 5, "force_size").get_size((64, 48)) == (10, 30)
    assert t.Resize(800, 1333).get_size((640, 213)) == (444, 1334)
    assert [t.Resize(800, 1333, to_remove=n).get_size((640, 480))[1] for n in (0, 1)] == [
        1067,
        1066,
    ]
    assert t.Resize(800, 100).get_size((1, 5000)) == (5000, 1)


def test_a_resize_subclass_may_have_its_own_rule():
    class Halve(t.Resize):
        def get_size(self, size):
            return size[1] // 2, size[0] // 2

    assert Halve(1, None)(IMAGE)[0].size == (32, 24)


def test_flip_draws():
    mirrors = planned(t.RandomHorizontalFlip(0.2), t.RandomFlip("vertical")).steps[0].mirror_xy
    assert [*mirrors.mean(axis=0), mirrors.all(axis=1).mean()] == pytest.approx(
        [0.2, 0.5, 0.1], abs=0.015
    )


def test_jitter_draws():
    (step,) = planned(t.ColorJitter(1.5, None, 0.4, 0.1)).steps
    assert_uniform(step.codes @ [100, 10, 1], [134, 143, 314, 341, 413, 431])
    values = [step.values[step.codes == op, 0] for op in step.uses]
    quantiles = np.quantile(values, [0, 0.5, 1], axis=1).T
    np.testing.assert_allclose(
        quantiles, [[0, 1.25, 2.5], [0.6, 1, 1.4], [-0.1, 0, 0.1]], atol=0.03
    )
    assert not planned(t.ColorJitter()).steps


@pytest.mark.parametrize(
    ("crop_hw", "border", "lefts", "tops"),
    [
        ((40, 60), -1, range(5), range(9)),
        ((52, 70), -1, range(-6, 1), range(-4, 1)),
        ((20, 20), 100, range(15, 30), range(2, 27)),
    ],
)
def test_crop_positions(crop_hw, border, lefts, tops):
    origin = planned(t.RandomCrop([crop_hw], border=border)).steps[0].origin_xy
    assert_uniform(origin[:, 0], lefts)
    assert_uniform(origin[:, 1], tops)


def test_a_crop_keeps_objects_that_are_mostly_inside_and_redraws_for_one():
    plan = planned(t.RandomCrop([48, 30], [0.75]), boxes=[[0, 0, 20, 9], [44, 0, 64, 9]])
    left, kept = plan.steps[0].origin_xy[:, 0], plan.kept.reshape(-1, 2)
    hit = kept.any(axis=1)
    assert hit.mean() > 0.999
    np.testing.assert_array_equal(kept, np.stack([left <= 5, left >= 29], axis=1))
    centred = planned(t.RandomCrop([48, 30], [0]), boxes=[[0, 0, 20, 9], [0, 0, 64, 48]])
    np.testing.assert_array_equal(centred.kept[::2], centred.steps[0].origin_xy[:, 0] < 10)
    assert not planned(t.RandomCrop([8, 8], [0.9]), boxes=[[0, 0, 64, 48]]).kept.any()


def test_pose_draws():
    steps = t.Box2CS(1, 1.25), t.Scale(0.3), t.Rotate(40), t.Flip(True)
    objects = planned(*steps, boxes=[[0, 0, 1, 1]], pose=True).instances
    scale, turned = objects.scale[:, 0], objects.rotation[objects.rotation != 0]
    assert (scale.min(), scale.max(), turned.min(), turned.max()) == pytest.approx(
        (0.7, 1.3, -80, 80)
    )
    shares = [(scale > 1.2999).mean(), len(turned) / COUNT, (np.abs(turned) < 40).mean()]
    assert shares == pytest.approx([0.159, 0.6, 0.683], abs=0.015)
    assert_uniform(objects.center[:, 0], [0.5, 62.5])


def test_direct_calls_keep_the_images_type_and_the_targets_fields():
    boxes = BoxList([[4, 4, 8, 8], [0, 0, 999, 999]], IMAGE.size)
    boxes.add_field("names", ["small", "huge"])
    steps = t.Compose([t.Resize(96, None), t.RandomHorizontalFlip(1), t.RandomCrop([96, 128])])
    for image in IMAGE, np.asarray(IMAGE):
        result, target = steps(image, boxes)
        assert type(result) is type(image) and np.shape(result) == (96, 128, 3)
        assert (target.bbox.tolist(), target.get_field("names")) == ([[112, 8, 120, 16]], ["small"])
    assert steps(IMAGE, 3)[1] == 3 and len(boxes) == 2


def test_direct_calls_follow_pythons_seed():
    def sizes():
        random.seed(1)
        return [t.Resize([10, 99], None, "range")(IMAGE)[0].size for _ in range(5)]

    assert sizes() == sizes() and len(set(sizes())) > 1


def test_tensors_step_by_step():
    pixels = torch.from_numpy(pattern(64, 48)).permute(2, 0, 1).float()
    tensor, _ = t.ToTensor()(IMAGE)
    assert torch.equal(tensor, pixels.flip(0))
    mean = torch.tensor([0.1, 0.2, 0.3])
    expected = (pixels / 255 - mean[:, None, None]) / 2
    torch.testing.assert_close(t.Normalize(mean, [2] * 3, to_bgr255=False)(tensor)[0], expected)
    torch.testing.assert_close(t.BGR_Normalize(mean, [2] * 3, to_rgb=True)(IMAGE)[0], expected)
    torch.testing.assert_close(t.BGR_Normalize(mean.flip(0), [2] * 3)(IMAGE)[0], expected.flip(0))


@pytest.mark.parametrize(
    ("mode", "mean"), [("bgr255", [30.4, 20, 10]), ("rgb", [0.04, 0.08, 0.118])]
)
def test_a_configured_crop_pads_with_the_mean(mode, mean):
    train = {"TRANSFORMS": ["random_crop"], "RANDOM_CROP": {"CROP_SCALES": [[200, 200]]}}
    steps = build_transforms(
        {"TRAIN": train, "DATA": {"PIXEL_MEAN": mean, "FORMAT": {"IMAGE": mode}}}
    )
    assert max(steps(IMAGE)[0].getcolors(9999))[1] == (10, 20, 30)


def test_an_instance_step_by_step():
    instance = KeypointsInstance(
        [16, 8, 32, 16], (64, 48), 0, ["keypoints"], {"keypoints": [42, 16, 1] * 17}
    )
    image, _ = t.Box2CS(1)(np.asarray(IMAGE), instance)
    assert (instance.center.tolist(), instance.scale.tolist()) == (
        [32, 16],
        pytest.approx([0.2, 0.2]),
    )
    instance.rotation = 90
    for step in t.Affine((80, 80)), t.InstanceOperate("gaussian", 1, (20, 20), (80, 80)):
        image, instance = step(image, instance)
    np.testing.assert_allclose(instance.keypoints.joints[0], [40, 20, 0], atol=1e-4)
    np.testing.assert_array_equal(image[20, 40], pattern(64, 48)[16, 42])
    maps = t.ExtractTargetTensor()(image, instance)[1]["keypoints"]
    assert maps[0, 5, 9:15].tolist() == pytest.approx(
        [0.60653, 1, 0.60653, 0.13534, 0.01111, 0], abs=1e-5
    )


def point():
    return KeypointsInstance([5, 5, 0, 0], (64, 48), 0, image_id=9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: t.Compose([t.Box2CS(1), t.Affine((8, 8))])(IMAGE, point()),
            ValueError,
            "9 has zero",
        ),
        (lambda: t.Affine((8, 8))(IMAGE, point()), ValueError, "after Box2CS"),
        (lambda: t.Box2CS(1)(IMAGE, None), TypeError, "needs a KeypointsInstance"),
        (lambda: t.Resize(8, None)(IMAGE, point()), TypeError, "does not take"),
        (lambda: t.Resize(8, None)(IMAGE, {"boxes": []}), TypeError, "dict target"),
        (lambda: t.Resize(8, None)(IMAGE, torch.ones(1, 4)), TypeError, "Tensor target"),
        (lambda: t.ToTensor()(np.zeros((4, 4, 3))), TypeError, "float64"),
        (lambda: t.InstanceOperate("offset", 2, (8, 8), (8, 8)), AssertionError, "gaussian"),
        (lambda: t.Normalize([0] * 3, [1] * 3, "hsv"), ValueError, "hsv"),
        (lambda: t.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: t.Resize(800, None, "range"), ValueError, "two values"),
    ],
)
def test_misuse_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
