"""`scripts/gpu_check`, as far as it can be tried without a GPU."""

import json
import runpy
import sys
from types import SimpleNamespace

import pytest
import torch
from paths import CONFIGS, ROOT
from programs import run

from benchmarks.gpu import child, page
from benchmarks.gpu.goals import SYNC_TEST, goals
from benchmarks.gpu.steps import SIMULATED_STEPS, STEPS, run_tests, without_speeds

SYNC = f"tests/dali_pipes/test_gpu.py::{SYNC_TEST}"


def verdicts(steps):
    return {goal["goal"]: goal["verdict"] for goal in goals(steps)}


def test_it_fails_plainly_without_a_gpu(tmp_path):
    done = run("scripts/gpu_check", "--output", tmp_path / "report.json", status=1)
    report = json.loads((tmp_path / "report.json").read_text())
    assert "GPU: none" in done.stdout
    assert (report["gpu"], report["steps"]) == (None, {})
    assert report["modules"]["torch"] == torch.__version__
    assert [goal["verdict"] for goal in report["goals"]] == ["not measured"] * 8


def test_an_earlier_report_is_kept_if_there_is_no_gpu(tmp_path, monkeypatch):
    (tmp_path / "report.json").write_text("earlier")
    monkeypatch.setattr(child, "run", lambda *_: {"output": '{"gpu": null, "modules": {}}'})
    monkeypatch.setattr(sys, "argv", ["gpu_check", "--output", str(tmp_path / "report.json")])
    monkeypatch.setattr(sys, "path", sys.path[:])
    assert runpy.run_path(str(ROOT / "scripts/gpu_check"))["main"]() == 1
    assert (tmp_path / "report.json").read_text() == "earlier"


@pytest.mark.parametrize("words", [("--output", "docs"), ("--minutes", 0), ("--page", "README.md")])
def test_a_bad_argument_is_refused_before_any_step(words):
    assert f"error: {words[0]}: " in run("scripts/gpu_check", *words, status=2).stderr


def test_only_figures_of_the_gpu_back_end_meet_or_miss_a_goal():
    ours, bare = {"images_per_s": 3000, "ratio": 7.9}, {"images_per_s": 3400}
    found = verdicts(
        {
            "goal/mask_rcnn": {"results": {"dali-gpu": ours, "bare-dali": bare}},
            "goal/imagenet": {"results": {"opencv": {"images_per_s": 9000}, "bare-dali": bare}},
            "goal/pose_heatmap": {"status": "out of time"},
        }
    )
    assert {goal: verdict for goal, verdict in found.items() if verdict != "not measured"} == {
        "mask_rcnn: images/s": "met",
        "mask_rcnn: against Pet-style": "missed",
        "mask_rcnn: against bare DALI": "missed",
    }


@pytest.mark.parametrize(
    ("outcome", "verdict"), [(None, "met"), ("failure", "missed"), ("skipped", "not measured")]
)
def test_the_goal_of_no_synchronisation_follows_its_tests(outcome, verdict):
    streams = {"passed": [f"{SYNC}[a]"], "not_passed": {"tests.test_gpu::other": ["failure", ""]}}
    streams["not_passed"] |= {f"{SYNC}[b]": [outcome, ""]} if outcome else {}
    assert list(verdicts({"streams": streams}).values())[-1] == verdict


def test_its_steps_name_tests_and_configs_that_exist():
    assert f"def {SYNC_TEST}(" in (ROOT / STEPS["streams"][1]).read_text()
    configs = {name.split("/")[1] for name in STEPS if "/" in name}
    assert configs <= {path.stem for path in CONFIGS.glob("*.yaml")}
    assert set(SIMULATED_STEPS) <= STEPS.keys()


def test_a_simulation_gives_no_page(tmp_path):
    """`.ci/run` sees to it that a simulation's log and report have no speed."""
    with pytest.raises(ValueError, match="not from a GPU"):
        page.write(tmp_path / "page.md", {"gpu": "simulated", "simulated": True})


def test_a_simulated_benchmark_passes_only_on_the_gpu_back_end_and_in_every_form():
    passed = {"status": "passed", "errors": "", "results": {"dali-gpu": {}}}
    assert without_speeds(passed)["status"] == "passed"
    assert without_speeds(passed | {"results": {"opencv": {}}})["status"] == "failed"
    crashed = {"options": {"form": {"status": "crashed", "errors": ""}}}
    assert without_speeds(passed | crashed)["status"] == "failed"


CASES = """
import ctypes, time, pytest
pytestmark = pytest.mark.gpu
def test_first(): pass
def test_crashes(): ctypes.string_at(1)
def test_fails(): assert "wrong" == "right"
def test_last(): pass
"""


def outcomes(result):
    found = dict.fromkeys(result["passed"], "passed")
    found |= {name: outcome for name, (outcome, _) in result["not_passed"].items()}
    return {name.partition("::test_")[2]: outcome for name, outcome in found.items()}


def test_the_other_cases_run_after_one_crashes(tmp_path):
    (tmp_path / "test_cases.py").write_text(CASES)
    result = run_tests([tmp_path / "test_cases.py"], 200)
    expected = {"first": "passed", "crashes": "crashed", "fails": "failed", "last": "passed"}
    assert (result["status"], outcomes(result)) == ("crashed", expected)


def test_the_cases_that_ended_are_kept_when_time_runs_out(tmp_path, monkeypatch):
    hanging = f"open({str(tmp_path / 'began')!r}, 'w'), time.sleep(999)"
    (tmp_path / "test_cases.py").write_text(CASES.replace("ctypes.string_at(1)", hanging))

    def clock():
        return 1e9 if (tmp_path / "began").exists() else 0

    monkeypatch.setattr(child, "time", SimpleNamespace(monotonic=clock))
    result = run_tests([tmp_path / "test_cases.py"], 200)
    assert result["status"] == "out of time"
    assert outcomes(result) == {"first": "passed", "crashes": "running"}


def test_figures_replace_the_marked_part_of_the_page(tmp_path):
    def timed(rate):
        figures = {"results": {"dali-gpu": {"images_per_s": rate}}}
        return {"status": "passed", "data": "generated data", "batch_size": 64, **figures}

    steps = {
        "goal/imagenet": timed(9000),
        "option/imagenet": timed(9100) | {"options": {"window decoding": {"status": "crashed"}}},
        "option/mosaic": timed(700) | {"options": {"window decoding": timed(800)}},
        "tests": {"status": "out of time"},
    }
    machine = {"gpu": "Test GPU", "cores": 16, "python": "3.12", "modules": {"torch": "2.11"}}
    file, before = tmp_path / "page.md", (ROOT / "docs/performance.md").read_text()
    file.write_text(before)
    for _ in range(2):
        page.write(file, machine | {"steps": steps, "goals": goals(steps)})
    text = file.read_text()
    assert text.startswith(before.partition(page.BEGIN)[0]) and text.count("Test GPU") == 1
    assert text.endswith(before.partition(page.END)[2])
    assert "| imagenet: images/s | 8,000 | 9,000 | met |" in text
    assert "window decoding | crashed |" in text and "window decoding | 800 |" in text
    assert "Did not pass: `tests` (out of time)." in text
