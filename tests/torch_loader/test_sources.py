"""The datasets that a DataLoader plans, and our transforms among torchvision's."""

import numpy as np
import pytest
import torch
from comparing import assert_same_batches
from PIL import Image
from small_data import small_coco, write_coco
from torch.utils.data import ConcatDataset, Subset, random_split
from torch_data import assert_like_torchs, both_loaders, cifar, coco, folder, records
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2

from pet_loader import (
    AnnotationError,
    BatchCollator,
    DataLoader,
    DataWarning,
    check,
    make_test_data_loader,
)
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ImageFolderList, RecordDataset

SQUARE = v2.Compose([v2.Resize((24, 24)), v2.ToImage()])
FLOATS = v2.ToDtype(torch.float32, scale=True)
wrap = datasets.wrap_dataset_for_transforms_v2


def plain_coco(root, **options):
    return datasets.CocoDetection(root / "images", root / "coco.json", **options)


def one_hot(label):
    return torch.eye(2)[label]


def nested(root):
    halves = random_split(folder(root, SQUARE), [2, 2], torch.Generator().manual_seed(0))
    mirrored = folder(root, v2.Compose([v2.RandomHorizontalFlip(1), *SQUARE.transforms]))
    return Subset(ConcatDataset([halves[1], mirrored, halves[0]]), [7, 0, 3, -1, 2])


MAKERS = {
    "ImageFolder": lambda root: folder(root, SQUARE),
    "target_transform": lambda root: folder(root, SQUARE, target_transform=one_hot),
    "wrapped ImageFolder": lambda root: wrap(folder(root, SQUARE)),
    "CIFAR": lambda root: cifar(SQUARE),
    "ImageFolderList": lambda root: ImageFolderList(root / "images", SQUARE),
    "labelled records": lambda root: RecordDataset(folder(root).samples, transform=SQUARE),
    "nested": nested,
    "plain COCO": lambda root: plain_coco(root, transform=SQUARE),
    "wrapped COCO": lambda root: wrap(plain_coco(root, transforms=SQUARE)),
    "all of COCO": lambda root: wrap(plain_coco(root, transforms=SQUARE), "all"),
    "plain VOC": lambda root: datasets.VOCDetection(root, transform=SQUARE),
    "wrapped VOC": lambda root: wrap(datasets.VOCDetection(root, transforms=SQUARE), "all"),
}


@pytest.mark.parametrize("name", MAKERS)
def test_batches_are_those_of_torchs_loader(root, backend, name):
    stacks = "COCO" not in name and "wrapped VOC" not in name
    loaders = both_loaders(MAKERS[name](root), backend, 3, None if stacks else list)
    assert_like_torchs(*loaders, masks=0.002)


def test_samples_come_singly_without_a_batch_size(root):
    assert_like_torchs(*both_loaders(folder(root, SQUARE), batch_size=None, collate_fn=None))


def test_an_image_without_annotations_has_only_its_id(tmp_path):
    file = small_coco()
    del file["annotations"][0]
    dataset = wrap(datasets.CocoDetection(*write_coco(tmp_path, file), transforms=SQUARE))
    ours, theirs = both_loaders(dataset)
    assert_like_torchs(ours, theirs)
    assert ours[0][0][1] == {"image_id": 1}


