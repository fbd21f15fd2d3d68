"""Point-cloud pipelines, their kernel, and the converter."""

import pickle
import shutil
from collections import Counter
from functools import partial
from itertools import permutations
from typing import ClassVar

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import CPU, on_kernels, work_of
from openmmlab_helpers import assert_same, block_of, generate, one_by_one, take
from paths import CONFIGS
from scipy import stats

from benchmarks.systems import pointcloud as benchmark
from dali_pipes.kernels.point_picks import Pick
from dali_pipes.kernels.points import Labels, Points, Scan, result_name, run_kernel
from pet_loader import ConfigError, DataWarning
from pet_loader._base.draws import draws_at
from pet_loader.cli import main
from pet_loader.openmmlab import TRANSFORMS, build_dataloader, load_config
from pet_loader.pointcloud import (
    GlobalRotScaleTrans,
    LiDARPoints,
    LoadAnnotations3D,
    LoadPointsFromFile,
    Pack3DDetInputs,
    PointSample,
    PointSegClassMapping,
    PointShuffle,
    PointsRangeFilter,
    RandomFlip3D,
    Seg3DDataset,
    SemanticKittiDataset,
    convert_semantickitti,
)

INFOS, SCAN = "semantickitti_infos_train.pkl", "sequences/00/velodyne/000001.bin"
LABELS, MASK = "sequences/00/labels/000001.label", "pts_semantic_mask"
KITTI = {"seg_3d_dtype": "np.int32", "seg_offset": 65536, "dataset_type": "semantickitti"}
kernels = pytest.mark.parametrize("kind", ["emulated", pytest.param("cupy", marks=pytest.mark.gpu)])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return generate("semantickitti", tmp_path_factory.mktemp("kitti"))


@pytest.fixture
def own_root(root, tmp_path):
    return shutil.copytree(root, tmp_path / "kitti")


def cloud(count=50, width=4):
    points = np.random.default_rng(0).normal(0, 20, (count, width))
    return {"points": LiDARPoints(points), MASK: np.arange(count)}


def through_kernel(block, kind, count):
    work = work_of(build_dataloader(block), range(count))
    loaded = [task() for task in work.targets.tasks(kernels=True)]
    return work.assemble([], on_kernels(kind, partial(work.targets.on_device, loaded, [])))


def test_the_shipped_config_moves_points_with_their_labels(root, backend):
    with build_dataloader(block_of("semantickitti", root), backend=backend) as loader:
        batch = next(iter(loader))
    assert loader.backend == backend
    for points, sample in zip(batch["inputs"]["points"], batch["data_samples"], strict=True):
        assert points.device == sample.gt_pts_seg.pts_semantic_mask.device == loader.device
        source = np.fromfile(sample.lidar_path, np.float32).reshape(-1, 4)
        path = sample.lidar_path.replace("velodyne", "labels").replace(".bin", ".label")
        ids, points = np.fromfile(path, np.uint32) & 0xFFFF, points.cpu().numpy()
        rows = [source[:, 3].tolist().index(value) for value in points[:, 3].tolist()]
        assert len(set(rows)) == len(rows) >= int(0.9 * len(source)) and rows != sorted(rows)
        signs = np.where([sample.pcd_vertical_flip, sample.pcd_horizontal_flip, False], -1, 1)
        turned = (source[rows, :3] * signs) @ sample.pcd_rotation.numpy()
        expected = turned * sample.pcd_scale_factor + sample.pcd_trans
        np.testing.assert_allclose(points[:, :3], expected, atol=1e-4, rtol=0)
        classes = [{0: 19, 10: 0, 40: 8, 48: 10, 50: 12}[raw] for raw in ids[rows]]
        assert_same(sample.gt_pts_seg.pts_semantic_mask, np.array(classes))


STEPS = st.sampled_from(
    [
        *(PointSample(count) for count in (0.5, 0, 400)),
        PointSample(0.1, sample_range=15),
        PointSample(0.3, replace=True),
        PointShuffle(),
        PointsRangeFilter([-20, -8, -3, 20, 8, 3]),
        RandomFlip3D(False, 0.5, 0.5),
        GlobalRotScaleTrans(3, translation_std=2, shift_height=True),
    ]
)


