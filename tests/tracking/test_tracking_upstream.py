"""The joints with video_analyst: its configs, builders, hooks and trainer."""

from itertools import islice

import cv2
import numpy as np
import pytest
import torch
from tracking_helpers import built, small_cfg, small_videos
from yacs.config import CfgNode

from pet_loader import ConfigError, ImageError, tracking
from pet_loader.cli._systems import system_of
from pet_loader.tracking import _recipe

SAMPLER = "sampler: {name: TrackPairSampler}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_videos(tmp_path_factory.mktemp("got"))


def as_yacs(tree):
    return CfgNode({k: as_yacs(v) if isinstance(v, dict) else v for k, v in tree.items()})


class Trainer:
    """Takes batches as upstream's does, which learns its epoch only once `train` is called."""

    def __init__(self, loader, snapshot_epoch=-1):
        self._dataloader, self._snapshot_epoch = iter(loader), snapshot_epoch
        self._state = {"epoch": -1}

    def get_hps(self):
        return {"num_iterations": 3}

    def set_dataloader(self, dataloader):
        self._dataloader = dataloader

    def train(self):
        self._state["epoch"] = max(self._state["epoch"], self._snapshot_epoch) + 1
        return [next(self._dataloader) for _ in range(3)]


def test_a_resumed_trainer_gets_the_next_epochs_pairs_and_plans_no_others(root, monkeypatch):
    cfg = small_cfg(str(root))
    with tracking.build_dataloader("track", cfg, backend="opencv") as loader:
        expected = list(loader)
    with tracking.build_dataloader("track", cfg, backend="opencv") as loader:
        trainer = Trainer(loader)
        tracking.feed_trainer(trainer, loader)
        torch.testing.assert_close(trainer.train() + trainer.train(), expected, atol=0, rtol=0)
    with tracking.build_dataloader("track", cfg, backend="opencv") as loader:
        trainer, planned, plan = Trainer(loader, snapshot_epoch=0), [], _recipe.PairRecipe.plan
        tracking.feed_trainer(trainer, loader)

        def noted(recipe, items, draws):
            planned.extend(items)
            return plan(recipe, items, draws)

        monkeypatch.setattr(_recipe.PairRecipe, "plan", noted)
        torch.testing.assert_close(trainer.train(), expected[3:], atol=0, rtol=0)
        assert min(planned) == 12 and loader.stats()["batches"] == 3


def test_the_builders_take_yacs_blocks_and_give_the_pipelines_parts(root):
    cfg = as_yacs(small_cfg(str(root)))
    cfg.freeze()
    sampler = tracking.build_sampler("track", cfg.sampler, seed=3)
    (crop,) = tracking.build_transformer("track", cfg.transformer, seed=3)
    target = tracking.build_target("track", cfg.target)
    with tracking.build_dataloader("track", cfg, seed=3, backend="opencv") as loader:
        (batch,) = islice(loader, 1)
    for row in range(4):
        for key, value in target(crop(sampler[0])).items():
            np.testing.assert_array_equal(batch[key][row], value)
    assert tracking.build_target("track", {"name": ""}) is None
    with pytest.raises(ConfigError, match="'vos'"):
        tracking.build_sampler("vos", cfg.sampler)


def test_load_image_gives_bgr_and_names_a_missing_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    cv2.imwrite(tmp_path / "a.png", pixels)
    np.testing.assert_array_equal(tracking.load_image(tmp_path / "a.png"), pixels, strict=True)
    with pytest.raises(ImageError, match=r"b\.png"):
        tracking.load_image(str(tmp_path / "b.png"))


def test_a_key_may_be_repeated_outside_the_data_node(tmp_path):
    tester, model = "tester: {names: [a], names: [b]}", "model: {name: a, name: b}"
    path = tmp_path / "a.yaml"
    path.write_text(f"test: {{{tester}}}\ntrain: {{track: {{{model}, data: {{{SAMPLER}}}}}}}")
    assert system_of(path) == "tracking"
    assert tracking.load_config(path).sampler.name == "TrackPairSampler"


@pytest.mark.parametrize(
    "text",
    [
        "{SAMPLER, minibatch: 1, minibatch: 2}",
        "{train: {track: {data: {sampler: {name: a, name: b}}}}}",
        "{train: {track: {data: {SAMPLER}}, track: {data: {SAMPLER}}}}",
        "{model: &twice {minibatch: 1, minibatch: 2}, data: {SAMPLER, <<: [*twice]}}",
    ],
)
def test_a_repeated_key_that_would_change_the_data_node_is_refused(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text.replace("SAMPLER", SAMPLER))
    with pytest.raises(ConfigError, match=r"line 1: the key \w+ is repeated"):
        tracking.load_config(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        (tracking.TrackPairSampler, "_sample_track_pair"),
        (tracking.TrackPairSampler, "_sample_pair_idx_pair_within_max_diff"),
        (tracking.DETDataset, "_decode_det_anno"),
        (tracking.COCODataset, "_generate_mask_from_anno"),
    ],
)
def test_an_override_that_would_never_be_called_is_refused(kind, hook):
    mine = type("Mine", (kind,), {hook: lambda *_: None})
    with pytest.raises(ConfigError, match=f"Mine overrides {hook}.*override __getitem__"):
        built(mine, {})
    with pytest.raises(ConfigError, match=hook):
        mine()[0]


def test_a_sampler_that_calls_its_own_hooks_is_accepted(root):
    class Mine(tracking.TrackPairSampler):
        def __getitem__(self, item):
            return self._sample_track_pair()

        def _sample_track_pair(self):
            return "mine"

    assert built(Mine, {}, [built(tracking.GOT10kDataset, {"dataset_root": root})])[0] == "mine"
