"""The tracking loader: its batches, ranks, states, bad files, configs and users' components."""

import json
import logging
from functools import partial
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
import yaml
from emulation import emulated_launch
from loading import work_of
from paths import CONFIGS
from small_data import pattern
from torch.utils.data import DataLoader, default_collate
from tracking_helpers import DATASETS, FILTER, small_cfg, small_videos

from pet_loader import tracking
from pet_loader._io import images
from pet_loader.engine import _execute
from pet_loader.errors import AnnotationError, ConfigError, DataWarning, ImageError
from pet_loader.tracking._synthetic import TARGET_RGB

same = partial(torch.testing.assert_close, atol=0, rtol=0, check_device=False)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_videos(tmp_path_factory.mktemp("got"))


def run(cfg, backend="opencv", **options):
    with tracking.build_dataloader("track", cfg, backend=backend, **options) as loader:
        assert loader.backend == backend
        return [{key: value.cpu() for key, value in batch.items()} for batch in loader]


def joined(batches):
    return {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}


def test_batches_are_the_pipelines_samples(root, backend):
    cfg = small_cfg(root)
    batches, pipeline = run(cfg, backend, seed=4), tracking.build_datapipeline("track", cfg, 4)
    assert [len(batch["im_z"]) for batch in batches] == [4] * 6
    actual, expected = joined(batches), default_collate([pipeline[0] for _ in range(24)])
    assert list(actual) == list(expected) and 0 < actual["is_negative_pair"].sum() < 24
    for key, values in actual.items():
        if backend == "dali-gpu" and key.startswith("im"):  # another decoder
            assert (values - expected[key]).abs().mean() < 1.5
        else:
            same(values, expected[key], atol=key.startswith("im") * (backend == "dali-cpu"))


def test_boxes_and_labels_lie_on_the_target(root, backend):
    cfg = small_cfg(root, {"transformer.RandomCropTransformer.max_shift_temp": 0.2})
    batch = joined(run(cfg, backend))
    for side in "zx":
        for image, box in zip(batch[f"im_{side}"], batch[f"bbox_{side}"], strict=True):
            assert torch.equal(image, image.round())
            red = (image - torch.tensor(TARGET_RGB[::-1])[:, None, None]).abs().amax(0) < 50
            found = tracking.xywh2xyxy(cv2.boundingRect(red.byte().numpy()))
            np.testing.assert_allclose(found, box, atol=2.5)
    points = batch["im_x"][:, :, 19:52:4, 19:52:4].flatten(2)
    redness = points[:, 2] - points[:, 1]
    assert redness[batch["ctr_gt"][..., 0] > 0.3].min() > 100
    assert redness[batch["ctr_gt"][..., 0] == 0].median() < 30


def test_the_kernel_labels_each_batch_in_one_launch(root, monkeypatch):
    expected, launches = run(small_cfg(root)), []

    def launch(name, *arguments):
        launches.append(name)
        emulated_launch()(name, *arguments)

    monkeypatch.setattr(_execute, "launcher", lambda backend: launch)
    same(run(small_cfg(root)), expected)
    assert launches == ["label_densebox"] * 6


def test_the_gpu_graph_makes_both_crops_and_the_mean_colour(root):
    graphs = pytest.importorskip("gpu_graphs")
    cfg = tracking.load_config(CONFIGS / "siamfcpp.yaml")
    cfg.sampler.submodules.dataset.GOT10kDataset.dataset_root = root
    loader = tracking.build_dataloader("track", cfg)
    assert len(loader) == 250000 and len(loader.dataset) == 8000000
    work = work_of(loader, [0, 1])
    assert [plan.shape for plan in work.pixels] == [(2, 3, 127, 127), (2, 3, 303, 303)]
    used = graphs.check(pipeline := graphs.graph_of(work.pixels))
    assert [node.device for node in pipeline._graph_outputs] == ["gpu"] * 2 + ["cpu"] * 4
    assert {"reductions__Sum", "WarpAffine"} <= used["gpu"] - used["cpu"]
    assert used["mixed"] == {"decoders__Image"}


def test_no_rejected_frame_is_read(tmp_path, monkeypatch):
    root, read, read_file = small_videos(tmp_path), set(), images.read_file
    (root / "train/block-2/groundtruth.txt").write_text("NaN,NaN,NaN,NaN\n" * 6)
    monkeypatch.setattr(images, "read_file", lambda path: read.add(path) or read_file(path))
    run(small_cfg(root))
    assert {path.split("/")[-2] for path in read} == {"block-1", "block-3"}
    with pytest.raises(AnnotationError, match=r"block-2/\d+.jpg' has no size"):
        run(small_cfg(root, {f"{FILTER}.name": ""}))


