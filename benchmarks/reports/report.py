"""Sums up trials, as data and as a table."""

import platform
import re
from collections.abc import Sequence
from importlib import metadata
from statistics import median
from typing import Any

import psutil
import torch

from benchmarks.harness.measure import BASELINE, Trial

_PACKAGES = re.compile(
    r"torch|torchvision|numpy|pillow|pycocotools|spdl|(opencv|nvidia-dali|cupy)-.*"
)


def machine(device: torch.device) -> dict[str, Any]:
    """Returns the hardware and the package versions."""
    with open("/proc/cpuinfo") as file:
        models = [line.split(":")[1].strip() for line in file if line.startswith("model name")]
    installed = {str(d.name).lower().replace("_", "-"): d.version for d in metadata.distributions()}
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": len(psutil.Process().cpu_affinity()),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "python": platform.python_version(),
        "packages": {k: v for k, v in sorted(installed.items()) if _PACKAGES.fullmatch(k)},
    }


def summarize(trials: dict[str, list[list[Trial]]]) -> dict[str, Any]:
    """Returns each loader's figures from its repeats, each of which is a trial per rank."""
    results = {}
    for loader, repeats in trials.items():
        results[loader] = figures([total(ranks) for ranks in repeats])
        results[loader]["ranks"] = [figures(of_rank) for of_rank in zip(*repeats, strict=True)]
    if BASELINE in results:
        for result in results.values():
            result["ratio"] = result["images_per_s"] / results[BASELINE]["images_per_s"]
    return results


def total(ranks: Sequence[Trial]) -> Trial:
    """Returns the sum of trials that ran together."""
    rate = sum(trial.images_per_s for trial in ranks)
    return Trial(
        images_per_s=rate,
        cpu_ms_per_image=sum(trial.cpu_ms_per_image * trial.images_per_s for trial in ranks) / rate,
        peak_host_mib=sum(trial.peak_host_mib for trial in ranks),
        peak_gpu_mib=_peak_gpu_mib(ranks),
        images=sum(trial.images for trial in ranks),
        stage_s=_stage_s(ranks),
        delayed_reads=sum(trial.delayed_reads for trial in ranks),
    )


def figures(trials: Sequence[Trial]) -> dict[str, Any]:
    """Returns the medians, extremes and sums of one loader's repeats."""
    rates, images = [t.images_per_s for t in trials], sum(trial.images for trial in trials)
    return {
        "images_per_s": median(rates),
        "min_images_per_s": min(rates),
        "max_images_per_s": max(rates),
        "cpu_ms_per_image": median(trial.cpu_ms_per_image for trial in trials),
        "peak_host_mib": max(trial.peak_host_mib for trial in trials),
        "peak_gpu_mib": _peak_gpu_mib(trials),
        "repeats": len(trials),
        "images": images,
        "stage_s": _stage_s(trials),
        "delayed_reads_per_image": sum(trial.delayed_reads for trial in trials) / images,
    }


def heading(setup: dict[str, Any]) -> str:
    """Returns what is about to be measured, as text."""
    host = setup["machine"]
    lines = [f"{key}: {value}" for key, value in setup.items() if not isinstance(value, dict)]
    lines.append(f"machine: {host['cores']} cores of {host['cpu']}, {host['gpu'] or 'no GPU'}")
    lines += [f"{name} is missing: {problem}" for name, problem in setup["missing"].items()]
    return "\n".join(lines) + "\n"


def text(whole: dict[str, Any]) -> str:
    """Returns a comparison's results as text."""
    lines = _table(whole["results"]) if whole["results"] else []
    if slow := whole.get("latency"):
        lines.append(
            f"\nWith {slow['latency_ms']:g} ms for each read and {slow['threads']} threads, "
            "against the above:"
        )
        lines += _table(slow["results"])
    for name, result in whole.get("consumer", {}).items():
        lines.append(
            f"A step beside {name}: {result['step_ms']:.1f} ms, against "
            f"{result['preloaded_step_ms']:.1f} ms with preloaded batches: {result['ratio']:.3f}x"
        )
    for point in whole.get("sweep", []):
        outcome = point.get("failed") or f"{point['images_per_s']:.0f} images/s"
        lines.append(f"{point['backend']}, {point['change']}: {outcome}")
    if host := whole.get("host_only"):
        lines.append(
            f"Host only: {host['host_ms']:.4f} ms per image, against {host['baseline_ms']:.2f} ms "
            f"of Pet-style CPU time: 1/{1 / host['ratio']:.0f}. "
            f"Our kernels are launched {host['launches_per_batch']:.0f} times per batch."
        )
    return "\n".join(lines)


def raise_failures(whole: dict[str, Any]) -> None:
    """Raises RuntimeError if a comparison went on without a loader that failed."""
    failures = [*whole.get("failed", {}).values()]
    failures += [point["failed"] for point in whole.get("sweep", ()) if "failed" in point]
    if failures:
        raise RuntimeError(" ".join(failures))


def _table(results: dict[str, Any]) -> list[str]:
    head = f"{'':24}{'images/s':>9}  {'(min - max)':17}{'CPU ms/image':>12}{'peak MiB':>10}"
    on_gpu = any(result["peak_gpu_mib"] for result in results.values())
    lines = [head + (f"{'GPU MiB':>9}" if on_gpu else "") + "  ratio"]
    for loader, result in results.items():
        ranks = result["ranks"] if len(result["ranks"]) > 1 else []
        lines += [_line(f"{loader} rank {rank}", part) for rank, part in enumerate(ranks)]
        notes = [f"{result['ratio']:.2f}x"] if "ratio" in result else []
        notes += [f"{key}={value}" for key, value in result.get("settings", {}).items()]
        lines.append("  ".join([_line(f"{loader} sum" if ranks else loader, result), *notes]))
    return lines


def _line(name: str, result: dict[str, Any]) -> str:
    spread = f"({result['min_images_per_s']:.0f} - {result['max_images_per_s']:.0f})"
    return (
        f"{name:24}{result['images_per_s']:9.0f}  {spread:17}"
        f"{result['cpu_ms_per_image']:12.2f}{result['peak_host_mib']:10.0f}"
    ) + (f"{result['peak_gpu_mib']:9.0f}" if result["peak_gpu_mib"] else "")


def _peak_gpu_mib(trials: Sequence[Trial]) -> float | None:
    return max((trial.peak_gpu_mib for trial in trials if trial.peak_gpu_mib), default=None)


def _stage_s(trials: Sequence[Trial]) -> dict[str, float]:
    return {name: sum(t.stage_s.get(name, 0) for t in trials) for name in trials[0].stage_s}
