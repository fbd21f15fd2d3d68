"""What a state must match: the steps however they were given, and never a path."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image
from small_data import pattern, small_coco, write_coco
from torch.utils.data import Subset

from pet_loader import DataWarning, build_transforms, make_train_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ImageFolderList
from pet_loader.engine import _state
from pet_loader.engine._step_facts import step_facts


class Blur:
    def __init__(self, radius, cache_dir="/tmp/a", inner=()):
        self.radius, self.cache_dir, self.inner = radius, cache_dir, inner
        self.calls = 0

    def __call__(self, image, target):
        return image, target


def darken(image, target, by=0):
    return image, target


@pytest.fixture
def coco(tmp_path):
    files = write_coco(tmp_path, small_coco([(64, 48)] * 4))

    def make(*steps, **options):
        return COCODataset(*files, ["bbox"], {}, t.Compose([*steps, t.ToTensor()]), **options)

    return make


def loader_of(dataset, **train):
    cfg = {"TRAIN": {"BATCH_SIZE": 2, **train}, "DATA": {"BACKEND": "opencv"}}
    return make_train_data_loader(cfg, dataset)


def resume(first, second):
    second.load_state_dict(json.loads(json.dumps(first.state_dict(), allow_nan=False)))


@pytest.mark.parametrize(
    ("saved", "now", "difference"),
    [
        (t.Resize(96, 200), t.Resize(96, np.inf), r"\[0\]\.max_size was 200 and is now 'inf'\.$"),
        (t.Resize(96, 200), t.ColorJitter(), r"\['Resize', 'ToTensor'\] and is now [^;]*$"),
        (Blur(1), Blur(2), "radius was 1 and is now 2"),
        (Blur(1, inner=[Blur(3)]), Blur(1, inner=[Blur(4)]), r"inner\[0\]\.radius was 3"),
        (partial(darken, by=1), partial(darken, by=2), "by was 1 and is now 2"),
    ],
)
def test_other_steps_are_refused(saved, now, difference, coco):
    with pytest.raises(ValueError, match=difference):
        resume(loader_of(coco(saved)), loader_of(coco(now)))


def test_other_mosaics_and_subsets_are_refused(coco):
    with pytest.raises(ValueError, match=r"mosaic_prob was 0\.0 and is now 0\.5"):
        resume(loader_of(coco()), loader_of(coco(mosaic_prob=0.5, is_train=True)))
    with pytest.raises(ValueError, match="subsets was"):
        resume(loader_of(Subset(coco(), [0, 1])), loader_of(Subset(coco(), [0, 2])))
    with pytest.raises(ValueError, match=r"datasets\[1\]\.transforms was"):
        resume(loader_of(coco() + coco()), loader_of(coco() + coco(darken)))


def test_the_same_steps_from_a_config_and_from_python_share_a_state(coco):
    train = {"TRANSFORMS": ["resize", "to_tensor"], "RESIZE": {"SCALES": [32, 40], "MAX_SIZE": 99}}
    configured = coco()
    configured.transforms = build_transforms({"TRAIN": train})
    first, second = loader_of(configured, **train), loader_of(coco(t.Resize((32, 40), 99)))
    batches = iter(first)
    next(batches)
    resume(first, second)
    (images, _, idxs), (expected, _, expected_idxs) = next(iter(second)), next(batches)
    assert (images.image_sizes, idxs) == (expected.image_sizes, expected_idxs)


def test_paths_counters_and_bulk_data_are_no_part_of_a_step():
    used = Blur(1, "elsewhere", inner=["/data/a.png", np.zeros((99, 99))])
    used.calls = 7
    facts = step_facts("steps", [used])
    assert facts == step_facts("steps", [Blur(1, inner=["/mnt/a.png", np.ones((99, 99))])])
    assert facts["steps[0].inner"] == [None, "an array of (99, 99)"]


def test_a_list_of_folders_may_move(tmp_path):
    for name in "a/1.png", "b/1.png":
        (tmp_path / "here" / name).parent.mkdir(parents=True)
        Image.fromarray(pattern(8, 8)).save(tmp_path / "here" / name)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    here, there = (ImageFolderList([tmp_path / name], t.ToTensor()) for name in ("here", "there"))
    assert loader_of(here).state_dict() == loader_of(there).state_dict()
    (tmp_path / "there/b/1.png").rename(tmp_path / "there/b/2.png")
    with pytest.raises(ValueError, match="files was"):
        resume(loader_of(here), loader_of(ImageFolderList([tmp_path / "there"], t.ToTensor())))


def test_an_older_state_is_held_to_notes_and_retired_keys():
    now = {"a": 1, _state.NOTES: {"b": 2}, _state.RETIRED: {"c": 3}}
    assert _state.save(0, {}, now)["fingerprint"] == {"a": 1, _state.NOTES: {"b": 2}}
    assert _state.load(_state.save(5, {}, {"a": 1, "b": 2, "c": 3}), now) == (5, {})
    with pytest.raises(ValueError, match="b was 0 and is now 2; c was 0 and is now 3"):
        _state.load(_state.save(5, {}, {"a": 1, "b": 0, "c": 0}), now)


def test_a_refusal_says_how_to_restore_the_samples(coco):
    dataset = coco()
    dataset._restore_hints = ("Set A to 1.",)
    with pytest.raises(ValueError, match=r"samples was 4 and is now 6.*\. Set A to 1\.$"):
        resume(loader_of(coco()), loader_of(Subset(dataset, [0, 1]) + dataset))


def sizes(batches, count):
    return [next(batches)[0].image_sizes[0] for _ in range(count)]


@pytest.mark.parametrize("own_steps", [(), (darken,)])
def test_a_changed_setting_shapes_the_next_batch_and_the_state(own_steps, coco):
    loader = loader_of(coco(resize := t.Resize(48, None), *own_steps))
    batches = iter(loader)
    assert sizes(batches, 2) == [(48, 64)] * 2
    loader.state_dict()
    resize.min_size = (24,)
    assert sizes(batches, 1) == [(24, 32)]
    with pytest.raises(ValueError, match=r"min_size was \[24\] and is now \[48\]"):
        resume(loader, loader_of(coco(t.Resize(48, None), *own_steps)))

    resumed = loader_of(coco(later := t.Resize(48, None), *own_steps))
    later.min_size = (24,)
    resume(loader, resumed)
    assert resumed.state_dict()["batches_done"] == 3
    (images, _, idxs), (expected, _, expected_idxs) = next(iter(resumed)), next(batches)
    assert idxs == expected_idxs and images.tensors.equal(expected.tensors)


def test_a_state_has_the_steps_that_the_loader_kept(coco):
    loader = loader_of(dataset := coco())
    batches = iter(loader)
    next(batches)
    dataset.transforms.transforms.insert(0, t.Resize(24, None))
    with pytest.warns(DataWarning, match="keeps those that it was built with"):
        assert sizes(batches, 1) == [(48, 64)]
    assert loader.state_dict()["fingerprint"]["transforms"] == ["ToTensor"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_scheduled_setting_of_ones_own_step_warns_unless_it_is_restored(coco):
    loader = loader_of(coco(blur := Blur(1)))
    blur.radius = 3
    with pytest.warns(RuntimeWarning, match="radius was 3 and is now 1"):
        resume(loader, resumed := loader_of(coco(later := Blur(1))))
    later.radius = 3
    resume(loader, resumed)
    resume(loader, loader_of(coco(Blur(3))))
    assert resumed.state_dict() == loader.state_dict()


def test_setting_the_inner_samplers_epoch_warns(coco):
    sampler = loader_of(coco()).batch_sampler.batch_sampler.sampler
    with pytest.warns(RuntimeWarning, match=r"Call loader\.set_epoch"):
        sampler.set_epoch(1)
