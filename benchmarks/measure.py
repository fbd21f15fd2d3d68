"""Times one loader, in a process of its own, so that its memory and CPU time are its alone."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

import psutil
import torch

from benchmarks.pet_baseline import baseline_batches
from pet_loader import build_dataset, make_train_data_loader
from pet_loader.engine._placement import find_device, find_shard

BASELINE = "pet-baseline"

_MEMORY_SAMPLES = 4


@dataclass(frozen=True)
class Trial:
    """One timed run."""

    images_per_s: float
    cpu_ms_per_image: float
    peak_host_mib: float  # proportional set size, children included
    peak_gpu_mib: float | None  # all that the GPU holds, DALI's pool included


def run_trial(cfg: Any, loader: str, seconds: float, barrier: Callable[[], None]) -> Trial:
    """Times a back end or the baseline. `barrier` is called between start-up and timing."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(cfg, loader, seconds, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        barrier()
        ours.send("go")
        return ours.recv()
    except EOFError:
        raise RuntimeError(f"The {loader} run failed; its error is above.") from None
    finally:
        ours.close()
        child.join()


def _serve(cfg: Any, loader: str, seconds: float, pipe: Connection) -> None:
    device, dataset = find_device(None), build_dataset(cfg)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if loader == BASELINE:
        batches = baseline_batches(cfg, dataset, device, find_shard(None, None)[1])
    else:
        cfg.DATA.BACKEND = loader
        batches = _our_batches(cfg, dataset, device)
    next(batches)
    pipe.send("ready")
    pipe.recv()
    pipe.send(_time(batches, cfg, device, seconds))


def _our_batches(cfg: Any, dataset: Any, device: torch.device) -> Iterator[Any]:
    for images, targets, idxs in make_train_data_loader(cfg, dataset, device=device):
        yield images, _consume(targets, cfg.DATA.DATASET_TYPE, device), idxs


def _consume(targets: Any, dataset_type: str, device: torch.device) -> Any:
    """Takes a batch's targets as a training loop would, since they are only made on access."""
    if dataset_type == "coco_dataset":
        return [t.to(device).items() if hasattr(t, "add_extra_data") else t for t in targets]
    keys = ["label"]
    if dataset_type == "coco_instance_dataset":
        keys = [key for key, value in targets[0].items() if isinstance(value, torch.Tensor)]
    return {key: targets.stacked(key).to(device) for key in keys}


def _time(batches: Iterator[Any], cfg: Any, device: torch.device, seconds: float) -> Trial:
    def take(count: int) -> int:
        return sum(len(idxs) for _, _, idxs in islice(batches, count))

    def clocks() -> tuple[float, float]:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter(), sum(sum(p.cpu_times()[:2]) for p in _processes())

    # Use up more than either loader can have made in advance. Workers finish their batches in
    # rounds, so the timing covers whole rounds.
    workers = cfg.DATA.LOADER_THREADS
    take(workers * (3 + -(-(cfg.DATA.PREFETCH + 2) // workers)))
    images, (began, cpu_began) = 0, clocks()
    while not images or time.perf_counter() - began < seconds:
        images += take(workers)
    ended, cpu_ended = clocks()

    host, gpu = [], []
    for _ in range(_MEMORY_SAMPLES):  # reading it is slow, so it stays out of the timing
        take(1)
        host.append(sum(p.memory_full_info().pss for p in _processes()) / 2**20)
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            gpu.append((total - free) / 2**20)
    cpu_ms = 1000 * (cpu_ended - cpu_began) / images
    return Trial(images / (ended - began), cpu_ms, max(host), max(gpu, default=None))


def _processes() -> list[Any]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]
