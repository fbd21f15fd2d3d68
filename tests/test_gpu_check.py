"""`scripts/gpu_check`, as far as it can be tried without a GPU."""

import json
import runpy

import pytest
import torch
from helpers import CONFIGS, ROOT
from programs import run

SCRIPT = runpy.run_path(str(ROOT / "scripts/gpu_check"))
SYNC = f"tests.test_gpu::{SCRIPT['SYNC_TEST']}"


def verdicts(steps):
    return {goal["goal"]: goal["verdict"] for goal in SCRIPT["goals"](steps)}


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU it would run all the GPU checks")
def test_it_fails_plainly_without_a_gpu(tmp_path):
    done = run("scripts/gpu_check", "--output", tmp_path / "report.json", status=1)
    report = json.loads((tmp_path / "report.json").read_text())
    assert "GPU: none" in done.stdout
    assert (report["gpu"], report["steps"]) == (None, {})
    assert report["modules"]["torch"] == torch.__version__
    assert [goal["verdict"] for goal in report["goals"]] == ["not measured"] * 8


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
    assert f"def {SCRIPT['SYNC_TEST']}(" in (ROOT / SCRIPT["STEPS"]["streams"][1]).read_text()
    configs = {name.split("/")[1] for name in SCRIPT["STEPS"] if "/" in name}
    assert configs <= {path.stem for path in CONFIGS.glob("*.yaml")}
