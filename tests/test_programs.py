"""The scripts and the command, run as users run them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT

from pet_loader.cli import _demo, main
from pet_loader.datasets._synthetic import generate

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


def benchmark(config, root):
    short = "--backend", "opencv", "--batch-size", 4, "--threads", 1, "--repeats", 1, "--seconds", 0
    files = "--config", f"configs/{config}.yaml", "--json", root / "report.json"
    run("benchmarks/throughput.py", *short, *files, "--data-root", root, "--generate-missing")
    return json.loads((root / "report.json").read_text())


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


def test_the_benchmark_fills_batches_from_a_few_class_folders(tmp_path):
    generate(tmp_path, ["imagenet1k_2017_train"], train=3, val=3)
    (tmp_path / "ILSVRC2017").rename(tmp_path / "imagefolder")
    report = benchmark("imagenet", tmp_path)
    assert (report["data"], report["samples"], report["batch_size"]) == (str(tmp_path), 3, 4)


def test_the_benchmark_can_generate_what_the_data_root_lacks(tmp_path):
    report = benchmark("parsing", tmp_path)
    assert report["data"].startswith("generated") and report["results"]["opencv"]["ratio"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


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
