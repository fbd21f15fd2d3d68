"""`suite.py`: its parts, its file, and the page that it renders. The timings are scripted."""

import json
import os
from xml.etree import ElementTree

import pytest
from loading import CPU
from paths import CONFIGS

from benchmarks import peers, suite
from benchmarks.harness import compare, data
from benchmarks.harness.measure import Trial
from benchmarks.reports import pages
from benchmarks.reports.bars import bars

RATES = {"pet-baseline": 100, "floor": 1400, "bare-dali": 200, "dali-cpu": 180, "spdl": 500}
ONLY = ["--only", "peers/mask_rcnn", "--only", "host/imagenet", "--only", "consumer/pose_heatmap"]


@pytest.fixture
def rates(monkeypatch):
    """Scripts every measurement. Each loader uses 2 cores, and other peers make 300 images/s."""
    rates = RATES | {"native": 900, "opencv": 600, "dali-gpu": 600}

    def apart(name, function, *_, **__):
        if function is compare.time_host:
            return 0.1, 2.0
        if function is compare.time_steps:
            return {"step_ms": 106.0, "preloaded_step_ms": 100.0, "ratio": 1.06}
        if rates.get(name) == 0:
            raise RuntimeError("it broke")
        rate = rates.get(name, 300)
        return Trial(rate, 2000 / rate, 110.0 if name == "native" else 100.0, None, images=1)

    monkeypatch.setenv("PET_LOADER_CACHE", os.environ["PET_LOADER_CACHE"])
    monkeypatch.setattr(data, "_GENERATED", 3)
    monkeypatch.setattr(data, "LEAST_ENTRIES", 1)
    monkeypatch.setattr(compare, "_apart", apart)
    monkeypatch.setattr(compare, "find_device", lambda _: CPU)
    monkeypatch.setattr(compare, "choose_backend", lambda wanted, _: wanted)
    monkeypatch.setattr(compare, "why_unavailable", lambda name, _: name == "dali-gpu" and "no GPU")
    monkeypatch.setattr(peers, "why_missing", lambda _: None)
    return rates


def measured(folder, *options):
    suite.main(["--json", str(folder / "all.json"), *map(str, options)])
    return json.loads((folder / "all.json").read_text())


def test_every_config_is_timed_against_its_baseline():
    timed = [name.split("/")[1] for name in suite.parts() if name.startswith(("configs", "peers"))]
    assert sorted(timed) == sorted(path.stem for path in CONFIGS.glob("*.yaml"))


def test_results_are_held_against_the_aims_and_fill_the_page(rates, tmp_path):
    page, details = tmp_path / "speed.md", tmp_path / "details.md"
    page.write_text(f"Above.\n{pages.BEGIN}\nStale.\n{pages.END}\nBelow.\n")
    saved = measured(tmp_path, *ONLY, "--page", page, "--details", details)
    verdicts = {bar.measure: (round(bar.value, 2), bar.met) for bar in bars(saved)}
    assert verdicts == {
        "Against the baseline": (9, True),
        "CPU time of `opencv`, against ours": (1.5, True),
        "Against the fastest peer with targets": (1.8, True),
        "Peak memory, against that peer": (1.1, False),
        "Against bare DALI": (0.9, True),
        "Against the floor": (0.64, True),
        "Step time, against preloaded batches": (1.06, False),
        "The baseline's CPU time, against host-only time": (200, True),
    }
    text = page.read_text()
    assert text.startswith("Above.\n") and text.endswith("\nBelow.\n") and "Stale" not in text
    assert "| `mask_rcnn` | generated | 16 | 100 | 900 (9.0x) | 600 (6.0x) | 180 (1.8x) |" in text
    assert "| `native` | at most 1.03 |  | `pose_heatmap` 1.06 |" in details.read_text()
    assert "| `imagenet` | 64 | 20.00 ms | 100 µs (1/200) | 2 |" in details.read_text()
    assert "not measured: `dali-gpu`" in text and "(speed.svg)" in text
    shapes = ElementTree.parse(tmp_path / "speed.svg").findall("{*}rect")
    floor, ours = (float(shape.get("width")) for shape in shapes[1:3])
    assert ours / floor == pytest.approx(900 / 1400, abs=0.01)


def test_a_part_is_rerun_alone_and_a_failure_loses_no_other(rates, tmp_path):
    first = measured(tmp_path, "--only", "configs/cifar", "--only", "host/imagenet")
    rates["opencv"] = 0
    with pytest.raises(SystemExit, match="failed: configs/cifar"):
        measured(tmp_path, "--only", "configs/cifar")
    saved = measured(tmp_path, "--render")
    assert saved["host/imagenet"] == first["host/imagenet"]
    assert saved["configs/cifar"]["error"] == "it broke"
    assert "Failed: `configs/cifar`" in (tmp_path / "all.md").read_text()


def test_a_page_without_marks_is_left_alone(rates, tmp_path):
    (tmp_path / "notes.md").write_text("Mine.\n")
    with pytest.raises(SystemExit, match="needs the lines"):
        measured(tmp_path, *ONLY, "--page", tmp_path / "notes.md")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine.\n"]
