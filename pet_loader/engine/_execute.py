"""Joins a pixel executor and a target executor into a back end."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import compile_kernels
from dali_pipes.plan import PixelPlan, TargetPlan
from dali_pipes.streams import hand_over, side_stream
from dali_pipes.targets import run_kernels
from pet_loader.engine._images import read_image
from pet_loader.engine._numpy_targets import run_numpy
from pet_loader.engine._opencv import run_opencv
from pet_loader.engine._producer import Ready


@dataclass(frozen=True)
class Work:
    """One planned batch. `assemble` runs in the consumer's thread, on the executors' results."""

    pixels: PixelPlan
    targets: TargetPlan
    assemble: Callable[[torch.Tensor, Mapping[str, torch.Tensor]], Any]


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Where and with what a loader works."""

    backend: str
    device: torch.device
    threads: int
    max_rows: int  # source images in a batch


def execute(works: Iterator[Work], resources: Resources) -> Generator[Ready, None, None]:
    """Yields the batches of `works` in order. Run and close it in a thread of its own."""
    device, on_gpu = resources.device, resources.backend == "dali-gpu"
    started: deque[Work] = deque()

    def plans() -> Iterator[PixelPlan]:
        for work in works:
            started.append(work)
            yield work.pixels

    with side_stream(device, with_cupy=on_gpu), closing(_pixels(plans(), resources)) as batches:
        launch = compile_kernels() if on_gpu else None
        for images in batches:
            work = started.popleft()
            targets: Mapping[str, torch.Tensor]
            if launch is not None:
                targets = run_kernels(work.targets, device, launch)
                made_here = [targets.buffer]
            elif device.type == "cuda":
                images = images.to(device, non_blocking=True)
                targets = Arena(run_numpy(work.targets), device)
                made_here = [targets.buffer, images]
            else:
                targets = {k: torch.from_numpy(v) for k, v in run_numpy(work.targets).items()}
                made_here = []
            yield partial(_deliver, hand_over(device, made_here), work, images, targets)


def _deliver(receive: Callable[[], None], work: Work, *results: Any) -> Any:
    receive()
    return work.assemble(*results)


def _pixels(plans: Iterator[PixelPlan], resources: Resources) -> Any:
    if resources.backend == "opencv":
        return run_opencv(plans, threads=resources.threads, pinned=resources.device.type == "cuda")
    from dali_pipes.runner import Runner

    return Runner(
        plans,
        recode=_recode,
        max_rows=resources.max_rows,
        threads=resources.threads,
        device_id=resources.device.index if resources.backend == "dali-gpu" else None,
    )


def _recode(plan: PixelPlan) -> list[bytes]:
    """Returns the plan's images, read on the host, as BMP files."""
    read = partial(read_image, exif_orientation=plan.exif_orientation)
    images = map(read, plan.paths, plan.source_wh.tolist())
    return [cv2.imencode(".bmp", np.flip(rgb, axis=2))[1].tobytes() for rgb in images]
