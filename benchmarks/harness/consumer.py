"""Times a training step beside a loader. Like a detector's, it launches many small operations."""

import time
from collections.abc import Iterator
from itertools import repeat

import torch

from benchmarks.harness.apart import Meet
from benchmarks.harness.measure import Contender, clock, rate

SHARE = 0.1  # of the loader's full rate, which the consumer asks for

_CALIBRATION = 2000


def time_steps(_: Meet, contender: Contender, seconds: float, repeats: int) -> dict[str, float]:
    """Returns the mean step time with the loader and with batches at hand, measured in turns."""
    batches, device = contender.start()
    size = next(batches)
    rate(batches, contender.workers, device, seconds / 4, least=2)
    images, elapsed_s = rate(batches, contender.workers, device, seconds / 2)
    step_s = size / (SHARE * images / elapsed_s)

    def run(source: Iterator[int], launches: int) -> float:
        began = clock(device)
        next(source)
        _step(launches, device)
        return clock(device) - began

    time.sleep(step_s)  # the loader fills its queue, and falls idle
    _step(_CALIBRATION, device)
    launches = max(round(step_s * _CALIBRATION / run(repeat(size), _CALIBRATION)), 1)
    # The two kinds of step alternate, so that the machine's drift meets both alike. A batch takes
    # a tenth of a step, so the loader is idle again before each preloaded one.
    steps = max(round(seconds * repeats / step_s), 1)
    loading_s = preloaded_s = 0.0
    for _turn in range(steps):
        preloaded_s += run(repeat(size), launches)
        loading_s += run(batches, launches)
    return {
        "step_ms": 1000 * loading_s / steps,
        "preloaded_step_ms": 1000 * preloaded_s / steps,
        "ratio": loading_s / preloaded_s,
        "steps": steps,
        "operations_per_step": 4 * launches,
        "share_of_rate": SHARE * step_s * steps / preloaded_s,
    }


def _step(launches: int, device: torch.device) -> None:
    boxes = torch.ones(64, 4, device=device)
    for _ in range(launches):
        boxes = (boxes * 0.5 + 1).clamp(max=2).abs()