def test_ranks_split_each_step_and_never_repeat(root, monkeypatch):
    whole = run(small_cfg(root))
    assert len(joined(whole)["bbox_x"].unique(dim=0)) == 24
    first = run(small_cfg(root, {"num_workers": 0}), rank=0, world_size=2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    same([joined(pair) for pair in zip(first, run(small_cfg(root)), strict=True)], whole)
    assert not torch.isin(run(small_cfg(root), seed=1)[0]["bbox_x"], whole[0]["bbox_x"]).any()
    with pytest.raises(ValueError, match=r"data.minibatch \(4\) must be divisible"):
        run(small_cfg(root), world_size=3)


@pytest.mark.parametrize("stop", [0, 4, 6])
def test_resuming_continues_with_the_next_batch(root, backend, stop):
    build = partial(tracking.build_dataloader, "track", small_cfg(root), backend=backend)
    with build() as first, build() as second:
        expected = list(first)
        list(islice(first, stop))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        same(list(second), expected[stop:])
        assert second.stats()["batches"] == 6 - stop


def test_a_state_fits_other_ranks_and_folders_but_not_other_samples(root, tmp_path):
    def resumed(cfg, **options):
        with tracking.build_dataloader("track", cfg, **options) as loader:
            loader.load_state_dict(state)
            return list(loader)

    cfg = small_cfg(root, {f"{FILTER}.TrackPairFilter.max_area_rate": ".inf"})
    with tracking.build_dataloader("track", cfg, world_size=2) as loader:
        next(iter(loader))
        state = json.loads(json.dumps(loader.state_dict(), allow_nan=False))
    with pytest.raises(ValueError, match="seed was 0 and is now 1"):
        resumed(cfg, seed=1)
    with pytest.raises(ValueError, match="max_area_rate was 'inf'"):
        resumed(small_cfg(root))
    block = cfg.sampler.submodules.dataset.GOT10kDataset
    block.dataset_root = small_videos(tmp_path / "copy")
    same(resumed(cfg, backend="opencv"), run(cfg)[1:])
    block.dataset_root = small_videos(tmp_path / "other", seed=1)
    with pytest.raises(ValueError, match="annotations was"):
        resumed(cfg)


@pytest.mark.parametrize("frames", ["00000002", "*"])
def test_a_bad_frame_is_named_or_skipped(root, tmp_path, backend, frames):
    cfg = small_cfg(small_videos(tmp_path))
    for file in tmp_path.glob(f"train/block-2/{frames}.jpg"):
        file.write_bytes(b"")
    with pytest.raises(ImageError, match=r"block-2/\d+.jpg' cannot be decoded: the file is empty"):
        run(cfg, backend)
    options = {"backend": backend, "on_bad_image": "skip", "max_bad_share": 0.9}
    with tracking.build_dataloader("track", cfg, **options) as loader, pytest.warns(DataWarning):
        boxes = joined(list(loader))["bbox_x"].cpu()
    changed = (boxes != joined(run(small_cfg(root)))["bbox_x"]).any(dim=1)
    assert 0 < changed.sum() == loader.stats()["substituted"] < 24
    assert all("block-2" in path for path in loader.stats()["bad_files"])


def test_a_frame_of_another_size_is_not_mislabelled(tmp_path, backend):
    cfg = small_cfg(small_videos(tmp_path, sequences=1))
    cv2.imwrite(str(tmp_path / "train/block-1/00000002.jpg"), pattern(120, 80))
    with pytest.raises(ImageError, match=r"00000002.jpg' is 120 x 80(.|\n)*first, middle and last"):
        run(cfg, backend)


def test_the_adapter_sees_each_batch(root):
    cfg = small_cfg(root)
    adapted = run(cfg, adapter=lambda batch: {"x": batch["bbox_x"]})
    same(joined(adapted)["x"], joined(run(cfg))["bbox_x"])


@pytest.fixture
def register(monkeypatch):
    def add(registry, kind):
        monkeypatch.setitem(registry, kind.__name__, None)
        assert registry.register(kind) is kind
        return kind.__name__

    return add


def test_own_steps_and_filters_get_the_same_draws(root, register, caplog):
    class Mark(tracking.Component):
        default_hyper_params = {"level": 0}  # noqa: RUF012

        def __init__(self, seed):
            super().__init__()

        def __call__(self, sample):
            sample["data2"]["image"][0, 0] = self._hyper_params["level"]
            return sample

    class Looks(tracking.TrackPairFilter):
        def __call__(self, data):
            return super().__call__(data) or not data["image"].any()

    strict = {"min_area_rate": 0.05}
    expected = joined(run(small_cfg(root, {f"{FILTER}.TrackPairFilter": strict})))
    assert not torch.equal(expected["bbox_z"], joined(run(small_cfg(root)))["bbox_z"])
    keys = {f"{FILTER}.name": register(tracking.TRACK_FILTERS, Looks), f"{FILTER}.Looks": strict}
    with caplog.at_level(logging.WARNING):
        same(joined(run(small_cfg(root, keys))), expected)
    assert "the filter Looks is not built in" in caplog.text
    names = ["RandomCropTransformer", register(tracking.TRACK_TRANSFORMERS, Mark)]
    keys |= {"transformer.names": names, "transformer.Mark": {"level": 9}}
    expected["im_x"][:, :, 0, 0] = 9
    same(joined(run(small_cfg(root, keys))), expected)


def test_an_own_dataset_stays_on_the_fast_path(root, register, backend):
    class Copied(tracking.GOT10kDataset):
        def __getitem__(self, item):
            return super().__getitem__(item)

    name = register(tracking.TRACK_DATASETS, Copied)
    keys = {f"{DATASETS}.names": name, f"{DATASETS}.{name}": {"dataset_root": root}}
    same(run(small_cfg(root, keys), backend), run(small_cfg(root), backend))


def test_the_workers_of_a_torch_loader_do_not_repeat(root):
    dataset = tracking.AdaptorDataset("track", small_cfg(root), 2, 4, seed=1)
    boxes = [dataset[0]["bbox_x"]]  # the workers inherit a built pipeline
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context="fork")
    boxes += [sample["bbox_x"] for sample in loader]
    assert len(torch.stack(boxes).unique(dim=0)) == 9


