"""Whether code is the user's follows from the objects themselves, never from a module's name."""

import functools
import importlib

import pytest
from openmmlab_helpers import block_of, generate
from small_data import small_coco, write_coco
from tracking_helpers import small_cfg, small_videos

from pet_loader import generative, make_test_data_loader, openmmlab, tracking
from pet_loader import transforms as t
from pet_loader._base.user_code import is_users
from pet_loader.datasets import COCODataset


@pytest.mark.parametrize(
    "name", ["datasets", "transforms", "tracking", "openmmlab", "generative", "pointcloud"]
)
def test_every_public_class_is_ours_and_no_subclass_is(name):
    package = importlib.import_module(f"pet_loader.{name}")
    exported = [getattr(package, name) for name in package.__all__]
    classes = [kind for kind in exported if isinstance(kind, type)]
    concrete = [kind for kind in classes if not getattr(kind, "__abstractmethods__", None)]
    assert len(concrete) >= 5
    for kind in concrete:
        assert not is_users(kind.__new__(kind)), kind
        assert is_users(kind.__new__(type("Mine", (kind,), {}))), kind


@pytest.fixture
def coco(tmp_path):
    files = write_coco(tmp_path, small_coco())

    def make(kind=COCODataset):
        dataset = kind(*files, ["bbox"], {}, t.Compose([t.RandomHorizontalFlip(), t.ToTensor()]))
        return make_test_data_loader({"DATA": {"BACKEND": "opencv"}}, dataset)

    return make


@pytest.fixture
def unpaired(tmp_path):
    root = generate("cyclegan", tmp_path / "unpaired")

    def make(*first_steps):
        block = block_of("cyclegan", root)
        block["dataset"]["pipeline"][-1:-1] = first_steps
        return openmmlab.build_dataloader(block, backend="opencv")

    return make


def standing(loader):
    return loader.off_fast_path, loader.state_dict()["fingerprint"]


def test_moving_our_classes_changes_nothing(coco, unpaired, monkeypatch):
    before = standing(coco()), standing(unpaired())
    assert [reason for reason, _ in before] == [None, None]
    moved = [COCODataset, COCODataset.__getitem__, t.RandomHorizontalFlip, generative.Resize]
    for thing in *moved, generative.PackInputs, openmmlab.BaseDataset.prepare_data:
        monkeypatch.setattr(thing, "__module__", "vendored.loader")
    assert (standing(coco()), standing(unpaired())) == before


def test_a_users_class_that_claims_our_module_stays_the_users(coco, unpaired):
    class Mine(COCODataset):
        def pull_image(self, idx):
            return super().pull_image(idx)

    class MyFlip(generative.Flip):
        pass

    before = standing(coco(Mine)), standing(unpaired(MyFlip("img_A")))
    assert [reason for reason, _ in before] == [
        "Mine has its own pull_image",
        "the transform MyFlip is not built in",
    ]
    Mine.__module__ = Mine.pull_image.__module__ = COCODataset.__module__
    MyFlip.__module__ = generative.Flip.__module__
    assert (standing(coco(Mine)), standing(unpaired(MyFlip("img_A")))) == before


def test_a_method_patched_into_our_class_is_called(coco, monkeypatch):
    pulled, original = [], COCODataset.pull_image

    @functools.wraps(original)
    def pull_image(self, idx):
        pulled.append(idx)
        return original(self, idx)

    monkeypatch.setattr(COCODataset, "pull_image", pull_image)
    loader = coco()
    assert loader.off_fast_path == "COCODataset has its own pull_image"
    list(loader)
    assert sorted(pulled) == [0, 1]


def test_a_tracking_loader_says_why_it_is_off_the_fast_path(tmp_path, monkeypatch, caplog):
    cfg = small_cfg(small_videos(tmp_path))
    assert tracking.build_dataloader("track", cfg, backend="opencv").off_fast_path is None

    class Mine(tracking.TrackPairSampler):
        def __getitem__(self, item):
            return super().__getitem__(item)

    monkeypatch.setitem(tracking.TRACK_SAMPLERS, "TrackPairSampler", Mine)
    loader = tracking.build_dataloader("track", cfg, backend="opencv")
    assert loader.off_fast_path == "the sampler Mine is not built in"
    assert caplog.text.count(loader.off_fast_path) == 1
