"""The baseline that tracking is timed against does the same work."""

import pickle

import cv2
import numpy as np
import pytest
import torch
import yaml
from draws import assert_alike
from loading import CPU
from paths import CONFIGS
from tracking_helpers import DATASETS, FILTER, small_cfg, small_videos

from benchmarks.systems import tracking as benchmark
from pet_loader import tracking


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_videos(tmp_path_factory.mktemp("data") / "tracking/got10k")


def test_the_same_draws_give_the_same_sample(root):
    cfg = small_cfg(root, {"transformer.RandomCropTransformer.max_shift": 1.2})
    cfg.transformer.RandomCropTransformer.update(max_scale_temp=0.2, max_shift_temp=0.3)
    baseline, pipeline = benchmark.UpstreamPairs(cfg), tracking.build_datapipeline("track", cfg)
    crop, target = pipeline.pipeline
    for seed in range(12):
        paths, boxes = zip(*baseline.pick_pair(negative := seed % 2), strict=True)
        frames = list(map(cv2.imread, paths))
        baseline.rng.seed(seed)
        actual = baseline.sample(frames, boxes, negative)
        sides = frames[0], boxes[0], frames[1], boxes[1]
        z, z_box, x, x_box, *_ = tracking.crop_track_pair(
            *sides, crop.get_hps(), rng=np.random.RandomState(seed)
        )
        pair = {"data1": {"image": z, "anno": z_box}, "data2": {"image": x, "anno": x_box}}
        expected = tracking.RegularDatapipeline([pair | {"is_negative_pair": negative}], [target])[
            0
        ]
        assert set(actual) == set(expected)
        for key, value in actual.items():
            torch.testing.assert_close(value, expected[key], atol=key[:2] == "im" or 1e-4, rtol=0)


def test_it_samples_and_filters_alike(root):
    keys = {f"{FILTER}.TrackPairFilter.min_area_rate": 0.05, "nr_image_per_epoch": 150}
    cfg = small_cfg(root, keys | {f"{DATASETS}.GOT10kDataset.max_diff": 1, "minibatch": 300})
    baseline = benchmark.UpstreamPairs(cfg)
    theirs = torch.utils.data.default_collate([baseline[i] for i in range(300)])
    with tracking.build_dataloader("track", cfg, backend="opencv", device=CPU) as loader:
        (ours,) = loader

    def traits(batch):
        z, x = (tracking.xyxy2xywh(batch[key]) for key in ("bbox_z", "bbox_x"))
        shapes = [(box[:, 2] / box[:, 3]).round(3) for box in (z, x)]
        return *shapes, np.abs(shapes[0] - shapes[1]), *x.T, batch["is_negative_pair"]

    for our_values, their_values in zip(traits(ours), traits(theirs), strict=True):
        assert_alike(our_values, their_values)


def test_both_loaders_run_on_a_prepared_config(root, tmp_path):
    raw = yaml.safe_load((CONFIGS / "siamfcpp.yaml").read_text())
    options = {"scratch": tmp_path, "batch_size": 2, "threads": 1}
    for data_root in root.parent, root.parents[1]:
        cfg, *facts = benchmark.prepare(raw, data_root=data_root, **options)
        assert facts == [str(data_root), 18, 2]
    cfg = pickle.loads(pickle.dumps(cfg))
    for batches in benchmark.ours(cfg, "opencv", CPU), benchmark.baseline(cfg, CPU):
        assert [next(batches) for _ in range(12)] == [2] * 12
        batches.close()
    with pytest.raises(FileNotFoundError, match="no folder for GOT10kDataset"):
        benchmark.prepare(raw, data_root=tmp_path, **options)
    assert "generated" in benchmark.prepare(raw, data_root=None, **options)[1]