def many_objects(folder, steps):
    """Each object's label is in its "area" too. The first image has none."""
    file, rng = small_coco(), np.random.default_rng(0)
    file["images"].append(file["images"][1] | {"id": 3})
    file["annotations"] = []
    for number in range(1, 25):
        points = rng.uniform(0, 30, 2).round(1) + rng.uniform(0, 12, (3, 2)).round(1)
        box = [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
        record = {"id": number, "image_id": 2 + number % 2, "category_id": number, "bbox": box}
        record |= {"segmentation": [points.round(1).ravel().tolist()], "area": 10 * number}
        file["annotations"].append(record)
    plain = datasets.CocoDetection(*write_coco(folder, file), transforms=v2.Compose(steps))
    return wrap(plain, ["boxes", "labels", "masks", "area"])


def test_masks_are_torchvisions_to_the_pixel(tmp_path):
    ours, theirs = both_loaders(many_objects(tmp_path, [v2.ToImage()]))
    for (_, found), (_, expected) in zip(ours[0][1:], theirs[0][1:], strict=True):
        assert torch.equal(found["masks"], expected["masks"])


@pytest.mark.parametrize(
    "steps",
    [
        [t.DropSmallBoxes(5)],
        [t.DropSmallBoxes(5), lambda *pair: pair],  # off the fast path
        [v2.RandomApply([t.CopyPaste()], 1)],
    ],
)
def test_our_steps_take_an_objects_other_entries_along(tmp_path, steps):
    loader = DataLoader(many_objects(tmp_path, [*steps, v2.ToImage()]), collate_fn=list, seed=1)
    assert (loader.off_fast_path is None) == (len(steps) == 1)
    targets = [target for _ in range(3) for ((_, target),) in loader if "boxes" in target]
    assert {len(target["labels"]) for target in targets} - {12}
    for target in targets:
        assert target["area"] == (10 * target["labels"]).tolist()


@pytest.mark.parametrize("key", ["bbox", "segmentation"])
def test_a_faulty_annotation_is_named(tmp_path, key):
    file = small_coco()
    file["annotations"][1][key] = None
    plain = datasets.CocoDetection(*write_coco(tmp_path, file), transforms=SQUARE)
    with pytest.raises(AnnotationError, match="image 2"):
        list(DataLoader(wrap(plain, ["boxes", "masks"]), collate_fn=list))


def test_changes_to_a_dataset_show_in_the_next_epoch(root):
    dataset = folder(root, SQUARE)
    loader = DataLoader(dataset, 4)
    ((before, _),) = loader
    dataset.samples = [(path, 7) for path, _ in dataset.samples[::-1]]
    dataset.transform = v2.Compose([SQUARE, FLOATS])
    ((after, labels),) = loader
    assert labels.tolist() == [7] * 4 and torch.allclose(after.flip(0) * 255, before.float())


def test_a_collate_fn_may_change_plain_annotations(root):
    def spoil(batch):
        return [target[0].pop("bbox") for _, target in batch]

    loader = DataLoader(plain_coco(root, transform=SQUARE), 4, collate_fn=spoil)
    assert list(loader) == list(loader)


def test_moving_pixels_under_plain_annotations_is_a_warning(root):
    with pytest.warns(DataWarning, match="wrap_dataset_for_transforms_v2"):
        DataLoader(plain_coco(root, transforms=SQUARE))


class Shifted(datasets.ImageFolder):
    def __getitem__(self, idx):
        return super().__getitem__(idx)[0], 5


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda root: Shifted(root / "images", SQUARE), "Shifted has its own __getitem__"),
        (lambda root: folder(root, SQUARE, loader=Image.open), "loader of its own"),
        (lambda root: wrap(plain_coco(root, transform=SQUARE)), "not transforms"),
        (lambda root: ConcatDataset([folder(root, SQUARE), cifar(SQUARE)]), "differ"),
        (lambda root: [(torch.zeros(3), 1)] * 4, "list is not among"),
    ],
)
def test_other_datasets_give_what_they_give(root, make, reason):
    dataset = make(root)
    loader = DataLoader(dataset, 4, collate_fn=list)
    assert reason in loader.off_fast_path
    assert_like_torchs(next(iter(loader)), [dataset[i] for i in range(4)])


def unchanged(image, target):
    return image, target


@pytest.mark.parametrize("compose", [v2.Compose, t.Compose])
@pytest.mark.parametrize("make", [coco, records])
def test_our_steps_mix_with_torchvisions_in_either_compose(root, backend, compose, make):
    steps = [
        v2.Pad(2),
        t.RandomHorizontalFlip(1),
        v2.ToImage(),
        t.RandomApply([v2.RandomVerticalFlip(1), t.Resize([40], 100)], 1),
        FLOATS,
    ]
    limits = {"level": 1 / 255, "masks": 0.002}
    assert_like_torchs(*both_loaders(make(root, compose(steps)), backend), **limits)


def test_our_steps_take_an_image_alone_on_either_path(root):
    steps = [t.RandomHorizontalFlip(1), t.CenterCrop(21), v2.ToImage()]
    fast = DataLoader(folder(root, v2.Compose(steps)), 4, strict=True)
    slow = DataLoader(folder(root, v2.Compose([*steps, v2.Lambda(torch.clone)])), 4)
    assert_like_torchs(list(fast), list(slow))


def test_a_mosaic_carries_torchvisions_targets(root):
    dataset = records(root, v2.Compose([t.Mosaic(), v2.ToImage(), v2.SanitizeBoundingBoxes()]))
    (planned,) = DataLoader(dataset, 4, collate_fn=list, strict=True, seed=0)
    for _, target in *planned, dataset[0]:
        assert len({len(target[key]) for key in target if key != "image_id"}) == 1
        for (left, top, right, bottom), mask in zip(
            target["boxes"].tolist(), target["masks"], strict=True
        ):
            inside = mask[
                max(int(top) - 1, 0) : int(bottom) + 2, max(int(left) - 1, 0) : int(right) + 2
            ]
            assert inside.sum() == mask.sum()
    assert max(len(target["boxes"]) for _, target in planned) > 2


