"""The scripts and the command, run as users run them."""

import json

import numpy as np
import pytest
from programs import TORCHRUN, run

from pet_loader.cli import _demo, main


@pytest.mark.parametrize("backend", ["opencv", pytest.param("dali-gpu", marks=pytest.mark.gpu)])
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
    monkeypatch.setattr(_demo, "_WARM_UP_BATCHES", 1)
    monkeypatch.setattr(_demo, "_BATCH_SIZES", dict.fromkeys(_demo._BATCH_SIZES, 2))
    assert main(["demo", "--data-root", str(tmp_path), "TRAIN.RESIZE.SCALES", "96"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[0] for line in lines[2:]} == {"dali-gpu", "native", "opencv", "dali-cpu"}
    assert sum(line.startswith("opencv") and line.endswith("images/s") for line in lines) == 2
    with pytest.raises(SystemExit):
        main(["demo", "--data-root", str(tmp_path)])
    assert "exists already" in capsys.readouterr().err
