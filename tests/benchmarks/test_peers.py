"""The benchmark's peers do the same work as the loader, so that its ratios are fair."""

import itertools
from contextlib import closing

import pytest
import torch
from loading import CPU
from marks import needs_shared
from paths import ROOT
from same_work import QUANTILES, assert_same_pixels, assert_same_stacks, fix_draws, make_config

from benchmarks import peers
from benchmarks.harness import data
from benchmarks.peers import batching
from benchmarks.peers.with_opencv import OpenCV
from benchmarks.peers.workload import workload_type
from pet_loader import build_dataset, make_train_data_loader
from pet_loader._synthetic import generate

WORKLOADS = "mask_rcnn", "pose_heatmap", "imagenet", "mosaic"
SHARED = ROOT.parent / "shared/data"
SMALL = {
    "mask_rcnn": ("TRAIN.RESIZE.SCALES", [150, 700], "MISC.CUDNN", True),
    "mosaic": ("TRAIN.RESIZE.SCALES", [256, 320]),
}
ONE_WORKER = peers.Settings(workers=1)  # several would deliver in any order


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    generate(folder, ["coco_2017_train", "imagenet1k_2017_train"], train=9, val=1)
    return folder


@pytest.fixture(params=QUANTILES)
def quantile(request, monkeypatch):
    fix_draws(request.param, monkeypatch)
    return request.param


def config(name, root, *overrides):
    return make_config(name, root, *SMALL.get(name, ()), *overrides)


def work_of(cfg):
    return workload_type(cfg)(cfg, build_dataset(cfg), 1)


def batch_pairs(peer, cfg, settings=ONE_WORKER):
    """Returns our two batches, each with the peer's."""
    if problem := peers.why_missing(peer):
        pytest.skip(problem)
    with closing(peers.peer_batches(peer, work_of(cfg), CPU, settings)) as batches:
        theirs = list(itertools.islice(batches, 2))
    with make_train_data_loader(cfg, build_dataset(cfg), device="cpu") as loader:
        return list(zip(loader, theirs, strict=True))


def assert_same_objects(target, expected):
    close = {"atol": 2e-4, "rtol": 1e-5}
    torch.testing.assert_close(target["label"].tensor, expected["label"])
    torch.testing.assert_close(target["bbox"].tensor, expected["bbox"], **close)
    assert ("mask" in target) == ("vertices" in expected)
    if "mask" in target:
        vertices = target["mask"].instances.vertices
        torch.testing.assert_close(vertices, expected["vertices"], **close)
        assert len(expected["ring_counts"]) == len(expected["label"])
        assert expected["ring_counts"].sum() == len(expected["ring_lengths"])
        assert expected["ring_lengths"].sum() == len(vertices)


def assert_same_work(peer, cfg, settings=ONE_WORKER):
    # A warp's limit is wider: OpenCV may round its weights, and torch does not.
    worst = 8 if cfg.MODEL.HAS_KEYPOINTS else 2
    for (images, targets, _), (pixels, expected) in batch_pairs(peer, cfg, settings):
        assert_same_pixels(cfg, images.tensors, pixels, 0.5, worst)
        if isinstance(expected, dict):
            assert_same_stacks(targets, expected)
        else:
            for target, wanted in zip(targets, expected, strict=True):
                assert_same_objects(target, wanted)


@pytest.mark.parametrize("peer", [peers.TORCHVISION, peers.OPENCV])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_peer_gives_our_pixels_and_targets(name, peer, root, quantile):
    assert_same_work(peer, config(name, root))


@pytest.mark.parametrize("name", WORKLOADS)
def test_spdl_gives_our_pixels_and_targets(name, root, monkeypatch):
    fix_draws(QUANTILES[0], monkeypatch)
    assert_same_work(peers.SPDL, config(name, root))


@pytest.mark.parametrize("peer", [peers.OPENCV, peers.TORCHVISION])
def test_normalising_late_changes_nothing(peer, root, monkeypatch):
    fix_draws(QUANTILES[0], monkeypatch)
    assert_same_work(peer, config("mask_rcnn", root), peers.Settings(workers=1, late=True))


@pytest.mark.parametrize("name", ["mask_rcnn", "imagenet"])
def test_the_way_that_peers_normalise_on_a_gpu_gives_the_same(name, root, monkeypatch):
    fix_draws(QUANTILES[0], monkeypatch)
    work = work_of(config(name, root))
    late, early = (
        batching.make_batch(work, OpenCV(), batching.private_memory, late, [0, 1, 2, 3])
        for late in (True, False)
    )
    images = batching.finish_with_torch(work, OpenCV(), late.images, late.sizes_wh)
    torch.testing.assert_close(images, early.images, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", WORKLOADS)
def test_bare_dali_gives_our_pixels(name, root, quantile):
    overrides = ["TRAIN.RANDOM_HORIZONTAL_FLIP.PROB", int(quantile < 0.5)]
    if name == "imagenet":  # DALI draws the window itself, so only the whole image is allowed
        overrides += ["TRAIN.RANDOM_RESIZED_CROP", {"SCALE": [1, 1], "RATIO": [0.2, 5]}]
    cfg = (make_config if name == "mosaic" else config)(name, root, *overrides)
    for (images, _, _), (pixels, targets) in batch_pairs(peers.BARE_DALI, cfg):
        # Where it shrinks, DALI repeats an image's border, and Pillow leaves out what lies beyond.
        assert_same_pixels(cfg, images.tensors, pixels, 0.5, 16)
        if name == "mosaic":
            inner = ..., slice(1, -1), slice(1, -1)
            assert_same_pixels(cfg, images.tensors[inner], pixels[inner], 0.5, 2)
        assert targets is None


@pytest.mark.parametrize("name", WORKLOADS)
def test_bare_dali_has_a_graph_for_the_gpu(name, root):
    backend = pytest.importorskip("nvidia.dali.backend")
    from benchmarks.peers.with_dali import define

    cfg = config(name, root, "DATA.HW_DECODER_LOAD", 0.4)
    pipeline = define(work_of(cfg), ONE_WORKER, on_gpu=True, device_id=None)
    assert b"hw_decoder_load" in pipeline.serialize()
    placed = {(op._op.device, op._op.schema.Name()) for op in pipeline._ops}
    assert ("gpu", "CropMirrorNormalize") in placed
    assert {name for device, name in placed if device == "gpu"} <= set(backend.RegisteredGPUOps())


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_floor_decodes_every_file_and_has_our_shapes(name, root, monkeypatch):
    fix_draws(QUANTILES[0], monkeypatch)
    decoded, read = [], OpenCV.read
    monkeypatch.setattr(OpenCV, "read", lambda ops, path: decoded.append(path) or read(ops, path))
    for (images, _, _), (filled, _) in batch_pairs(peers.FLOOR, config(name, root)):
        assert (filled.shape, filled.dtype) == (images.tensors.shape, images.tensors.dtype)
    assert len(decoded) == (24 if name == "mosaic" else 6)


@needs_shared(SHARED)
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_fastest_operators_agree_on_photographs(name, monkeypatch):
    fix_draws(QUANTILES[0], monkeypatch)
    cfg = make_config(name, SHARED)
    data.use_data_root(cfg, SHARED)
    assert_same_work(peers.OPENCV, cfg)


@pytest.mark.parametrize("name", ["keypoint_rcnn", "ssd", "reid", "parsing"])
def test_other_work_is_refused(name, root):
    with pytest.raises(ValueError, match="The peers do not do"):
        workload_type(make_config(name, root))
