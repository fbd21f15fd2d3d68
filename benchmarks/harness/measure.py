"""Times one loader at full speed."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from unittest import mock

import psutil
import torch

from benchmarks.harness.apart import Meet
from benchmarks.harness.latency import delayed_reads
from benchmarks.peers import Settings
from benchmarks.systems import pet, system
from pet_loader.engine import Loader
from pet_loader.engine._placement import find_device

BASELINE = "pet-baseline"

_WARM_SHARE = 0.25


@dataclass(frozen=True)
class Contender:
    """A back end, the baseline or a peer, on a prepared config."""

    system: str
    cfg: Any
    name: str
    workers: int
    settings: Settings | None = None  # a peer's
    start_env: dict[str, str] | None = None  # see `run_apart`

    def start(self) -> tuple[Iterator[int], torch.device]:
        """Returns the sizes of its batches, and where they arrive."""
        device = find_device(None)
        _use(device)
        if self.settings is not None:
            batches = pet.peer(self.cfg, self.name, device, self.settings)
        elif self.name == BASELINE:
            batches = system(self.system).baseline(self.cfg, device)
        else:
            batches = system(self.system).ours(self.cfg, self.name, device)
        _running.append(batches)
        return batches, device


@dataclass(frozen=True)
class Trial:
    """One timed run."""

    images_per_s: float
    cpu_ms_per_image: float
    peak_host_mib: float  # proportional set size, children included
    peak_gpu_mib: float | None  # all that the GPU holds, DALI's pool included
    images: int = 0
    stage_s: dict[str, float] = field(default_factory=dict)  # a back end's, over those images
    delayed_reads: int = 0


# The process is killed when its result is in. Dropping a loader first would wait for its workers.
_running: list[Iterator[int]] = []


def time_loader(meet: Meet, contender: Contender, seconds: float) -> Trial:
    """Times a loader once it has warmed up. Run it with `run_apart`."""
    # The systems yield only counts, so the way to a loader's statistics is to see it start.
    with mock.patch.object(Loader, "__iter__", autospec=True, side_effect=Loader.__iter__) as spy:
        batches, device = contender.start()
        next(batches)
    loaders = [call.args[0] for call in spy.call_args_list]
    # From here on batches are taken as they come, so that none can pile up ahead of the timing.
    meet(lambda: next(batches))
    # Warm up. One round drains what a DataLoader has prefetched. The other loaders need two to fill
    # their pools, and so does a DataLoader that ran ahead while a GPU started.
    rounds = 1 if contender.name == BASELINE and device.type == "cpu" else 2
    rate(batches, contender.workers, device, _WARM_SHARE * seconds, least=rounds)
    cpu_s, stages, reads = _cpu_s(), _stage_s(loaders), delayed_reads()
    images, elapsed_s = rate(batches, contender.workers, device, seconds)
    cpu_ms, reads = 1000 * (_cpu_s() - cpu_s) / images, delayed_reads() - reads
    stages = {name: spent - stages.get(name, 0) for name, spent in _stage_s(loaders).items()}

    peaks = _peaks_mib(batches, contender.workers, device)  # reading them is slow, so it comes last
    return Trial(images / elapsed_s, cpu_ms, *peaks, images, stages, reads)


def rate(
    batches: Iterator[int], workers: int, device: torch.device, seconds: float, least: int = 1
) -> tuple[int, float]:
    """Returns the images and seconds of whole rounds, in which each worker finishes one batch."""
    rounds, images, began = 0, 0, clock(device)
    while rounds < least or time.perf_counter() - began < seconds:
        rounds, images = rounds + 1, images + sum(islice(batches, workers))
    return images, clock(device) - began


def clock(device: torch.device) -> float:
    """Returns the time at which the device has finished all its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _peaks_mib(
    batches: Iterator[int], workers: int, device: torch.device
) -> tuple[float, float | None]:
    """Returns the most memory on the host and on the GPU, read over and over during a round.

    Reading it only as a batch arrives would miss the pages that the next ones have yet to touch.
    """
    host, gpu = list[float](), list[float]()
    with ThreadPoolExecutor(1, initializer=_use, initargs=(device,)) as consumer:
        taking = consumer.submit(sum, islice(batches, max(workers, 2)))
        while not (host and taking.done()):
            host.append(sum(p.memory_full_info().pss for p in _processes()) / 2**20)
            if device.type == "cuda":
                free, total = torch.cuda.mem_get_info(device)
                gpu.append((total - free) / 2**20)
        taking.result()
    return max(host), max(gpu, default=None)


def _use(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)


def _stage_s(loaders: list[Loader]) -> dict[str, float]:
    return loaders[0].stats()["stage_s"] if loaders else {}


def _cpu_s() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _processes())


def _processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]
