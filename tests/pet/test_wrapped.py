"""Datasets that are built in Python, bare or inside torch's wrappers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from small_data import pattern, small_coco, write_coco
from torch.utils.data import Subset

from pet_loader import DataWarning, load_config, make_test_data_loader, make_train_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ConcatDataset, ImageFolderDataset, ImageFolderList
from pet_loader.samplers._wrapped import item_labels, sizes_of

SIZES = [(64, 48), (48, 64), (60, 40), (40, 60), (50, 50)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    file = small_coco(SIZES)
    file["annotations"].append(file["annotations"][3] | {"id": 99, "category_id": 5})
    files = write_coco(tmp_path_factory.mktemp("coco"), file)
    return COCODataset(*files, ["bbox"], {}, t.ToTensor())


@given(first=st.lists(st.integers(-5, 4), min_size=1, max_size=4), data=st.data())
def test_ids_sizes_and_labels_come_through_any_wrappers(first, data, dataset):
    join = data.draw(st.sampled_from([lambda a, b: a + b, lambda a, b: ConcatDataset([a, b])]))
    items = [idx % 5 for idx in first] + list(range(5))
    second = data.draw(st.lists(st.integers(0, len(items) - 1), min_size=1, max_size=4))
    wrapped, items = Subset(join(Subset(dataset, first), dataset), second), np.take(items, second)

    loader = make_test_data_loader({"DATA": {"FORMAT": {"TARGET": "torchvision"}}}, wrapped)
    assert [int(target["image_id"]) for _, (target,), _ in loader] == (items + 1).tolist()
    assert sizes_of(wrapped).tolist() == [list(SIZES[item]) for item in items]
    expected = [(i, label) for i, item in enumerate(items) for label in range(1 + (item == 3))]
    assert list(zip(*item_labels(wrapped), strict=True)) == expected


def test_an_empty_dataset_says_what_was_dropped(tmp_path):
    file = small_coco()
    for record in file["annotations"]:
        record["iscrowd"] = 1
    with pytest.warns(DataWarning):
        empty = COCODataset(*write_coco(tmp_path, file), ["bbox"], {}, t.ToTensor())
    for given_dataset in empty, Subset(ConcatDataset([empty, empty]), []):
        with pytest.raises(ValueError, match=r"0 samples.*2 of 2 objects.*FILTER\.CROWD") as caught:
            make_train_data_loader({}, given_dataset)
        assert caught.value.kind == "no-samples"


@pytest.fixture
def classes(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.fromarray(pattern(64, 48)).save(tmp_path / name / "1.png")
    return tmp_path


def test_class_crops_are_padded_only_on_request(classes, backend):
    folder = ImageFolderDataset(classes, transforms=t.Compose([t.CenterCrop(20), t.ToTensor()]))

    def side(cfg):
        return next(iter(make_train_data_loader(cfg, folder)))[0].tensors.shape[-1]

    keys = ["DATA.DATASET_TYPE", "image_folder_dataset", "DATA.BACKEND", backend]
    assert side({"DATA": {"BACKEND": backend}}) == side(load_config(overrides=keys)) == 20
    with pytest.warns(DataWarning, match="20 x 20 are padded to a multiple of 32"):
        assert side(load_config(overrides=[*keys, "TRAIN.SIZE_DIVISIBILITY", 32])) == 32


def test_top_down_crops_are_not_padded(make_loader):
    images, _, _ = next(iter(make_loader("pose_heatmap", TRAIN__SCALES=[[60, 80]])))
    assert images.tensors.shape[2:] == (80, 60)


def test_a_subset_of_a_folder_list_gives_the_same_targets(classes):
    subset = Subset(ImageFolderList([classes], t.ToTensor()), [1])
    ((_, (target,), _),) = make_test_data_loader({}, subset, device="cpu")
    assert target["label"].tensor.tolist() == [1]
