"""Joins a pixel executor and a target executor into a back end."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch, compile_kernels
from dali_pipes.kernels.pixels import finish_with_kernels
from dali_pipes.program import Program
from dali_pipes.streams import hand_over, side_stream
from dali_pipes.views import HostResults
from pet_loader._base import limits
from pet_loader._base.monitor import Watch
from pet_loader._base.pool import Pool, Task
from pet_loader._base.process import confine_torch, serial_opencv
from pet_loader._cpu import opencv
from pet_loader._cpu.buffers import HostBatch
from pet_loader._cpu.native import renderer as native
from pet_loader._io import storage
from pet_loader.engine import _fetch, _recode
from pet_loader.engine._options import HOST_BACKENDS, Options
from pet_loader.engine._producer import Ready
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._schedule import Batch
from pet_loader.engine._work import Work

_RUN_SAMPLES = 16  # fewer leave DALI's decoder and threads idle


_Tasks = tuple[Sequence[Task], Sequence[Task]]  # those that render, and those that load


@dataclass(eq=False)
class Ticket:
    """A batch on its way through the engine."""

    number: int
    batch: Batch
    work: Work = field(init=False)
    in_dali: Sequence[Program] = ()  # the share of each program that DALI's graph runs
    images: list[torch.Tensor] = field(default_factory=list)
    on_host: Sequence[HostBatch] = ()  # the images, while threads make all of them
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
        self._launch: Launch | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(side_stream(self.device, with_cupy=self._backend == "dali-gpu"))
            confine_torch()
            self._launch = launcher(self._backend)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def _renderer(self) -> opencv.Renderer:
        """What makes pixels on the host. It changes process-wide settings, so it comes when due."""
        self._stack.enter_context(serial_opencv())
        pinned, reduced = self.device.type == "cuda", self.options.reduced_decoding
        if self._backend != "native":
            return opencv.Renderer(pinned=pinned)
        renderer = native.Renderer(pinned=pinned, threads=self.pool.size, reduced_decoding=reduced)
        self.watch.unseen = renderer.files_in_flight
        return renderer

    def run(self, tickets: Iterator[Ticket]) -> Generator[Ticket, None, None]:
        """Yields the tickets in order, each with its result or its error."""
        if (first := next(tickets, None)) is None:
            return
        with ExitStack() as stack:
            readers = stack.enter_context(Pool(storage.reading_threads(self.pool.size)))
            made = self._on_threads(
                self._fetched(chain([first], tickets), readers), self._first_tasks
            )
            if self._backend not in HOST_BACKENDS and first.work.pixels:
                made = stack.enter_context(closing(self._through_dali(made)))
                if self._launch is None:
                    made = self._on_threads(made, self._tasks_after_dali)
            for ticket in stack.enter_context(closing(made)):
                if ticket.error is None:
                    with self._stage("targets"):
                        self._finish(ticket)
                ticket.images, ticket.on_host, ticket.loaded = [], (), []
                yield ticket

    def _fetched(self, tickets: Iterator[Ticket], readers: Pool) -> Iterator[Ticket]:
        for ticket, group in readers.run_ahead((t, _fetch.reading_tasks(t.work)) for t in tickets):
            if group.count:
                with self._stage("reading"):
                    try:
                        ticket.work = _fetch.with_contents(ticket.work, group.results())
                    except Exception as error:
                        ticket.error = error
            yield ticket

    def _on_threads(
        self, tickets: Iterator[Ticket], tasks_of: Callable[[Ticket], _Tasks]
    ) -> Generator[Ticket, None, None]:
        def queued(ticket: Ticket) -> tuple[tuple[Ticket, int], Sequence[Task]]:
            rendering, loading = tasks_of(ticket)
            return (ticket, len(rendering)), [*rendering, *loading]

        for (ticket, rendered), group in self.pool.run_ahead(map(queued, tickets)):
            if group.count:
                with self._stage("threads"):
                    try:
                        ticket.loaded += group.results()[rendered:]
                    except Exception as error:
                        ticket.error = error
            yield ticket

    def _first_tasks(self, ticket: Ticket) -> _Tasks:
        if ticket.error is not None:
            return (), ()
        loading = ticket.work.targets.tasks(kernels=self._launch is not None)
        rendering: Sequence[Task] = ()
        if self._backend in HOST_BACKENDS and ticket.work.pixels:
            ticket.on_host, rendering = self._renderer.tasks(ticket.work.pixels)
        return rendering, loading

    def _tasks_after_dali(self, ticket: Ticket) -> _Tasks:
        """Returns the tasks that finish on the host what DALI's graph has only begun."""
        rendering: list[Task] = []
        for position, (program, begun) in self._unfinished(ticket):
            decoded = ticket.images[position]
            ticket.images[position], tasks = self._renderer.tasks_after_dali(
                program, begun, decoded
            )
            rendering += tasks
        return rendering, ()

    def _unfinished(self, ticket: Ticket) -> list[tuple[int, tuple[Program, Program]]]:
        """Returns each image tensor that DALI has only begun, with its whole and begun programs."""
        if ticket.error or not ticket.in_dali:
            return []
        pairs = zip(ticket.work.pixels, ticket.in_dali, strict=True)
        return [(i, pair) for i, pair in enumerate(pairs) if pair[1].is_ragged]

    def _through_dali(self, tickets: Iterator[Ticket]) -> Generator[Ticket, None, None]:
        from dali_pipes.graph import Settings
        from dali_pipes.runner import Runner

        batch_size = self.recipe.schedule.batch_size
        merged = max(max(_RUN_SAMPLES, 2 * self.pool.size) // batch_size, 1)
        on_gpu = self._backend == "dali-gpu"
        in_graph = not (on_gpu and self.options.gpu_colour_kernel)

        def share_of_dali(ticket: Ticket) -> tuple[Ticket, Sequence[Program]]:
            ticket.in_dali = [p.for_dali(colour_in_graph=in_graph) for p in ticket.work.pixels]
            return ticket, ticket.in_dali

        runner = Runner(
            map(share_of_dali, tickets),
            Settings(
                max_samples=merged * batch_size,
                threads=self.pool.size,
                device_id=self.device.index if on_gpu else None,
                max_pixels=limits.IMAGE_PIXELS.value,
                queue_depth=self.options.dali_queue_depth,
                hw_decoder_load=self.options.hw_decoder_load,
                gpu_window_decoding=self.options.gpu_window_decoding,
            ),
            merged=merged,
            recode=partial(_recode.find, self.pool),
            trusts=partial(_recode.trusts_dali, self.pool),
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
        work, device = ticket.work, self.device
        images = ticket.images or [batch.tensor() for batch in ticket.on_host]
        targets: Mapping[str, torch.Tensor]
        try:
            if self._launch is not None:
                made_here = []
                for i, (program, begun) in self._unfinished(ticket):
                    images[i] = finish_with_kernels(program, begun, images[i], self._launch)
                    made_here.append(images[i])
                targets = work.targets.on_device(ticket.loaded, images, device, self._launch)
                made_here.append(targets.buffer)
            elif device.type == "cuda":
                targets = Arena(work.targets.on_host(ticket.loaded, images), device)
                images = [batch.to(device, non_blocking=True) for batch in images]
                made_here = [targets.buffer, *images]
            else:
                targets, made_here = HostResults(work.targets.on_host(ticket.loaded, images)), []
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


def execute_now(work: Work) -> Any:
    """Returns a batch, made with OpenCV in the calling thread."""
    batches, rendering = opencv.Renderer(pinned=False).tasks(work.pixels)
    for task in rendering:
        task()
    images = [batch.tensor() for batch in batches]
    loaded = [task() for task in work.targets.tasks(kernels=False)]
    return work.assemble(images, HostResults(work.targets.on_host(loaded, images)))
