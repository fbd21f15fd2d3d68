"""Epochs, seeds, samplers, resuming and bad images, on the fast path and off it."""

import json
import pickle
import random
import shutil
from itertools import count, islice

import numpy as np
import pytest
import torch
from torch.utils import data
from torch_data import cifar, coco, folder
from torchvision.transforms import v2

from pet_loader import DataLoader, DataWarning, ImageError, detr_collate
from pet_loader import samplers as pets

STEPS = [v2.RandomResizedCrop(8), v2.ToImage()]
paths = pytest.mark.parametrize("path", ["fast", "torch"])


def noisy(image):
    return image + random.randrange(9) + np.random.randint(9)


def numbered(path, size=10):
    """Returns a dataset whose labels are its indices."""
    dataset = cifar(v2.Compose(STEPS if path == "fast" else [*STEPS, v2.Lambda(noisy)]))
    dataset.data, dataset.targets = np.resize(dataset.data, (size, 32, 32, 3)), list(range(size))
    return dataset


def listed(batches):
    return [(images.tolist(), labels.tolist()) for images, labels in batches]


def order(batches):
    return [label for _, labels in batches for label in labels.tolist()]


def take(loader, number):
    return listed(islice((batch for _ in count() for batch in loader), number))


@paths
def test_each_epoch_has_another_order_and_other_draws(path):
    shuffled, ordered = (DataLoader(numbered(path), 4, shuffle) for shuffle in (True, False))
    assert (shuffled.off_fast_path is None) == (path == "fast")
    assert isinstance(shuffled, data.DataLoader) and (len(shuffled), shuffled.batch_size) == (3, 4)
    first, second = order(shuffled), order(shuffled)
    assert first != second and sorted(first) == sorted(second) == order(ordered)
    assert listed(ordered) != listed(ordered)
    assert shuffled.stats()["batches"] == 6


@paths
def test_a_run_follows_its_seed_or_else_torchs(path):
    def run(global_seed, **options):
        torch.manual_seed(global_seed)
        return take(DataLoader(numbered(path), 4, shuffle=True, **options), 5)

    assert run(0) == run(0) != run(1)
    assert run(0, seed=5) == run(1, seed=5) != run(0, seed=6)


@paths
def test_set_epoch_chooses_an_epoch(path):
    loader, other = (DataLoader(numbered(path), 4, shuffle=True, seed=0) for _ in range(2))
    epochs = [listed(loader) for _ in range(3)]
    other.set_epoch(1)
    assert [listed(other), listed(other)] == epochs[1:]
    with pytest.raises(ValueError, match="-1"):
        other.set_epoch(-1)


def generator():
    return torch.Generator().manual_seed(3)


class Buckets:
    """A batch sampler of the user's, which draws from Python's generator."""

    def __iter__(self):
        items = random.sample(range(10), 10)
        return iter([items[:1], np.array(items[1:6]), torch.tensor(items[6:]) - 10])

    def __len__(self):
        return 3


ARGUMENTS = {
    "generator": lambda: {"shuffle": True, "generator": generator(), "drop_last": True},
    "weights": lambda: {
        "sampler": data.WeightedRandomSampler(range(10), 11, generator=generator())
    },
    "list": lambda: {"sampler": [9, 9, 0, 4, 2, 1, 1, 3, 8]},
    "shuffle": lambda: {"shuffle": True},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(20), 2, 1), "size": 20},
    "buckets": lambda: {"batch_sampler": Buckets(), "batch_size": 1},
}


def built(kind, path, name):
    arguments = {"batch_size": 4} | ARGUMENTS[name]()
    return kind(numbered(path, arguments.pop("size", 10)), **arguments)


@paths
@pytest.mark.parametrize("name", ["generator", "weights", "list"])
def test_a_sampler_with_its_own_order_gives_torchs_indices(path, name):
    ours, theirs = built(DataLoader, path, name), built(data.DataLoader, path, name)
    assert [order(ours) for _ in range(3)] == [order(theirs) for _ in range(3)]


@paths
@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_resume_goes_on_with_the_next_batch(path, name):
    torch.manual_seed(0)
    expected = take(built(DataLoader, path, name), 8)
    for stop in 0, 1, 3, 4:
        torch.manual_seed(0)
        first, second = built(DataLoader, path, name), built(DataLoader, path, name)
        head = take(first, stop)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert head + take(second, 8 - stop) == expected, stop


def test_a_state_after_a_whole_pass_begins_the_next():
    first, second = (built(DataLoader, "fast", "generator") for _ in range(2))
    listed(first)
    second.load_state_dict(first.state_dict())
    assert listed(second) == listed(first)


def test_the_state_of_another_run_is_refused():
    state = DataLoader(numbered("fast"), 4).state_dict()
    with pytest.raises(ValueError, match="batch size was 4 and is now 2"):
        DataLoader(numbered("fast"), 2).load_state_dict(state)
    with pytest.raises(ValueError, match="not the state of a DataLoader"):
        DataLoader(numbered("fast"), 4).load_state_dict(state | {"position": {}})


@pytest.mark.parametrize("kind", [data.DistributedSampler, pets.DistributedSampler])
def test_only_the_sampler_shards_and_ranks_share_no_draws(monkeypatch, kind):
    def epochs(rank, told=()):
        monkeypatch.setenv("RANK", str(rank))
        loader = DataLoader(
            numbered("fast"), 5, sampler=(sampler := kind(range(10), 2, rank)), seed=0
        )
        runs = [(sampler.set_epoch(epoch), listed(loader))[1] for epoch in told]
        return runs or [listed(loader) for _ in range(3)]

    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = epochs(0), epochs(1)
    for (first,), (second,) in zip(*shares, strict=True):
        assert sorted(first[1] + second[1]) == list(range(10))
    assert shares[0][0][0][1] != shares[0][1][0][1]
    assert epochs(0, [2, 0]) == [shares[0][2], shares[0][0]]
    whole = [
        (monkeypatch.setenv("RANK", r), listed(DataLoader(numbered("fast"), 10, seed=0)))[1]
        for r in "01"
    ]
    assert whole[0][0][1] == whole[1][0][1] and whole[0][0][0] != whole[1][0][0]


