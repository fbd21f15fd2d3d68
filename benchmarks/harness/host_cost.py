"""Runs the host-only measurement for `run_apart`."""

from benchmarks.harness.apart import Meet
from pet_loader.config._tree import Config


def time_host(_: Meet, cfg: Config, seconds: float) -> float:
    """Returns the milliseconds of Python time that one image would cost beside a GPU."""
    from benchmarks.harness.host_only import (
        host_ms_per_image,  # it needs DALI, which the rest do not
    )

    return host_ms_per_image(cfg, seconds)