def test_a_flip_exchanges_keypoints_or_warns(root):
    flip = v2.Compose([v2.RandomHorizontalFlip(1), v2.ToImage()])
    ((_, target),) = next(iter(DataLoader(records(root, flip), collate_fn=list)))
    assert target["keypoints"][1].tolist() == [[61, 3], [57, 7], [59, 5]]
    assert target["visibility"][1].tolist() == [2, 1, 2]
    with pytest.warns(DataWarning, match="flip_idx"):
        DataLoader(records(root, flip, None))


def pets(root, steps):
    return COCODataset(root / "images", root / "coco.json", {"bbox"}, transforms=t.Compose(steps))


def test_pets_builders_plan_torchvisions_steps_and_move_pets_targets(root, backend):
    steps = [v2.Compose([v2.Resize(30), v2.CenterCrop(15)]), v1.RandomHorizontalFlip(1)]
    dataset = pets(root, [*steps, v1.ToTensor(), v2.Normalize([0.5], [1])])
    cfg = {"TEST": {"IMS_PER_GPU": 4, "SIZE_DIVISIBILITY": 0}, "DATA": {"BACKEND": backend}}
    loader = make_test_data_loader(cfg, dataset)
    assert loader.off_fast_path is None
    expected = BatchCollator()([dataset[i] for i in range(4)])
    assert_same_batches(list(loader), [expected], levels=2 / 255, atol=1e-4)
    assert len(expected[1][0]["bbox"]) == 2  # the small one is cut away


@pytest.mark.parametrize("collate_fn", [None, BatchCollator(32), list])
def test_pets_datasets_give_their_triples(root, collate_fn):
    dataset = Subset(pets(root, [t.RandomHorizontalFlip(1), t.ToTensor()]), [3, 1])
    (batch,) = DataLoader(dataset, 2, collate_fn=collate_fn, strict=True)
    expected = (collate_fn or BatchCollator())([dataset[0], dataset[1]])
    if collate_fn is list:
        batch, expected = BatchCollator()(batch), BatchCollator()(expected)
    assert_same_batches([batch], [expected])
    assert batch[2] == (3, 1)


def test_one_of_torchvisions_steps_leaves_the_draws_of_ours_alone(root):
    def boxes(*first):
        dataset = pets(
            root, [*first, t.RandomHorizontalFlip(), t.Resize([30, 40, 50], 99), t.ToTensor()]
        )
        _, targets, _ = next(iter(make_test_data_loader({"TEST": {"IMS_PER_GPU": 4}}, dataset)))
        return [target["bbox"].bbox.tolist() for target in targets]

    assert boxes(v2.ColorJitter(0.3)) == boxes(v2.ColorJitter(0.3), unchanged) == boxes()


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_tagged_image_is_turned_as_pillow_turns_it(root, tmp_path, backend, suffix):
    (tmp_path / "images/a").mkdir(parents=True)
    for tag in range(1, 9):
        exif = Image.Exif()
        exif[274] = tag
        Image.open(root / "images/a/0.png").save(tmp_path / f"images/a/{tag}.{suffix}", exif=exif)
    assert_like_torchs(*both_loaders(folder(tmp_path, v2.ToImage()), backend), worst=0)


def test_the_transforms_of_weights_are_planned(root, backend):
    steps = ResNet50_Weights.DEFAULT.transforms(crop_size=24, resize_size=28)
    assert_like_torchs(*both_loaders(folder(root, steps), backend), level=1 / 255 / 0.224)


def test_an_image_transform_that_leaves_the_boxes_behind_is_a_warning(root):
    rows = [{"path": "a/0.png", "boxes": [[1, 1, 5, 5]], "labels": [0]}]
    dataset = RecordDataset(rows, root / "images", transform=v2.Compose([v2.Resize(8)]))
    assert "Pass the steps as transforms=" in str(check(dataset))
    with pytest.warns(DataWarning, match="Resize moves the pixels"):
        DataLoader(dataset).off_fast_path  # noqa: B018


def test_a_negative_label_is_a_warning(root):
    with pytest.warns(DataWarning, match="label -1"):
        RecordDataset([{"path": "a/0.png", "label": -1}], root / "images")