@kernels
@settings(max_examples=30)
@given(steps=st.lists(STEPS, max_size=4), mapped_at=st.integers(0, 4), test_mode=st.booleans())
def test_kernel_numpy_and_single_steps_agree(root, kind, steps, mapped_at, test_mode):
    if any(getattr(step, "num_points", None) == 0 for step in steps):
        steps = [step for step in steps if getattr(step, "num_points", None) != 400]
    pipeline = [
        LoadPointsFromFile("LIDAR", 4, 4, shift_height=True, norm_intensity=True),
        LoadAnnotations3D(False, False, with_seg_3d=True, **KITTI),
        *steps[:mapped_at],
        PointSegClassMapping(),
        *steps[mapped_at:],
        Pack3DDetInputs(["points", MASK, "pts_instance_mask"]),
    ]
    block = block_of("semantickitti", root, batch_size=3, pipeline=pipeline, test_mode=test_mode)
    block["sampler"] = range(3)
    (expected,) = take(block, 1, 0, "opencv")
    assert_same(through_kernel(block, kind, 3), expected)
    assert_same(take(one_by_one(block), 1), [expected], 1e-4)


@kernels
@given(
    totals=st.lists(st.sampled_from([1, 2, 3, 129, 1024, 4097]), min_size=1, max_size=3),
    dtype=st.sampled_from([np.int32, np.uint32, np.int64, np.uint8]),
    modulus=st.sampled_from([0, 1000, 65536]),
    key=st.integers(0, 2**32 - 1),
)
def test_the_kernel_matches_numpy_on_any_labels(kind, totals, dtype, modulus, key):
    rng, scans = np.random.default_rng(key), []
    for total in totals:
        picks = (Pick(total=total, count=total, key=key),)
        ids = rng.integers(-(2**31), 2**31, total).astype(dtype)
        labels = {"a": Labels(ids, picks, modulus), "b": Labels(ids, picks, 7, np.arange(7) * 3)}
        scans.append(Scan(Points(rng.random((total, 2), np.float32), picks), labels))
        whole = ids.astype(np.int64)[picks[0].rows()]
        assert_same(scans[-1].evaluate()["a"], whole % modulus if modulus else whole)
    expected = {result_name(n, k): v for n, s in enumerate(scans) for k, v in s.evaluate().items()}
    results = on_kernels(kind, partial(run_kernel, [scan.for_kernel() for scan in scans]))
    assert_same({name: results[name] for name in expected}, expected)


def test_raw_scans_go_up_in_one_copy_for_one_launch(root, monkeypatch):
    launches, copies, copy = [], [], torch.Tensor.copy_
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *a, **k: copies.append(1) or copy(*a, **k))
    monkeypatch.delattr(Pick, "rows")  # the host draws no index
    work = work_of(build_dataloader(block_of("semantickitti", root)), [1, 2])
    loaded = [task() for task in work.targets.tasks(kernels=True)]
    arena = work.targets.on_device(loaded, [], CPU, lambda name, *_: launches.append(name))
    assert (launches, copies) == (["transform_scans"], [1])
    for name in SCAN, LABELS:
        assert (root / name).read_bytes() in arena.buffer.numpy().tobytes()


@given(
    total=st.sampled_from([*range(1, 20), 4095, 4096, 4097, 120_001]), key=st.integers(0, 2**32 - 1)
)
def test_a_pick_of_all_rows_is_a_permutation(total, key):
    assert np.array_equal(np.sort(Pick(total=total, count=total, key=key).rows()), np.arange(total))


