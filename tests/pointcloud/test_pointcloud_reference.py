"""Replays what MMDetection3D and mmengine returned, with the tolerances of those records."""

import copy

import numpy as np
import pytest
from openmmlab_helpers import assert_same, plain, reference_cases

from dali_pipes.kernels.point_picks import Pick
from pet_loader.openmmlab import DATASETS, TRANSFORMS, BaseDataset, DefaultSampler
from pet_loader.pointcloud import GlobalRotScaleTrans, LiDARPoints, PointSample, RandomFlip3D

# Upstream asserts, or fails in a library, where we name the cause.
OURS = {"AssertionError": (ValueError, KeyError), "FileNotFoundError": OSError}


def replay(monkeypatch, draws):
    """Makes the transforms draw what upstream drew."""

    def drawing(*values):
        return lambda self, _: tuple(np.array([value]) for value in values)

    def choose(pick):
        rows = draws.get("choices", draws.get("permutation"))
        if pick.key == 1:  # the order in which sample_range goes through all points
            return np.concatenate([rows, np.setdiff1d(np.arange(pick.total), rows)])
        assert pick.count == len(rows)
        return rows if rows.max(initial=-1) < pick.total else np.arange(pick.count)

    flips = draws.get("pcd_horizontal_flip"), draws.get("pcd_vertical_flip")
    motion = map(draws.get, ("pcd_rotation_angle", "pcd_scale_factor", "pcd_trans"))
    monkeypatch.setattr(Pick, "_choose", choose)
    monkeypatch.setattr(PointSample, "_draw", drawing(draws.get("keep_fraction"), 0, 1))
    monkeypatch.setattr(RandomFlip3D, "_draw", drawing(*flips))
    monkeypatch.setattr(GlobalRotScaleTrans, "_draw", drawing(*motion))


def tolerance(steps):
    if "GlobalRotScaleTrans" in str(steps):
        return 1e-4
    return 1e-5 * any(key in str(steps) for key in ("norm_", "shift_height"))


@pytest.mark.parametrize("case", reference_cases("pointcloud", "transform"))
def test_transform(case, monkeypatch):
    step, results = case["args"]["transform"], copy.deepcopy(case["args"]["results"])
    if "points" in results:
        results["points"] = LiDARPoints(results["points"])
    if "error" in case:
        with pytest.raises(
            OURS.get(case["error"], KeyError if "Key" in case["error"] else ValueError)
        ):
            TRANSFORMS.build(step)(results)
        return
    replay(monkeypatch, case["draws"])
    results = TRANSFORMS.build(step)(results)
    if "points" in results:
        assert results["points"].attribute_dims == case["expected"]["attribute_dims"]
    expected = case["expected"]["results"] | case.get("intended", {}).get("results", {})
    if "sample_range" in step and step["num_points"] <= len(case["args"]["results"]["points"]):
        # Which points are kept is replayed; their last shuffle is not.
        results, expected = (
            {key: values[np.argsort(arrays["pts_instance_mask"])] for key, values in arrays.items()}
            for arrays in (plain(results), expected)
        )
    assert_same(results, expected, tolerance(step))


@pytest.mark.parametrize("case", reference_cases("pointcloud", "dataset"))
def test_dataset(case, monkeypatch):
    args = case["args"]
    if case.get("quirk") == "P3":
        dataset = DATASETS.build(args["dataset"])
        assert len(dataset) == 4 and dataset.seg_label_mapping[[0, 10, 259]].tolist() == [19, 0, 4]
        assert len([dataset[idx] for idx in args["indices"]]) == len(args["indices"])
        return
    if "error" in case:
        with pytest.raises(Exception) as caught:
            dataset = DATASETS.build(args["dataset"])
            [dataset[idx] for idx in args["indices"]]
        assert case["error"] in [kind.__name__ for kind in caught.type.__mro__]
        return
    dataset, expected = DATASETS.build(args["dataset"]), case["expected"]
    assert len(dataset) == expected["length"]
    assert_same(dataset.seg_label_mapping, expected["seg_label_mapping"])
    for idx, draws, item in zip(args["indices"], case["draws"], expected["items"], strict=True):
        replay(monkeypatch, draws)
        result = dataset[idx]
        points, sample = result["inputs"]["points"].numpy(), result["data_samples"]
        found = {"points": points, "gt_pts_seg": sample.gt_pts_seg.to_dict()}
        found["eval_ann_info"] = sample.eval_ann_info
        if args["summary"]:
            labels = sample.gt_pts_seg.pts_semantic_mask.numpy()
            found = {
                "num_points": len(points),
                "label_histogram": np.bincount(labels, minlength=20),
                "points_every_100th": points[::100],
                "labels_every_100th": labels[::100],
            }
            item = dict(item)
            np.testing.assert_allclose(points.mean(0, float), item.pop("column_mean"), 0, 1e-4)
        found["metainfo"] = sample.metainfo
        assert_same(found, item, tolerance(args["dataset"]["pipeline"]))


@pytest.mark.parametrize("case", reference_cases("pointcloud", "refetch"))
def test_refetch(case):
    class Listed(BaseDataset):
        def load_data_list(self):
            return [{}, {}, {}]

    calls = []
    with pytest.raises(RuntimeError, match="discarded"):
        Listed(pipeline=[calls.append], **case["args"])[0]
    assert len(calls) == case["expected"]["pipeline_calls"]


@pytest.mark.parametrize("case", reference_cases("pointcloud", "default_sampler"))
def test_default_sampler(case):
    args = dict(case["args"])
    dataset, epoch = range(args.pop("length")), args.pop("epoch")
    for rank, expected in enumerate(case["expected"]["indices_per_rank"]):
        sampler = DefaultSampler(dataset, rank=rank, **args)
        sampler.set_epoch(epoch)
        assert (list(sampler), len(sampler)) == (expected, len(expected))
