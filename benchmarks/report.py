"""Sums up trials, as data and as a table."""

import platform
from importlib import metadata
from statistics import median
from typing import Any

import psutil
import torch

from benchmarks.measure import BASELINE, Trial

_PACKAGES = "torch", "numpy", "pillow", "opencv", "nvidia-dali", "cupy", "pycocotools"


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
        "packages": {k: v for k, v in sorted(installed.items()) if k.startswith(_PACKAGES)},
    }


def summarize(ranks: list[dict[str, list[Trial]]]) -> dict[str, Any]:
    """Returns each loader's figures over all ranks, with each rank's own under "ranks"."""
    results = {}
    for loader in ranks[0]:
        repeats = zip(*(trials[loader] for trials in ranks), strict=True)
        results[loader] = _figures([_total(together) for together in repeats])
        results[loader]["ranks"] = [_figures(trials[loader]) for trials in ranks]
    for figures in results.values():
        figures["ratio"] = figures["images_per_s"] / results[BASELINE]["images_per_s"]
    return results


def table(results: dict[str, Any]) -> str:
    """Returns the results as text."""
    lines = [
        f"{'':22}{'images/s':>9}  {'(min - max)':17}{'CPU ms/image':>12}{'peak MiB':>10}  ratio"
    ]
    for loader, figures in results.items():
        ranks = figures["ranks"] if len(figures["ranks"]) > 1 else []
        lines += [_line(f"{loader} rank {rank}", own) for rank, own in enumerate(ranks)]
        lines.append(
            f"{_line(f'{loader} sum' if ranks else loader, figures)}  {figures['ratio']:.2f}x"
        )
    return "\n".join(lines)


def _line(name: str, figures: dict[str, Any]) -> str:
    spread = f"({figures['min_images_per_s']:.0f} - {figures['max_images_per_s']:.0f})"
    return (
        f"{name:22}{figures['images_per_s']:9.0f}  {spread:17}"
        f"{figures['cpu_ms_per_image']:12.2f}{figures['peak_host_mib']:10.0f}"
    )


def _total(trials: tuple[Trial, ...]) -> Trial:
    rate = sum(trial.images_per_s for trial in trials)
    cpu_ms = sum(trial.cpu_ms_per_image * trial.images_per_s for trial in trials) / rate
    gpu = max((trial.peak_gpu_mib for trial in trials if trial.peak_gpu_mib), default=None)
    return Trial(rate, cpu_ms, sum(trial.peak_host_mib for trial in trials), gpu)


def _figures(trials: list[Trial]) -> dict[str, Any]:
    rates = [trial.images_per_s for trial in trials]
    return {
        "images_per_s": median(rates),
        "min_images_per_s": min(rates),
        "max_images_per_s": max(rates),
        "cpu_ms_per_image": median(trial.cpu_ms_per_image for trial in trials),
        "peak_host_mib": max(trial.peak_host_mib for trial in trials),
        "peak_gpu_mib": max((t.peak_gpu_mib for t in trials if t.peak_gpu_mib), default=None),
    }
