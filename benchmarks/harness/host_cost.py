"""Runs the host-only measurement for `run_apart`."""

from typing import Any

from benchmarks.harness.apart import Meet


def time_host(_: Meet, cfg: Any, seconds: float) -> float:
    """Returns the milliseconds of Python time that one image would cost beside a GPU."""
    from benchmarks.harness.host_only import (
        host_ms_per_image,  # it needs DALI, which the rest do not
    )

    return host_ms_per_image(cfg, seconds)
