"""Joins a pixel executor and a target executor into a back end."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, Self

import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch, compile_kernels
from dali_pipes.streams import hand_over, side_stream
from pet_loader._base import limits
from pet_loader._base.monitor import Watch
from pet_loader._base.pool import Pool, Task
from pet_loader._base.process import confine_torch, serial_opencv
from pet_loader._cpu.opencv import Renderer
from pet_loader.engine import _stand_ins
from pet_loader.engine._options import Options
from pet_loader.engine._producer import Ready
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._schedule import Batch
from pet_loader.engine._work import Work

_RUN_SAMPLES = 16  # fewer leave DALI's decoder and threads idle


@dataclass(eq=False)
class Ticket:
    """A batch on its way through the engine."""

    number: int
    batch: Batch
    work: Work = field(init=False)
    images: list[torch.Tensor] = field(default_factory=list)
    loaded: list[Any] = field(default_factory=list)
    results: list[Ready] = field(default_factory=list)
    error: Exception | None = None
    refreshed: bool = False
    retries: int = 0
    substituted: int = 0
    bad_files: dict[str, str] = field(default_factory=dict)

    def take_result(self) -> Ready:
        """Returns the finished batch, and lets go of its memory."""
        return self.results.pop()


class Executor:
    """Executes work on one back end. Enter it and run it in one thread, with an open pool."""

    def __init__(
        self,
        recipe: Recipe,
        options: Options,
        backend: str,
        device: torch.device,
        pool: Pool,
        watch: Watch,
    ):
        self.recipe, self.options, self.pool, self.watch = recipe, options, pool, watch
        self._backend, self.device = backend, device
        self._stage = watch.monitor.stage
        self._renderer = Renderer(pinned=device.type == "cuda") if backend == "opencv" else None
        self._launch: Launch | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(side_stream(self.device, with_cupy=self._backend == "dali-gpu"))
            if self._renderer is not None:
                stack.enter_context(serial_opencv())
            confine_torch()
            self._launch = launcher(self._backend)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, tickets: Iterator[Ticket]) -> Generator[Ticket, None, None]:
        """Yields the tickets in order, each with its result or its error."""
        if (first := next(tickets, None)) is None:
            return
        in_dali = self._renderer is None and first.work.pixels
        loaded = self._on_threads(chain([first], tickets))
        with closing(self._through_dali(loaded) if in_dali else loaded) as finished:
            for ticket in finished:
                if ticket.error is None:
                    with self._stage("targets"):
                        self._finish(ticket)
                ticket.images, ticket.loaded = [], []
                yield ticket

    def _on_threads(self, tickets: Iterator[Ticket]) -> Generator[Ticket, None, None]:
        def tasks(ticket: Ticket) -> tuple[tuple[Ticket, int], Sequence[Task]]:
            own = ticket.work.targets.tasks(kernels=self._launch is not None)
            rendering: Sequence[Task] = ()
            if self._renderer is not None and ticket.work.pixels:
                ticket.images, rendering = self._renderer.tasks(ticket.work.pixels)
            return (ticket, len(rendering)), [*rendering, *own]

        for (ticket, rendered), group in self.pool.run_ahead(map(tasks, tickets)):
            if group.count:
                with self._stage("threads"):
                    try:
                        ticket.loaded = group.results()[rendered:]
                    except Exception as error:
                        ticket.error = error
            yield ticket

    def _through_dali(self, tickets: Iterator[Ticket]) -> Generator[Ticket, None, None]:
        from dali_pipes.graph import Settings
        from dali_pipes.runner import Runner

        batch_size = self.recipe.schedule.batch_size
        merged = max(max(_RUN_SAMPLES, 2 * self.pool.size) // batch_size, 1)
        on_gpu = self._backend == "dali-gpu"
        runner = Runner(
            ((ticket, ticket.work.pixels) for ticket in tickets),
            Settings(
                max_rows=merged * batch_size * self.recipe.sources_per_sample,
                threads=self.pool.size,
                device_id=self.device.index if on_gpu else None,
                max_pixels=limits.IMAGE_PIXELS.value,
                queue_depth=self.options.dali_queue_depth,
                hw_decoder_load=self.options.hw_decoder_load,
                gpu_window_decoding=self.options.gpu_window_decoding,
            ),
            merged=merged,
            stand_ins=partial(_stand_ins.find, self.pool),
            trusts=partial(_stand_ins.trusts_dali, self.pool),
            timed=partial(self._stage, "dali"),
        )
        self.watch.unseen = runner.files_in_flight
        try:
            with closing(runner):
                for ticket, result in runner:
                    if isinstance(result, Exception):
                        ticket.error = ticket.error or result
                    else:
                        ticket.images = result
                    yield ticket
        finally:
            self.watch.unseen = list

    def _finish(self, ticket: Ticket) -> None:
        work, images, device = ticket.work, ticket.images, self.device
        targets: Mapping[str, torch.Tensor]
        try:
            if self._launch is not None:
                targets = work.targets.on_device(ticket.loaded, images, device, self._launch)
                made_here = [targets.buffer]
            elif device.type == "cuda":
                targets = Arena(work.targets.on_host(ticket.loaded, images), device)
                images = [batch.to(device, non_blocking=True) for batch in images]
                made_here = [targets.buffer, *images]
            else:
                arrays = work.targets.on_host(ticket.loaded, images)
                targets, made_here = {k: torch.from_numpy(v) for k, v in arrays.items()}, []
        except Exception as error:
            ticket.error = error
        else:
            receive = hand_over(device, made_here)
            ticket.results.append(partial(_deliver, receive, work, images, targets))


def launcher(backend: str) -> Launch | None:
    """Returns what launches a back end's kernels, if it has any."""
    return compile_kernels() if backend == "dali-gpu" else None


def _deliver(receive: Callable[[], None], work: Work, *results: Any) -> Any:
    receive()
    return work.assemble(*results)
