"""Joins a pixel executor and a target executor into a back end."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.erase import erase_on_host, erase_with_kernel
from dali_pipes.kernels import Launch, compile_kernels
from dali_pipes.layers import Layer
from dali_pipes.plan import PixelPlan, TargetPlan
from dali_pipes.streams import hand_over, side_stream
from dali_pipes.targets import run_kernels
from pet_loader.engine._images import read_image
from pet_loader.engine._numpy_layers import draw_layer
from pet_loader.engine._numpy_targets import run_numpy
from pet_loader.engine._opencv import run_opencv
from pet_loader.engine._pool import run_ahead
from pet_loader.engine._producer import Ready


@dataclass(frozen=True)
class Work:
    """One planned batch.

    `loads` run on threads: they read label files, and return the layers of the dense targets.
    `assemble` runs in the consumer's thread, on the executors' results.
    """

    pixels: PixelPlan
    targets: TargetPlan
    assemble: Callable[[torch.Tensor, Mapping[str, torch.Tensor]], Any]
    loads: Sequence[Callable[[], list[Layer]]] = ()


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
        for work, layers in loaded:
            targets = replace(work.targets, layers=[layer for some in layers for layer in some])
            started.append(replace(work, targets=targets))
            yield work.pixels

    tasks = ((work, work.loads) if on_gpu else _drawing_on_host(work) for work in works)
    with (
        side_stream(device, with_cupy=on_gpu),
        run_ahead(tasks, resources.threads) as loaded,
        closing(_pixels(plans(), resources)) as batches,
    ):
        launch = compile_kernels() if on_gpu else None
        for images in batches:
            work = started.popleft()
            targets: Mapping[str, torch.Tensor]
            if launch is not None:
                targets = finish_with_kernels(work, images, launch)
                made_here = [targets.buffer]
            else:
                if work.pixels.erased is not None:
                    erase_on_host(images.numpy(), work.pixels.erased)
                results = run_numpy(work.targets)
                if device.type == "cuda":
                    images, targets = images.to(device, non_blocking=True), Arena(results, device)
                    made_here = [targets.buffer, images]
                else:
                    targets, made_here = {k: torch.from_numpy(v) for k, v in results.items()}, []
            yield partial(_deliver, hand_over(device, made_here), work, images, targets)


def finish_with_kernels(work: Work, images: torch.Tensor, launch: Launch) -> Arena:
    """Queues all of a batch's kernels on its images' device, and returns the targets."""
    erased = work.pixels.erased
    if erased is None:
        return run_kernels(work.targets, images.device, launch)
    plan = replace(work.targets, copied={**work.targets.copied, "erased": erased})
    targets = run_kernels(plan, images.device, launch)
    erase_with_kernel(images, targets.pointer("erased"), launch)
    return targets


def _drawing_on_host(work: Work) -> tuple[Work, Sequence[Callable[[], list[Layer]]]]:
    """Returns the work with its dense targets as arrays, and the tasks that fill them."""
    stacks = {name: np.empty(*layout) for name, layout in work.targets.dense.items()}

    def draw(load: Callable[[], list[Layer]]) -> list[Layer]:
        for layer in load():
            draw_layer(layer.source, stacks[layer.output][layer.plane])
        return []

    targets = replace(work.targets, copied=work.targets.copied | stacks, dense={})
    return replace(work, targets=targets), [partial(draw, load) for load in work.loads]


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
