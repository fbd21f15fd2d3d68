"""The steps of a check, and how each kind is run."""

import json
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.gpu import case_log
from benchmarks.gpu.child import Result, run
from benchmarks.gpu.goals import LEAST_RATES

# For each config, the forms of the GPU path that are off by default, with their overrides.
_WINDOWS = {"window decoding": ["DATA.GPU_WINDOW_DECODING", "true"]}
OPTIONS = {
    **dict.fromkeys(("pose_heatmap", "imagenet", "mosaic"), _WINDOWS),
    "semseg": {"colour kernel": ["DATA.GPU_COLOUR_KERNEL", "true"]},
}

RECIPES = "rtdetr", "detr", "yolox", "lsj_copy_paste", "deit", "vitpose", "rtmpose", "reid_pk"

_START_S = 15  # of a benchmark's limit, for its imports and its last timing
_BATCHES = {"mask_rcnn": ["--batch-size", "16"]}
_GOAL = "--peer bare-dali --seconds 2 --repeats 1"
_ONCE = "--seconds 1.5 --repeats 1"
_SHORT = "--batch-size", "2", "--threads", "1", "--seconds", "0.1", "--no-tuning"

# By importance, each with its limit in seconds and its options.
STEPS: dict[str, tuple[int, str]] = {
    "doctor": (120, ""),
    "streams": (120, "tests/dali_pipes/test_gpu.py"),
    **{f"goal/{name}": (90, _GOAL) for name in LEAST_RATES},
    "tests": (300, "--ignore tests/dali_pipes/test_gpu.py"),
    **{f"option/{name}": (90, _ONCE) for name in OPTIONS},
    **{f"config/{name}": (45, _ONCE) for name in ("siamfcpp", "cyclegan", "semantickitti")},
    **{f"recipe/{name}": (45, f"{_ONCE} --no-baseline") for name in RECIPES},
    **{f"sweep/{name}": (60, "--sweep --seconds 1") for name in LEAST_RATES},
    "extra/mosaic": (50, _GOAL),
    "extra/mask_rcnn": (60, f"--peers --no-tuning {_ONCE}"),
    **{f"extra/{name}": (45, _ONCE) for name in ("ssd", "keypoint_rcnn")},
}
# The tests, which include `doctor`, and a short pass of each way to run a benchmark.
SIMULATED_STEPS = (
    *("streams", "tests", "goal/mask_rcnn", "option/pose_heatmap", "config/semantickitti"),
    "sweep/pose_heatmap",
)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What all steps share."""

    data_root: Path | None
    test_workers: int  # 0: pytest alone
    short: bool  # whether timings only show that the benchmarks run


def run_step(name: str, setup: Setup, limit_s: float) -> Result:
    """Returns a step's status and its findings, as far as it came."""
    (kind, _, config), options = name.partition("/"), STEPS[name][1].split()
    if kind == "doctor":
        return run(["-m", "pet_loader.cli", "doctor"], limit_s)
    if not config:
        workers = ["-n", str(setup.test_workers)] if kind == "tests" and setup.test_workers else []
        return run_tests([*options, *workers], limit_s)
    if setup.data_root:
        options += ["--data-root", str(setup.data_root.resolve()), "--generate-missing"]
    options += _SHORT if setup.short else ()
    if kind != "option":
        return _run_benchmark(config, options, limit_s)
    forms, options = {"default": [], **OPTIONS[config]}, [*options, "--no-baseline"]
    results = {
        form: _run_benchmark(config, [*options, *overrides], limit_s / len(forms))
        for form, overrides in forms.items()
    }
    return results.pop("default") | {"options": results}


def run_tests(options: Sequence[str], limit_s: float) -> Result:
    """Returns the outcome of each `gpu` test that began. After a crash, the others still run."""
    deadline, crashed = time.monotonic() + limit_s, dict[str, list[str]]()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "cases.jsonl")
        plugin = "-p", case_log.__name__, f"--case-log={log}"
        common = "-m", "gpu", "-q", "--tb=short", "--continue-on-collection-errors"
        while True:
            result = run(["-m", "pytest", *common, *plugin, *options], deadline - time.monotonic())
            cases = case_log.read(log) | crashed
            running = [name for name, (outcome, _) in cases.items() if outcome == "running"]
            if result["status"] != "crashed" or not running:
                break
            crashed |= {name: ["crashed", result["errors"][:2000]] for name in running}
    passed = [name for name, (outcome, _) in cases.items() if outcome == "passed"]
    not_passed = {name: case for name, case in cases.items() if case[0] != "passed"}
    if crashed:
        result["status"] = "crashed"
    return result | {"passed": passed, "not_passed": not_passed}


def _run_benchmark(config: str, options: Sequence[Any], limit_s: float) -> Result:
    """Returns the outcome and figures of one config, on the default back end."""
    if limit_s < 2 * _START_S:
        return {"status": "out of time", "output": "", "errors": ""}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures.json")
        common = "--config", f"configs/{config}.yaml", "--backend", "auto", "--json", file
        limits = "--time-limit", limit_s - _START_S, *_BATCHES.get(config, ())
        # Tracing for coverage would slow what is timed.
        env = {key: value for key, value in os.environ.items() if key != "COVERAGE_PROCESS_START"}
        result = run(["benchmarks/throughput.py", *common, *limits, *options], limit_s, env)
        return result | (json.loads(file.read_text()) if file.exists() else {})


def without_speeds(step: Result) -> Result:
    """Returns a benchmark's result with only the names of what ran, and whether it all passed."""
    options = {form: without_speeds(result) for form, result in step.get("options", {}).items()}
    points = step.get("sweep", ())
    ran = sorted({*step.get("results", ()), *(point["backend"] for point in points)})
    passed = all(result["status"] == "passed" for result in options.values()) and "dali-gpu" in ran
    status = "failed" if step["status"] == "passed" and not passed else step["status"]
    output = f"Ran {', '.join(ran) or 'nothing'}."
    return {"status": status, "output": output, "errors": step["errors"], "options": options}