def test_a_config_may_be_a_whole_file_or_any_tree(root, tmp_path):
    yacs = pytest.importorskip("yacs.config")
    text = json.dumps(small_cfg(str(root)))
    whole = {"train": {"track": {"model": {"a": 1}, "data": json.loads(text)}}}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(whole))
    namespace = json.loads(text, object_hook=lambda keys: SimpleNamespace(**keys))
    for cfg in tracking.load_config(tmp_path / "a.yaml"), yacs.CfgNode(whole), namespace:
        same(run(cfg), run(small_cfg(root)))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("minibach", 8, r"Unknown key data.minibach. Did you mean minibatch"),
        ("minibatch", 0, "data.minibatch takes a whole number of at least 1, got 0"),
        ("minibatch", 27, "26, which does not fill"),
        ("samplr.name", "", "Unknown block in overrides: samplr"),
        ("sampler.TrackPairSampler.negative_ratio", 1, "Did you mean negative_pair_ratio"),
        ("sampler.TrackPairSampler.negative_pair_ratio", 2, "from 0 to 1, got 2"),
        ("sampler.TrackPairSampler.target_type", "box", "one of bbox, mask"),
        ("sampler.TrackPairSampler", 3, "TrackPairSampler should be a block"),
        ("sampler.submodules.filtr", {}, "Did you mean filter"),
        ("transformer.name", "RandomCropTransformer", "Did you mean names"),
        ("target.DenseboxTarget.x_size", 79, "x_size is 71, but DenseboxTarget.x_size is 79"),
        ("target.DenseboxTarget.z_size", 33, "z_size is 31, but"),
        (f"{DATASETS}.names", "[GOT10KDataset]", "not registered. Did you mean GOT10kDataset"),
        (f"{DATASETS}.names", [], "should name a dataset"),
        (f"{DATASETS}.GOT10kDataset.ratio", 0, "ratio is above 0"),
        (f"{FILTER}.TrackPairFilter.min_area_rate", 0.5, "rejected .* in a row.*block-"),
        (f"{FILTER}.TrackPairFilter.target_type", "mask", "TrackPairFilter is set up for 'mask'"),
    ],
)
def test_a_bad_config_fails_when_the_loader_is_built(root, key, value, cause):
    with pytest.raises(ConfigError, match=cause):
        tracking.build_dataloader("track", small_cfg(root, {key: value}))


def test_other_tasks_configs_and_hyper_parameters_are_refused(root):
    with pytest.raises(ConfigError, match="only task is 'track'"):
        tracking.build_dataloader("vos", small_cfg(root))
    with pytest.raises(ConfigError, match=r"mask_rcnn\.yaml': A tracking config has"):
        tracking.load_config(CONFIGS / "mask_rcnn.yaml")
    with pytest.raises(KeyError, match="no hyper-parameter ratios"):
        tracking.GOT10kDataset().set_hps({"ratios": 1})
