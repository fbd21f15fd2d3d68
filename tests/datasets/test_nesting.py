"""Nestings of `Subset` and `ConcatDataset`, with torch's own item access as the oracle."""

import numpy as np
import pytest
import torch
from comparing import assert_same_batches
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import OneByOne, load_all
from PIL import Image
from small_data import small_coco, write_coco
from torch.utils import data
from torch.utils.data import Subset

from pet_loader import DataWarning, make_test_data_loader, make_train_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.datasets._nested import NestedDataset, flatten
from pet_loader.samplers._wrapped import item_labels, sizes_of

COUNT = 6
TRAINING = {
    "TRAIN": {"BATCH_SIZE": 3},
    "DATA": {"BACKEND": "opencv", "SAMPLER": {"ASPECT_RATIO_GROUPING": []}},
    "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": 4}},
}


def numbered(folder, *steps, first=0, **options):
    """Returns a dataset in which an item's label, and a tenth of its grey level, is its number."""
    folder.mkdir(exist_ok=True)
    file = small_coco([(32 + 2 * i, 32) for i in range(first, first + COUNT)])
    file["categories"] = [{"id": i, "name": str(i)} for i in range(2 * COUNT)]
    for i, (image, record) in enumerate(
        zip(file["images"], file["annotations"], strict=True), first
    ):
        size = image["width"], image["height"]
        record.update(category_id=i, bbox=[0, 0, *size])
        Image.new("RGB", size, (10 * i,) * 3).save(folder / image["file_name"])
    files = write_coco(folder, file, images=False)
    return COCODataset(*files, ["bbox"], {}, t.Compose([*steps, t.ToTensor()]), True, **options)


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    return [numbered(tmp_path_factory.mktemp("leaf"), first=first) for first in (0, COUNT)]


def nested(draw, leaves, depth=3):
    kind = draw(st.sampled_from(["leaf", "subset", "ours", "torch"])) if depth else "leaf"
    if kind == "leaf":
        return draw(st.sampled_from(leaves))
    if kind == "subset":
        inner = nested(draw, leaves, depth - 1)
        indices = draw(st.lists(st.integers(-len(inner), len(inner) - 1), min_size=1, max_size=5))
        return Subset(inner, draw(st.sampled_from([list, np.array, torch.tensor]))(indices))
    parts = [nested(draw, leaves, depth - 1) for _ in range(draw(st.integers(1, 2)))]
    return ConcatDataset(parts) if kind == "ours" else data.ConcatDataset(parts)


@settings(max_examples=25)
@given(st.data())
def test_any_nesting_plans_the_items_that_indexing_gives(leaves, choices):
    dataset = nested(choices.draw, leaves)
    items = [dataset[i] for i in range(len(dataset))]
    labels = [int(target["label"].tensor) for _, target, _ in items]
    nesting = flatten(dataset)
    whole = NestedDataset(nesting, nesting.leaves)
    order = np.array(choices.draw(st.permutations(range(len(dataset)))))
    assert whole._samples(order).labels.tolist() == np.take(labels, order).tolist()
    assert whole._sizes_wh().tolist() == sizes_of(dataset).tolist()
    assert np.array_equal(whole._item_labels(), item_labels(dataset))
    idxs = nesting.indices
    if nesting.joined_idxs is not None:
        idxs = np.where(nesting.joined_idxs < 0, idxs, nesting.joined_idxs)
    assert idxs.tolist() == [idx for *_, idx in items]
    for first, length, item in zip(*whole._member_ranges(order), order, strict=True):
        others = whole._samples(np.arange(first, first + length)).labels.tolist()
        assert others == np.compress(nesting.members == nesting.members[item], labels).tolist()


def test_splits_load_the_same_on_and_off_the_fast_path(backend, tmp_path):
    parts = [numbered(tmp_path / str(i), t.RandomHorizontalFlip(0.5), first=i) for i in (0, COUNT)]
    split, _ = data.random_split(parts[0] + parts[1], [7, 5], torch.Generator().manual_seed(0))
    assert make_test_data_loader({}, split).off_fast_path is None
    slow = load_all(OneByOne(split), "opencv")
    assert_same_batches(load_all(split, backend), slow, levels=2, atol=1e-4)


def labels_of(loader):
    return [target["label"].tensor.tolist() for _, targets, _ in loader for target in targets]


def mixing(folder, how, fast):
    steps = [] if fast else [lambda *both: both]
    if how == "option":
        return numbered(folder, *steps, mosaic_prob=1)
    return numbered(folder, t.Mosaic() if how == "mosaic" else t.MixUp(), *steps)


@pytest.mark.parametrize("how", ["option", "mosaic", "mixup"])
def test_others_come_from_the_subset_on_and_off_the_fast_path(how, tmp_path):
    found = []
    for fast in True, False:
        dataset = mixing(tmp_path, how, fast)
        joined = Subset(Subset(dataset, [4, 1]) + Subset(dataset, [0, 5, 2]), [2, 0, 3, 1])
        loader = make_train_data_loader(TRAINING, joined)
        assert (loader.off_fast_path is None) == fast
        found.append(labels_of(loader))
    assert found[0] == found[1]
    assert {frozenset(labels) for labels in found[0] if len(set(labels)) > 1} == {
        frozenset({1, 4}),
        frozenset({0, 5}),
    }


@pytest.mark.parametrize("fast", [True, False])
def test_a_run_that_drew_from_the_whole_dataset_goes_on_that_way(fast, tmp_path):
    dataset = mixing(tmp_path, "option", fast)

    def loader():
        return make_train_data_loader(TRAINING, Subset(dataset, [0, 1, 2]))

    with pytest.warns(DataWarning, match="outside the Subset, because OneByOne has its own"):
        leaking = labels_of(make_train_data_loader(TRAINING, OneByOne(Subset(dataset, [0, 1, 2]))))
    assert max(map(max, leaking)) > 2
    state = loader().state_dict()
    resumed = loader()
    resumed.load_state_dict(state)
    assert max(map(max, labels_of(resumed))) == 2

    del state["position"]["keeps_splits"]
    for _ in range(2):  # also from a state that the resumed run saves
        resumed = loader()
        with pytest.warns(DataWarning, match="goes on that way"):
            resumed.load_state_dict(state)
        state = resumed.state_dict()
        assert labels_of(resumed) == leaking


class Reversed(data.ConcatDataset):
    def __getitem__(self, idx):
        return super().__getitem__(len(self) - 1 - idx)


def test_a_wrapper_with_its_own_item_access_is_called(leaves):
    loader = make_test_data_loader({}, Subset(Reversed(leaves), [0, 1]))
    assert loader.off_fast_path == "Reversed has its own __getitem__"
    assert labels_of(loader) == [[11], [10]]
    named = type("Named", (Subset,), {"classes": ()})
    assert make_test_data_loader({}, named(leaves[0], [1])).off_fast_path is None


def test_indices_that_are_not_positions_are_left_to_the_dataset(leaves):
    by_name = Subset({"a": 1, "b": 2}, ["b"])
    assert flatten(by_name).leaves == (by_name,)
    loader = make_test_data_loader({}, Subset(leaves[0], [0, COUNT]))
    assert loader.off_fast_path == "Subset has the index 6, outside its dataset of 6 items"
    with pytest.raises(IndexError, match="Index 6 is outside"):
        list(loader)


def test_new_indices_give_a_warning(leaves):
    subset = Subset(leaves[0], [0, 1])
    loader = make_test_data_loader({}, subset)
    subset.indices = [2, 3]
    with pytest.warns(DataWarning, match="indices have changed"):
        assert labels_of(loader) == [[0], [1]]
