"""Runs a stream of programs through DALI, and hands the batches to torch without a copy."""

import math
import os
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from nvidia.dali import Pipeline

from dali_pipes import feed, graph, private_api
from dali_pipes.program import CheckLevel, Program, picture_starts
from dali_pipes.setup_errors import StartError, one_line, starting
from dali_pipes.views import standalone

T = TypeVar("T")

HOST_DECODING = "The loader decoded a batch on the host"
NOT_MERGING = "The loader stopped merging small batches"

_RECHECK_BATCHES = 32  # after a file that had to be recoded, look at the headers of so many more


@dataclass(eq=False)
class _Batch(Generic[T]):
    tag: T
    programs: Sequence[Program]
    check_level: CheckLevel = CheckLevel.HEADERS  # the most that it has had
    recoded: dict[str, bytes] = field(default_factory=dict)  # what DALI gets in place of a file
    unexplained: Exception | None = None  # why DALI failed on its files, though they are sound

    def __post_init__(self) -> None:
        self.structure = [program.structure for program in self.programs]


class _Mismatch(RuntimeError):
    """A file has another size than planned, or DALI cannot be trusted with it."""


class Runner(Generic[T]):
    """Gives each batch's tag with its image tensors, or its error, in order.

    Use it from one thread, and close it. DALI loses a whole run to one file, does not say which,
    and calls the pipeline invalid. So the pipeline is built again, and the batches of the failed
    run go through it one by one. Only a batch that fails alone has its files examined on the host.

    Args:
        batches: A tag and the programs of each batch. Another structure gets another pipeline.
        settings: Those of the pipeline.
        merged: How many batches make one run.
        recode: Returns, by path, the content to read in place of the files that DALI cannot
            take, or raises an error that names a bad file.
        trusts: Tells whether DALI read a program's files, from their first and last bytes and their
            numbers of channels.
        timed: Gives a context for the time spent here.
    """

    def __init__(
        self,
        batches: Iterator[tuple[T, Sequence[Program]]],
        settings: graph.Settings,
        *,
        merged: int,
        recode: Callable[[Sequence[Program], CheckLevel], dict[str, bytes]],
        trusts: Callable[[Program, np.ndarray, np.ndarray], bool],
        timed: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._batches, self._settings, self._merged = batches, settings, merged
        self._recode, self._trusts, self._timed = recode, trusts, timed
        self._waiting: deque[list[_Batch[T]]] = deque()
        self._fed: deque[tuple[list[_Batch[T]], list[Program]]] = deque()
        self._pipeline: Pipeline | None = None
        self._built_for = 0  # the batches in the pipeline's first run
        self._structure: list[Hashable] = []  # that the pipeline was built for
        self._has_run = False
        self._takes_contents = False  # once a batch has brought any; until then they cost nothing
        self._recheck_batches = 0
        self._unexplained: tuple[_Batch[T], Exception] | None = None
        self._warned: set[str] = set()
        _runners.add(self)

    def __iter__(self) -> Iterator[tuple[T, list[torch.Tensor] | Exception]]:
        # Plan outside `run()`, so that an error in planning is not taken for a bad file.
        while self._fill():
            run = self._fed[0][0] if self._fed else self._waiting[0]
            with self._timed():
                results = self._execute(run)
            results.reverse()
            while results:
                yield results.pop()

    def files_in_flight(self) -> list[str]:
        """Returns the files that DALI may be reading. Any thread may ask."""
        return [
            path
            for _, programs in list(self._fed)
            for program in programs
            for source, path in enumerate(program.paths)
            if not program.content(source)
        ]

    def close(self) -> None:
        """Ends DALI's threads. Batches that were handed out stay valid."""
        self._stop()

    def _fill(self) -> bool:
        while len(self._waiting) + len(self._fed) < self._settings.queue_depth:
            run: list[_Batch[T]] = []
            for tag, programs in self._batches:
                batch = _Batch(tag, programs)
                if run and batch.structure != run[0].structure:
                    self._waiting.append(run)
                    run = []
                run.append(batch)
                if self._recheck_batches:
                    self._recheck_batches -= 1
                    self._examine(batch, CheckLevel.HEADERS)
                if len(run) == self._merged:
                    break
            if not run:
                break
            self._waiting.append(run)
        return bool(self._waiting or self._fed)

    def _execute(self, run: list[_Batch[T]]) -> list[tuple[T, list[torch.Tensor] | Exception]]:
        # A pipeline's first run fixes how many images of any run the hardware decoder gets.
        has_grown = self._settings.device_id is not None and len(run) > self._built_for
        if has_grown or not self._fits(run):
            self._stop()
            self._takes_contents |= _has_contents(run)
        if self._pipeline is None:
            self._structure = run[0].structure
            self._pipeline, self._built_for = self._build(run), len(run)
        try:
            outputs = self._pipeline.run()
            images = self._checked(self._fed[0][1], outputs)
        except (RuntimeError, ValueError, IndexError) as error:  # DALI's errors, by their kind
            self._stop()
            return self._after_failure(error)
        self._fed.popleft()
        self._has_run = True
        for batch in run:
            if batch.unexplained is not None:
                detail = f"which is slow. It had the files {_files(batch)}"
                self._warn(HOST_DECODING, detail, batch.unexplained)
        if self._unexplained is not None and self._unexplained[0] is run[-1]:
            self._merged = 1
            self._warn(NOT_MERGING, "which fail together but not alone", self._unexplained[1])
        columns = (
            _to_torch(output, [batch.programs[i] for batch in run])
            for i, output in enumerate(images)
        )
        return [(batch.tag, tensors) for batch, *tensors in zip(run, *columns, strict=True)]

    def _checked(self, programs: list[Program], outputs: Sequence[Any]) -> Sequence[Any]:
        """Returns the images, once sure that their files have the planned sizes."""
        rest = iter(outputs[len(programs) :])
        for program in (program for program in programs if program.arrays is None):
            shapes, ends = next(rest).as_array(), next(rest).as_array()
            if not np.array_equal(shapes[:, 1::-1], program.source_wh):
                raise _Mismatch("A file has another size than its record says.")
            if not self._trusts(program, ends, shapes[:, 2]):
                raise _Mismatch("A file is cut off, or of a format that the host decodes.")
        return outputs[: len(programs)]

    def _after_failure(self, error: Exception) -> list[tuple[T, list[torch.Tensor] | Exception]]:
        run, self._unexplained = self._waiting.popleft(), None
        if len(run) > 1:
            self._waiting.extendleft([batch] for batch in reversed(run))
            self._unexplained = run[-1], error
            return []
        (batch,) = run
        try:
            if batch.check_level == CheckLevel.RECODE and not self._has_run:
                raise StartError("DALI", error) from error
            if batch.check_level == CheckLevel.RECODE:
                raise RuntimeError(
                    f"DALI failed on a batch whose files are all sound ({_files(batch)}), so the "
                    f"cause lies elsewhere, such as a lack of memory. It said: {error}"
                ) from error
            if batch.check_level == CheckLevel.DECODE or not self._examine(
                batch, CheckLevel.DECODE
            ):
                self._examine(batch, CheckLevel.RECODE)
                batch.unexplained = error
        except Exception as fault:
            return [(batch.tag, fault)]
        self._waiting.appendleft(run)
        return []

    def _examine(self, batch: _Batch[T], check_level: CheckLevel) -> bool:
        """Gives a batch the recoded files that it needs, and tells whether there are any."""
        batch.recoded, batch.check_level = self._recode(batch.programs, check_level), check_level
        if batch.recoded and check_level != CheckLevel.RECODE:
            self._recheck_batches = _RECHECK_BATCHES
        return bool(batch.recoded)

    def _fits(self, run: list[_Batch[T]]) -> bool:
        """Tells whether the pipeline, as it is built, can take a run."""
        is_alike = run[0].structure == self._structure
        return is_alike and (self._takes_contents or not _has_contents(run))

    def _warn(self, what: str, detail: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            message = f"{what}, {detail}. DALI said: {one_line(error)}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _stop(self) -> None:
        if self._pipeline is not None:
            private_api.shut_down(self._pipeline)
            self._pipeline = None
        self._waiting.extendleft(run for run, _ in reversed(self._fed))
        self._fed.clear()

    def _next_columns(self) -> list[np.ndarray]:
        if not self._waiting or not self._fits(self._waiting[0]):
            raise StopIteration
        run = self._waiting.popleft()
        programs = _joined(run, self._takes_contents)
        self._fed.append((run, programs))
        return feed.packed(feed.columns(programs))

    def _build(self, run: list[_Batch[T]]) -> Pipeline:
        settings, programs = self._settings, _joined(run, self._takes_contents)
        # Only the dynamic executor lets the caller keep its outputs.
        pipeline = Pipeline(
            batch_size=settings.max_samples * programs[0].most_sources,
            num_threads=settings.threads,
            device_id=settings.device_id,
            prefetch_queue_depth=settings.queue_depth,
            exec_dynamic=True,
        )
        graph.define(pipeline, programs, feed.columns(programs), self._next_columns, settings)
        with starting("DALI"):
            pipeline.build()
        return pipeline


_runners: weakref.WeakSet[Runner[Any]] = weakref.WeakSet()


def abandon_pipelines() -> None:
    """Lets the process exit though DALI's threads cannot end: one is stuck, or this is a fork."""
    for runner in list(_runners):
        if (pipeline := runner._pipeline) is not None:
            private_api.abandon(pipeline)


os.register_at_fork(after_in_child=abandon_pipelines)


def _files(batch: _Batch[Any]) -> str:
    return ", ".join(repr(path) for program in batch.programs for path in program.paths)


def _has_contents(run: list[_Batch[Any]]) -> bool:
    return any(batch.recoded or any(p.contents for p in batch.programs) for batch in run)


def _joined(run: list[_Batch[Any]], with_contents: bool) -> list[Program]:
    """Returns one program for each image tensor, with the rows of all batches."""
    batches = (map(partial(_filled, b), b.programs) if with_contents else b.programs for b in run)
    return [Program.join(programs) for programs in zip(*batches, strict=True)]


def _filled(batch: _Batch[Any], program: Program) -> Program:
    """Returns the program with a content for each file: a recoded one, its own, or an empty one."""
    paths = enumerate(program.paths)
    return replace(
        program, contents=tuple(batch.recoded.get(p) or program.content(i) for i, p in paths)
    )


def _to_torch(images: Any, programs: list[Program]) -> list[torch.Tensor]:
    """Returns each program's batch without a copy. Any of them keeps the whole run's memory."""
    # `run()` without a stream returns finished batches, which are safe on any stream.
    if programs[0].is_ragged:
        lengths = [int(picture_starts(program.output_wh)[-1]) for program in programs]
        return list(torch.from_dlpack(images.as_reshaped_tensor([sum(lengths)])).split(lengths))
    shapes = [program.shape for program in programs]
    sizes = list(map(math.prod, shapes))
    alike = len({shape[1:] for shape in shapes}) == 1
    whole = torch.from_dlpack(
        images.as_tensor() if alike else images.as_reshaped_tensor([sum(sizes)])
    )
    batches, start = [], 0
    for (count, channels, height, width), size in zip(shapes, sizes, strict=True):
        last = programs[0].format.channels_last
        strides = (1, width * channels, channels) if last else (height * width, width, 1)
        shape = count, channels, height, width
        batches.append(standalone(whole.as_strided(shape, (size // count, *strides), start)))
        start += size
    return batches
