"""The CPU time of the Python threads alone, which bounds the loader on a fast GPU.

It counts sampling, planning, feeding, DALI's `run()` call, packing, launching and building every
structure. Without a GPU, DALI's CPU operators make the pixels on threads that are not counted,
and a launch does nothing, so CuPy's launch calls and the stream events are left out.
"""

import copy
import threading
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

from benchmarks.systems.pet import consume
from dali_pipes.kernels import Launch
from pet_loader import Loader, build_dataset, make_train_data_loader
from pet_loader._base.pool import THREAD_PREFIX
from pet_loader.config._tree import Config
from pet_loader.engine._execute import launcher
from pet_loader.engine._placement import find_device

_PLANNED_AT_ONCE = 512  # a timing covers whole chunks of planning


def host_cost(cfg: Config, seconds: float) -> tuple[float, float]:
    """Returns the milliseconds per image, over at least `seconds`, and our launches per batch."""
    cfg, device = copy.deepcopy(cfg), find_device(None)
    cfg.DATA.BACKEND = "dali-gpu" if device.type == "cuda" else "dali-cpu"
    if device.type == "cpu":  # mixing whole batches is pixel work, which a GPU would do
        cfg.TRAIN.MIX_BATCH.CLASSES = None
    launches = 0

    def counting(backend: str) -> Launch:
        real = launcher(backend)

        def launch(*arguments: Any) -> None:
            nonlocal launches
            launches += 1
            if real is not None:
                real(*arguments)

        return launch

    with (
        mock.patch("pet_loader.engine._execute.launcher", counting),
        make_train_data_loader(cfg, build_dataset(cfg), device=device) as loader,
    ):
        batches = _built(loader, cfg)
        _take(batches, 64)
        images, launches, began, cpu_began = 0, 0, time.perf_counter(), _python_cpu_s()
        while not images or time.perf_counter() - began < seconds:
            images += _take(batches, _PLANNED_AT_ONCE)
        spent_ms = 1000 * (_python_cpu_s() - cpu_began)
        return spent_ms / images, launches * cfg.TRAIN.BATCH_SIZE / images


def _built(loader: Loader, cfg: Config) -> Iterator[int]:
    for _, targets, idxs in loader:
        consume(targets, cfg, loader.device)
        yield len(idxs)


def _take(batches: Iterator[int], images: int) -> int:
    taken = 0
    while taken < images:
        taken += next(batches)
    return taken


def _python_cpu_s() -> float:
    ours = [thread for thread in threading.enumerate() if thread.name.startswith(THREAD_PREFIX)]
    clocks = [time.pthread_getcpuclockid(thread.ident or 0) for thread in ours]
    return time.thread_time() + sum(map(time.clock_gettime, clocks))
