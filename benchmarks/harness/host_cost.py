"""Runs the host-only measurement for `run_apart`."""

from benchmarks.harness.apart import Meet
from pet_loader.config._tree import Config


def time_host(_: Meet, cfg: Config, seconds: float) -> tuple[float, float]:
    """Returns Python's milliseconds per image beside a GPU, and the launches per batch."""
    from benchmarks.harness.host_only import host_cost  # it needs DALI, which the rest do not

    return host_cost(cfg, seconds)