@paths
def test_an_endless_sampler_is_read_as_the_run_goes(path):
    endless = (number % 10 for number in count())
    assert order(islice(DataLoader(numbered(path), 1, sampler=endless), 300))[-3:] == [7, 8, 9]


def test_an_index_outside_the_dataset_is_named():
    with pytest.raises(IndexError, match="10, outside a dataset of 10"):
        list(DataLoader(numbered("fast"), sampler=[10]))


def note_dataset(number):
    data.get_worker_info().dataset.targets = [7] * 10


def test_workers_give_the_batches_of_one_process():
    arguments = {"batch_size": 4, "shuffle": True, "seed": 0}
    expected = take(DataLoader(numbered("torch"), **arguments), 6)
    with DataLoader(
        numbered("torch"), num_workers=2, persistent_workers=True, **arguments
    ) as loader:
        assert take(loader, 6) == expected
    assert (
        order(DataLoader(numbered("torch"), 5, num_workers=1, worker_init_fn=note_dataset))
        == [7] * 10
    )


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(7))


def test_an_iterable_dataset_loads_and_resumes():
    first, second = DataLoader(Stream(), 3), DataLoader(Stream(), 3)
    assert next(iter(first)).tolist() == [0, 1, 2]
    second.load_state_dict(first.state_dict())
    assert [batch.tolist() for batch in second] == [[3, 4, 5], [6]]


def test_a_loader_is_pickled_with_its_place_and_takes_an_adapter():
    loader = DataLoader(numbered("fast"), 4, shuffle=True, adapter=tuple)
    assert type(next(iter(loader))) is tuple
    assert listed(pickle.loads(pickle.dumps(loader))) == listed(loader)


@paths
def test_a_bad_image_is_named_or_replaced_from_the_epochs_items(root, tmp_path, path):
    shutil.copytree(root / "images", tmp_path / "images")
    dataset = folder(tmp_path, numbered(path).transform)
    (tmp_path / "images/a/0.png").write_bytes(b"no picture")
    with pytest.raises((ImageError, OSError), match=r"0\.png"):
        list(DataLoader(dataset, 2))
    loader = DataLoader(dataset, 2, sampler=[0, 1] * 4, on_bad_image="skip", seed=0)
    with pytest.warns(DataWarning, match=r"0\.png"):
        assert order(loader) == [0] * 8  # never an image of the other class
    assert loader.stats()["substituted"] >= 4 and len(loader.stats()["bad_files"]) == 1


def test_bad_arguments_are_refused_at_once():
    for arguments in (
        {"backend": "gpu"},
        {"on_bad_image": "drop"},
        {"shuffle": True, "sampler": [0]},
    ):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            DataLoader(numbered("fast"), **arguments)


def test_detrs_batches_are_padded_masked_and_normalised(root, backend):
    dataset = coco(root, v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]))
    batch = next(iter(DataLoader(dataset, 2, collate_fn=detr_collate, backend=backend)))
    assert batch["pixel_values"].shape == (2, 3, 61, 64)
    assert batch["pixel_mask"].sum(dim=(1, 2)).tolist() == [64 * 48, 45 * 61]
    assert not (batch["pixel_values"] * (1 - batch["pixel_mask"][:, None])).any()
    labels = batch["labels"][1]
    assert labels["boxes"][0].tolist() == pytest.approx([21.5 / 45, 18.5 / 61, 27 / 45, 25 / 61])
    assert (labels["class_labels"].tolist(), labels["size"].tolist()) == ([2, 1, 4], [61, 45])
    with pytest.raises(TypeError, match="wrap_dataset_for_transforms_v2"):
        detr_collate([(torch.zeros(3, 4, 4), [])])


@pytest.mark.gpu
@paths
def test_batches_arrive_on_the_gpu(path):
    def collate(samples):
        assert samples[0][0].is_cuda == (path == "fast")
        return torch.stack([image for image, _ in samples]), torch.tensor([n for _, n in samples])

    for collate_fn in None, collate:
        images, labels = next(iter(DataLoader(numbered(path), 4, collate_fn=collate_fn)))
        assert images.is_cuda and labels.is_cuda and labels.tolist() == [0, 1, 2, 3]


@pytest.mark.gpu
def test_a_collate_fn_that_needs_the_cpu_is_told_so():
    def as_arrays(samples):
        return [image.numpy() for image, _ in samples]

    with pytest.raises(RuntimeError, match="as_arrays fails because its samples are on a GPU"):
        list(DataLoader(numbered("fast"), collate_fn=as_arrays))
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(numbered("fast"), collate_fn=lambda _: 1 / 0))


@paths
def test_what_a_collate_fn_and_an_adapter_draw_follows_the_seed_and_resumes(path):
    def made():
        draw = {
            "collate_fn": lambda _: torch.rand(()).item(),
            "adapter": lambda x: x + random.random(),
        }
        return DataLoader(numbered(path), 2, seed=3, **draw)

    whole, begun, resumed = list(made()), made(), made()
    assert list(islice(begun, 2)) == whole[:2] and len(set(whole)) == 5
    resumed.load_state_dict(begun.state_dict())
    assert list(resumed) == whole[2:]
