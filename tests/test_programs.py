"""The scripts and the command, run as users run them."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_levels

from benchmarks.pet_baseline import baseline_batches
from pet_loader import build_dataset, make_train_data_loader
from pet_loader.cli import _demo, main

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node",
    2,
    "--standalone",
    "--local-addr",
    "127.0.0.1",
]


def run(*arguments, status=0):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == status, done.stderr[-3000:]
    return done


def test_two_ranks_train_on_disjoint_shards(backend, data_root, tmp_path):
    keys = {
        "DATA.ROOT": data_root,
        "DATA.BACKEND": backend,
        "TRAIN.BATCH_SIZE": 4,
        "TRAIN.RESIZE.SCALES": 96,
        "SOLVER.SCHEDULER.TOTAL_EPOCHS": 12,
    }
    overrides = [word for pair in keys.items() for word in pair]
    run(
        *TORCHRUN,
        "scripts/train_ddp.py",
        "configs/mask_rcnn.yaml",
        *overrides,
        "--log-dir",
        tmp_path,
    )
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["steps"]) == len(second["steps"]) >= 36
    assert first["weight_sum"] == second["weight_sum"]
    passes = [[idx for step in log["steps"] for idx in step["idxs"]][:6] for log in (first, second)]
    assert sorted(passes[0] + passes[1]) == list(range(12))
    losses = [step["loss"] for step in first["steps"]]
    assert np.mean(losses[-8:]) < np.mean(losses[:3])


def test_the_demo_prints_a_rate_per_back_end(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(_demo, "_SECONDS", 0.1)
    assert main(["demo", "--data-root", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[0] for line in lines[2:]} == {"dali-gpu", "opencv", "dali-cpu"}
    assert sum(line.startswith("opencv") and line.endswith("images/s") for line in lines) == 2
    with pytest.raises(SystemExit):
        main(["demo", "--data-root", str(tmp_path)])
    assert "exists already" in capsys.readouterr().err


def test_the_benchmark_reports_each_rank_and_the_sum(tmp_path):
    options = (
        "--backend",
        "auto",
        "--batch-size",
        4,
        "--threads",
        1,
        "--repeats",
        1,
        "--seconds",
        0.2,
    )
    small = "TRAIN.RESIZE.SCALES", 96
    done = run(
        *TORCHRUN, "benchmarks/throughput.py", *options, "--json", tmp_path / "r.json", *small
    )
    assert "generated data" in done.stdout and "pet-baseline rank 1" in done.stdout
    ours, baseline = json.loads((tmp_path / "r.json").read_text())["results"].values()
    assert ours["images_per_s"] == pytest.approx(sum(r["images_per_s"] for r in ours["ranks"]))
    assert ours["ratio"] == pytest.approx(ours["images_per_s"] / baseline["images_per_s"])


def test_the_benchmark_names_a_missing_folder(tmp_path):
    done = run("benchmarks/throughput.py", "--data-root", tmp_path, status=1)
    assert str(tmp_path) in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["mask_rcnn", "keypoint_rcnn", "pose_heatmap"])
def test_the_baseline_does_the_same_work(name, make_cfg, monkeypatch):
    fixed = {"TRAIN__SCALE_FACTOR": 0, "TRAIN__ROT_FACTOR": 0, "TRAIN__USE_FLIPPED": False}
    cfg = make_cfg(name, TRAIN__RESIZE__SCALES=700, SOLVER__SCHEDULER__TOTAL_ITERS=2, **fixed)
    dataset, pose = build_dataset(cfg), name == "pose_heatmap"
    if not pose:  # both always flip
        dataset.transforms.transforms[1].prob = 1
        monkeypatch.setattr(random, "random", lambda: 0)
    theirs = list(baseline_batches(cfg, dataset, torch.device("cpu"), 1))
    for ours, other in zip(make_train_data_loader(cfg, dataset, device="cpu"), theirs, strict=True):
        assert ours[2] == other[2]
        level = 1 / 58 if pose else 1
        assert_levels(ours[0].tensors, other[0], mean=0.5 * level, worst=2 * level)
        for target, expected in zip(ours[1], other[1], strict=True):
            if pose:
                torch.testing.assert_close(target["keypoints"], expected["keypoints"])
                continue
            torch.testing.assert_close(target["bbox"].tensor, expected.boxes)
            if name == "mask_rcnn":
                vertices = torch.cat([ring for rings in expected.polygons for ring in rings])
                torch.testing.assert_close(target["mask"].instances.vertices, vertices)
            else:
                torch.testing.assert_close(target["keypoints"].keypoints, expected.keypoints)


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU it would run all the GPU checks")
def test_gpu_check_fails_plainly_without_a_gpu(tmp_path):
    done = run("scripts/gpu_check", "--output", tmp_path / "report.json", status=1)
    report = json.loads((tmp_path / "report.json").read_text())
    assert "GPU: none" in done.stdout
    assert (report["gpu"], report["steps"], report["modules"]["torch"]) == (
        None,
        {},
        torch.__version__,
    )
