"""`RandomApply` and `RandomChoice`."""

import numpy as np
import pytest
import torch
from comparing import assert_levels, assert_same_batches
from draws import planned
from loading import RAW_PIXELS, load_all
from small_data import small_coco, write_coco

from pet_loader import ConfigError, make_train_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset, ConcatDataset

TRAIN = {
    "TRAIN": {"BATCH_SIZE": 2},
    "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": 9}},
    "DATA": {"BACKEND": "opencv"},
}


def sized(side):
    return t.Resize([side, side], None, "force_size")


def shares(step):
    sides, counts = np.unique(planned(step).size_wh[:, 0], return_counts=True)
    return dict(zip(sides.tolist(), counts / counts.sum(), strict=True))


def dataset_of(folder, *steps):
    files = write_coco(folder, small_coco([(64, 48), (48, 64)] * 4))
    return COCODataset(*files, ["bbox", "mask"], {}, t.Compose([*steps, t.ToTensor()]))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (t.RandomApply([sized(9)], 0.3), {9: 0.3, 64: 0.7}),
        (t.RandomApply([t.RandomApply([sized(9)])]), {9: 0.25, 64: 0.75}),
        (t.RandomChoice([sized(7), t.Compose([sized(8)])]), {7: 0.5, 8: 0.5}),
        (t.RandomChoice([sized(7), sized(8), sized(9)], [1, 0, 3]), {7: 0.25, 9: 0.75}),
    ],
)
def test_each_alternative_has_its_share(step, expected):
    assert shares(step) == pytest.approx(expected, abs=0.015)


def test_a_container_takes_one_slot_whatever_it_holds():
    after = t.Resize([10, 500], None, "range")
    plain_flip = planned(t.RandomHorizontalFlip(), after).size_wh
    nested = planned(t.RandomApply([t.RandomHorizontalFlip()] * 3), after).size_wh
    np.testing.assert_array_equal(nested, plain_flip)


def test_a_function_inside_leaves_the_fast_path_and_the_draws_as_they_are(tmp_path):
    def steps(*more):
        inner = t.RandomChoice([t.RandomAffine(30), t.Compose([t.RandomHorizontalFlip(), *more])])
        return t.RandomApply(
            [t.Resize([30, 50], None, "range"), inner], 0.8
        ), t.RandomVerticalFlip()

    def unchanged(image, target):
        return image, target

    slow = dataset_of(tmp_path, *steps(unchanged))
    assert "unchanged" in make_train_data_loader(TRAIN, slow).off_fast_path
    pairs = zip(
        load_all(slow, "opencv")[0][1],
        load_all(dataset_of(tmp_path, *steps()), "opencv")[0][1],
        strict=True,
    )
    for target, expected in pairs:
        torch.testing.assert_close(target["bbox"].tensor, expected["bbox"].tensor)


def test_colour_and_erasing_reach_only_the_chosen_samples(backend, tmp_path):
    def changed(before, after):
        dataset = dataset_of(tmp_path)
        untouched = load_all(dataset, backend)[0][0]
        dataset.transforms = t.Compose([*before, t.ToTensor(), *after])
        return (load_all(dataset, backend)[0][0].tensors != untouched.tensors).flatten(1).any(1)

    jittered = changed([t.RandomApply([t.ColorJitter(0.5, 0.5, 0.5, 0.2)])], [])
    assert 1 < jittered.sum() < 7
    assert 1 < changed([], [t.RandomApply([t.RandomErasing(1)])]).sum() < 7


@pytest.mark.gpu
def test_jitter_can_run_in_the_kernel_in_place_of_the_graph(make_loader):
    keys = {"TRAIN__TRANSFORMS": ["resize", "color_jitter", "to_tensor"], **RAW_PIXELS}
    keys |= {"TRAIN__COLOR_JITTER__CONTRAST": 0.4, "TRAIN__COLOR_JITTER__HUE": 0.1}
    in_kernel = next(iter(make_loader(backend="dali-gpu", DATA__GPU_COLOUR_KERNEL=True, **keys)))
    in_graph = next(iter(make_loader(backend="dali-gpu", **keys)))
    assert_levels(in_kernel[0].tensors.cpu(), in_graph[0].tensors.cpu(), mean=0.7, worst=5)


def test_top_down_steps_can_be_chosen(backend, tmp_path):
    def crops(*steps):
        chain = [t.Box2CS(0.75), *steps, t.Affine((24, 32)), t.ToTensor(), t.ExtractTargetTensor()]
        files = write_coco(tmp_path, small_coco([(64, 48)] * 12))
        dataset = COCOInstanceDataset(*files, ["bbox"], {}, t.Compose(chain))
        ((images, targets, _),) = load_all(dataset, backend)
        return images.tensors, torch.stack([target["scale"] for target in targets])

    images, scales = crops(t.RandomApply([t.Scale(0.3), t.Rotate(30), t.ColorJitter(0.5)]))
    plain_images, plain_scales = crops()
    is_scaled = (scales != plain_scales).any(dim=1)
    assert 2 < is_scaled.sum() < 10
    assert ((images - plain_images).abs().flatten(1).amax(1) > 8).tolist() == is_scaled.tolist()


@pytest.mark.parametrize("step", [t.ToTensor(), t.SSD_Resize(9), t.SSD_Init()], ids=type)
def test_a_step_that_all_samples_need_is_refused_inside(step):
    with pytest.raises(ConfigError, match=f"{type(step).__name__} must apply to every sample"):
        planned(t.RandomApply([step]))


def test_inner_settings_are_followed_and_held_against_a_state(tmp_path):
    resize = sized(20)
    dataset = dataset_of(tmp_path, t.RandomApply([resize], 1))
    with make_train_data_loader(TRAIN, dataset) as loader:
        batches = iter(loader)
        assert next(batches)[1][0].size == (20, 20)
        state, resize.min_size = loader.state_dict(), (30, 30)
        assert next(batches)[1][0].size == (30, 30)
    with pytest.raises(ValueError, match="min_size"):
        make_train_data_loader(TRAIN, dataset).load_state_dict(state)


def test_joined_datasets_with_equal_containers_are_planned_together(tmp_path):
    def joined(*sides):
        return ConcatDataset(dataset_of(tmp_path, t.RandomApply([sized(side)])) for side in sides)

    loader = make_train_data_loader(TRAIN, joined(9, 9))
    assert loader.off_fast_path is None
    assert "differ" in make_train_data_loader(TRAIN, joined(9, 10)).off_fast_path
    assert_same_batches(loader, make_train_data_loader(TRAIN, joined(9, 9)))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: t.RandomApply([]), "list of transforms"),
        (lambda: t.RandomApply(["flip"]), "list of transforms"),
        (lambda: t.RandomApply([sized(9)], 1.5), "p takes"),
        (lambda: t.RandomChoice([sized(9)], [1, 2]), "p takes 1 values"),
        (lambda: t.RandomChoice([sized(9)], [0]), "above 0"),
    ],
)
def test_bad_arguments_are_named(make, said):
    with pytest.raises(ConfigError, match=said):
        make()