@pytest.mark.parametrize("total", [3, 4])
def test_every_order_of_a_small_cloud_is_as_likely(total):
    counts = Counter(tuple(Pick(total=total, count=total, key=k).rows()) for k in range(720))
    assert set(counts) == set(permutations(range(total)))
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("replace", [False, True])
def test_a_large_pick_shows_no_pattern(replace):
    picks = [Pick(total=120_000, count=110_000, key=k, replace=replace).rows() for k in range(2)]
    rows, places = picks[0], np.arange(110_000)
    # A row is unrelated to its place, to its neighbours along both axes of the grid, and to the
    # row of another key, in its high bits and in its low ones.
    pairs = (places, rows), (rows[1:], rows[:-1]), (rows[256:], rows[:-256]), picks
    for first, second in pairs:
        for digit in (lambda values: values // 4000), (lambda values: values % 32):
            table = stats.contingency.crosstab(digit(first), digit(second)).count
            assert stats.chi2_contingency(table).pvalue > 1e-4
    if not replace:  # the rows that are left out lie apart as independent ones would
        gaps = np.diff(np.setdiff1d(np.arange(120_000), rows))
        assert abs((gaps == 1).mean() - 1 / 12) < 0.01 and abs(gaps.std() - 11.5) < 0.6


def test_the_draws_have_their_distributions():
    draws = draws_at(0, range(4000))
    angle, scale, shift = GlobalRotScaleTrans(1, [2, 5], [1, 2, 0])._draw(draws.next_slot())
    share = PointSample(0.9)._draw(draws.next_slot())[0]
    laws = (angle, "uniform", (-1, 2)), (scale, "uniform", (2, 3)), (share, "uniform", (0.9, 0.1))
    for values, law, parameters in (*laws, (shift[:, 1], "norm", (0, 2))):
        assert stats.kstest(values, law, parameters).pvalue > 0.001
    horizontal, vertical = RandomFlip3D(False, 0.5, 0.25)._draw(draws.next_slot())
    shares = horizontal.mean(), vertical.mean(), (horizontal & vertical).mean()
    assert shares == pytest.approx((0.5, 0.25, 0.125), abs=0.03) and not shift[:, 2].any()


@pytest.mark.parametrize("count", [3, 45])
def test_far_points_are_kept_first(count):
    far = set(np.flatnonzero(cloud()["points"].coord.norm(dim=1) >= 40).tolist())
    results = PointSample(count, sample_range=40)(cloud())
    kept = set(results[MASK].tolist())
    assert len(kept) == count and (far < kept if count > len(far) else kept < far)
    assert_same(results["points"], cloud()["points"][results[MASK]])


def test_given_flips_and_scales_are_obeyed_and_the_filter_is_strict():
    given = {"pcd_horizontal_flip": True, "pcd_scale_factor": 2}
    results = GlobalRotScaleTrans(0)(RandomFlip3D(flip_ratio_bev_vertical=1)(cloud() | given))
    assert_same(results["points"], cloud()["points"].tensor * torch.tensor([-2, -2, 2, 1]))
    assert results["transformation_3d_flow"] == ["HF", "VF", "R", "S", "T"]
    assert_same(RandomFlip3D(False, 1, flip_box3d=False)(cloud())["points"], cloud()["points"])
    edges = {"points": LiDARPoints([[0, 0, 1], [0, 0, 0.5], [-1, 0, 0]]), MASK: np.arange(3)}
    assert PointsRangeFilter([-1, -1, -1, 1, 1, 1])(edges)[MASK].tolist() == [1]
    with pytest.raises(NotImplementedError, match="gt_bboxes_3d"):
        GlobalRotScaleTrans()(cloud() | {"gt_bboxes_3d": np.ones((1, 7))})


def test_a_users_transform_may_change_the_points_in_place(root):
    def lift(results):
        assert isinstance(results["dataset"], SemanticKittiDataset)
        results["points"].tensor[:, 2] += 1
        results["points"].coord *= 2
        return results

    pipeline = [LoadPointsFromFile("LIDAR", 4, [0, 1, 2]), lift, Pack3DDetInputs(["points"])]
    expected = np.fromfile(root / SCAN, np.float32).reshape(-1, 4)[:, :3] + np.float32([0, 0, 1])
    sample = SemanticKittiDataset(root, INFOS, pipeline=pipeline)[1]
    assert_same(sample["inputs"]["points"], expected * 2)


def test_panoptic_labels_npy_files_and_ann_info(root, tmp_path):
    whole, info = np.fromfile(root / LABELS, np.int32), {"gt_labels_3d": [1]}
    load = LoadAnnotations3D(False, with_panoptic_3d=True, **KITTI)
    results = load({"pts_panoptic_mask_path": root / LABELS, "eval_ann_info": {}, "ann_info": info})
    expected = {MASK: whole.astype(int) & 0xFFFF, "pts_instance_mask": whole.astype(int)}
    assert_same(results["eval_ann_info"], expected)
    assert results["gt_labels_3d"] == [1]
    sample = {"lidar_points": {"lidar_path": tmp_path / "a.npy"}}
    np.save(tmp_path / "a.npy", np.eye(4))
    assert_same(LoadPointsFromFile("DEPTH", 4)(sample)["points"], torch.eye(4)[:, :3])
    for bad in np.eye(6), np.array([None] * 4):
        np.save(tmp_path / "a.npy", bad)
        with pytest.raises(ValueError, match=r"a\.npy"):
            LoadPointsFromFile("DEPTH", 4)(sample)


@pytest.mark.parametrize("path", [lambda block: block, one_by_one])
@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (SCAN, lambda data: data[:-2], f"{SCAN}' is cut off"),
        (SCAN, lambda data: data[:-16], f"{LABELS}' has.*labels, but its scan.*{SCAN}"),
        (SCAN, lambda data: b"version https://git-lfs".ljust(128), "git lfs pull"),
        (LABELS, lambda data: data[:-4] + b"\x04\x01\0\0", f"{LABELS}' has the id 260"),
        (LABELS, None, f"{LABELS}' is missing"),
    ],
)
def test_a_bad_file_is_named(own_root, path, name, damage, message):
    if damage is None:
        (own_root / name).unlink()
    else:
        (own_root / name).write_bytes(damage((own_root / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        take(path(block_of("semantickitti", own_root)), 3)


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        ({"type": "LoadAnnotations3D", "seg_3d_dtype": "print(1)"}, "seg_3d_dtype takes one of"),
        (
            {"type": "LoadAnnotations3D", "with_seg_3d": True} | KITTI | {"seg_offset": None},
            "offset",
        ),
        ({"type": "LoadPointsFromFile", "coord_type": "LIDAR", "use_dim": [6]}, "from 0 to 5"),
        ({"type": "LoadPointsFromFile", "coord_type": "LIDAR", "use_color": True}, "6 columns"),
        ({"type": "LoadAnnotations3D"} | KITTI | {"dataset_type": "SemanticKITTI"}, "one of"),
        ({"type": "PointSample", "num_points": 1.0}, "below 1"),
        ({"type": "RandomFlip3D", "flip_ratio_bev_vertical": 1.5}, "from 0 to 1"),
        ({"type": "GlobalRotScaleTrans", "translation_std": -1}, "at least 0"),
        ({"type": "PointsRangeFilter", "point_cloud_range": [-1, 1] * 3}, "is empty"),
    ],
)
def test_bad_settings_are_named(cfg, message):
    with pytest.raises(ConfigError, match=message):
        TRANSFORMS.build(cfg)


def test_the_metainfo_and_the_tables(root):
    given = load_config(CONFIGS / "semantickitti.yaml")["train_dataloader"]["dataset"]["metainfo"]
    default, spelled = (SemanticKittiDataset(root, INFOS, metainfo) for metainfo in (None, given))
    assert_same(default.seg_label_mapping, spelled.seg_label_mapping)
    assert list(default.metainfo["classes"]) == given["classes"] and "label2cat" not in given
    facts = SemanticKittiDataset(root, INFOS, {"classes": ["road", "car"]}).metainfo
    assert (facts["label2cat"], facts["ignore_index"]) == ({0: "road", 1: "car"}, 19)
    assert facts["palette"] == [default.metainfo["palette"][i] for i in (8, 0)]
    for metainfo, message in (
        ({"classes": ["trunk"]}, "Did you mean trunck"),
        ({"palette": [[0, 0, 0]]}, "each of 19"),
        ({"max_label": 200}, "from 0 to 200"),
    ):
        with pytest.raises(ValueError, match=message):
            SemanticKittiDataset(root, INFOS, metainfo)

    class Rooms(Seg3DDataset):
        METAINFO: ClassVar = {
            "classes": ["a", "b"],
            "seg_valid_class_ids": [3, 1],
            "seg_all_class_ids": range(4),
        }

    entry = Rooms(root, INFOS)[1]
    assert entry["seg_label_mapping"].tolist() == [2, 1, 2, 0, 2]
    assert entry["lidar_path"] == str(root / "points" / SCAN)


def test_an_infos_file_from_windows_and_one_with_a_bad_entry(root, tmp_path):
    def load(width):
        entry = {"lidar_points": {"lidar_path": SCAN.replace("/", "\\"), "num_pts_feats": width}}
        (tmp_path / INFOS).write_bytes(pickle.dumps({"metainfo": {}, "data_list": [entry]}))
        return SemanticKittiDataset(root, tmp_path / INFOS)[0]

    assert (load("4")["lidar_path"], load("4")["num_pts_feats"]) == (str(root / SCAN), 4)
    with pytest.raises(ValueError, match=f"Entry 0 of.*{INFOS}.*num_pts_feats, got 'n/a'"):
        load("n/a")


def test_scenes_are_picked_after_indices_and_only_in_training(own_root):
    np.save(own_root / "scenes.npy", [1, 1, 0])
    for test_mode, frames in (False, "554"), (True, "45"):
        options = {"indices": -2, "scene_idxs": "scenes.npy", "test_mode": test_mode}
        dataset = SemanticKittiDataset(own_root, INFOS, lazy_init=True, **options)
        assert "".join(dataset[i]["lidar_path"][-5] for i in range(len(dataset))) == frames
        assert ("eval_ann_info" in dataset[0]) == test_mode


def test_the_converter_writes_each_split_that_has_scans(own_root, tmp_path, capsys):
    shutil.copytree(own_root / "sequences/08/velodyne", own_root / "sequences/11/velodyne")
    (own_root / "sequences/00/velodyne/._000000.bin").write_bytes(b"junk")
    assert main(["convert", "semantickitti", str(own_root), str(tmp_path / "out")]) == 0
    said = capsys.readouterr()
    assert "Wrote 6 scans" in said.out and said.out.count("Wrote 3") == 2 and "01, 02" in said.err
    content = pickle.loads((tmp_path / "out" / INFOS).read_bytes())
    assert content["metainfo"] == {"DATASET": "SemanticKITTI"}
    assert content["data_list"][1] == {
        "lidar_points": {"lidar_path": SCAN, "num_pts_feats": 4},
        "pts_semantic_mask_path": LABELS,
        "sample_id": "01",
    }
    with pytest.warns(DataWarning):
        assert convert_semantickitti(own_root)[own_root / INFOS] == 6
    with pytest.raises(FileNotFoundError, match=r"Did you mean.*kitti"):
        convert_semantickitti(tmp_path)
    for name, message in (LABELS, "has 0 labels, but its scan"), (SCAN, "cut off"):
        (own_root / name).write_bytes(b"ab")
        with pytest.raises(ValueError, match=message):
            convert_semantickitti(own_root)


def test_the_baseline_does_the_same_work(own_root, tmp_path, monkeypatch):
    raw = load_config(CONFIGS / "semantickitti.yaml")
    options = {"scratch": tmp_path / "scratch", "batch_size": 2, "threads": 1}
    with pytest.raises(FileNotFoundError, match=INFOS):
        benchmark.prepare(raw, data_root=tmp_path, **options)
    (own_root / SCAN).write_bytes(bytes(16))  # not a full-size scan, so it is left out
    cfg, _, samples, batch_size = benchmark.prepare(raw, data_root=own_root, **options)
    assert (samples, batch_size) == (2000, 2)
    assert next(benchmark.ours(cfg, "opencv", CPU)) == next(benchmark.baseline(cfg, CPU)) == 2

    # Given our draws, it must make our sample.
    picks, choose = [], Pick._choose
    monkeypatch.setattr(Pick, "_choose", lambda pick: picks.append(choose(pick)) or picks[-1])
    block = cfg["train_dataloader"] | {"sampler": [1], "batch_size": 1}
    block["dataset"]["pipeline"][4]["flip_ratio_bev_horizontal"] = 1
    (batch,) = take(block, 1, 0, "opencv")
    ours = batch["data_samples"][0]
    reals = iter([0.9, ours.pcd_rotation_angle, ours.pcd_scale_factor])
    monkeypatch.setattr(np.random, "uniform", lambda *_: next(reals))
    monkeypatch.setattr(np.random, "choice", lambda *_, **__: picks[0].astype(int))
    monkeypatch.setattr(np.random, "rand", lambda: 0.0 if ours.pcd_vertical_flip else 0.9)
    monkeypatch.setattr(np.random, "normal", lambda **_: ours.pcd_trans)
    theirs = benchmark.Scans(block["dataset"])[1]
    assert_same(theirs["inputs"]["points"], batch["inputs"]["points"][0], 1e-4)
    assert_same(theirs["data_samples"].data, ours.gt_pts_seg.to_dict())
