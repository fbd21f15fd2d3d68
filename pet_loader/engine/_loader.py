"""The loader that users iterate over."""

import _thread
import logging
import threading
import time
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice, tee
from numbers import Integral
from typing import Any, Self

from dali_pipes.setup_errors import StartError
from pet_loader._base.cores import cores_of_rank
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._base.monitor import Monitor, Watch
from pet_loader._base.pool import Pool
from pet_loader._io.on_threads import read_timeout
from pet_loader.engine import _state
from pet_loader.engine._execute import Executor
from pet_loader.engine._options import HOST_BACKENDS, Options
from pet_loader.engine._placement import choose_backend, find_device, host_backend
from pet_loader.engine._producer import Batches, Producer, stop_all, stop_at_exit
from pet_loader.engine._progress import Progress
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._schedule import Batch
from pet_loader.engine._sequence import Sequencer

REPEATING = "This training loader has finished, and now repeats itself"

_FIXED = {"dataset", "batch_sampler", "device"}
# Names that people set on other loaders. A program may keep its own notes under them.
_NOT_READ = {
    *("sampler", "batch_size", "drop_last", "shuffle", "collate_fn", "num_workers", "pin_memory"),
    *("prefetch_factor", "persistent_workers", "timeout", "worker_init_fn", "generator"),
    *("start_iter", "transforms", "adapter", "epoch"),
}


class Loader:
    """A schedule of batches, made ahead of the consumer. Get one from a builder.

    Each `iter` starts the schedule again, from `start_iter`, and gives the same batches until
    `set_epoch` chooses others. A batch stays valid for as long as it is referenced. An iterator's
    threads end when it is exhausted, fails or is dropped, or when the loader is closed.

    Attributes:
        dataset: What is loaded.
        backend: "dali-gpu", "dali-cpu", "native" or "opencv". Only this attribute can be set.
        device: Where batches arrive.
        batch_sampler: This rank's batches of dataset indices.
    """

    _built = False

    def __init__(self, recipe: Recipe, options: Options, start: int = 0):
        self._recipe, self._schedule, self._options = recipe, recipe.schedule, options
        self.dataset = recipe.dataset
        self.batch_sampler = recipe.schedule.batch_sampler
        self.device = find_device(options.device)
        with read_timeout(options.timeout_s):  # getting ready to plan may read the images' sizes
            reason = recipe.off_fast_path
        self.backend = choose_backend(options.backend, self.device)
        if reason is not None:
            logging.getLogger("pet_loader").warning(
                "Loading sample by sample with OpenCV, off the fast path, because %s.", reason
            )
            self.backend = "opencv"
        if options.reduced_decoding and self.backend != "native":
            message = f"Reduced decoding has no effect: it needs native, but {self.backend} runs."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._may_fall_back = options.backend == "auto"
        self._finished_epoch: int | None = None
        self._progress = Progress(min(start, len(self)))
        self._producers: weakref.WeakSet[Producer] = weakref.WeakSet()
        self._monitor = Monitor(nvtx=self.device.type == "cuda")
        self._built = True

    @property
    def off_fast_path(self) -> str | None:
        """Why samples are made one by one on the host, or None if the loader plans them."""
        return self._recipe.off_fast_path

    def __setattr__(self, name: str, value: Any) -> None:
        if self._built and name == "backend":
            value = choose_backend(replace(self._options, backend=value).backend, self.device)
            reason = self.off_fast_path
            if value not in HOST_BACKENDS and reason is not None:
                raise ValueError(f"This loader needs the opencv back end, because {reason}.")
            value = value if reason is None else "opencv"
            self._may_fall_back = False
        elif self._built and name in _FIXED and getattr(self, name) != value:
            raise AttributeError(
                f"Setting {name} would not change a built loader. Build a new one."
            )
        elif name in _NOT_READ and not hasattr(type(self), name):
            advice = "Call set_epoch." if name == "epoch" else "Build a new one."
            message = f"Setting {name} does not change a built loader. {advice}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        super().__setattr__(name, value)

    def __len__(self) -> int:
        """Returns the length of the whole schedule, even when resuming."""
        return len(self._schedule)

    def __iter__(self) -> "_Iterator":
        epoch = self._epoch()
        if epoch is not None and epoch == self._finished_epoch:
            warnings.warn(
                f"{REPEATING}, with the same order and augmentations. For new ones, call "
                "loader.set_epoch(epoch) before each pass.",
                RuntimeWarning,
                stacklevel=2,
            )
        return _Iterator(self, self._start(self._progress.start), epoch)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the draws of a training loader's next pass.

        Another epoch than the current one puts the loader, and its state, at that epoch's start.
        A test loader has just one order.
        """
        if not isinstance(epoch, Integral) or int(epoch) < 0:
            raise ValueError(f"An epoch is a whole number from 0 up, got {epoch!r}.")
        if self._schedule.is_training and epoch != self._schedule.epoch:
            self._schedule.set_epoch(int(epoch))
            self._progress.jump(0)

    def state_dict(self) -> dict[str, Any]:
        """Returns the state after the last batch delivered: JSON-safe, and equal on all ranks."""
        done = self._progress.done
        return _state.save(done, self._recipe.position(done), self._facts())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Ends any running iterator. New ones start at the saved batch, until one finishes."""
        done, position = _state.load(state, self._facts(), self._recipe.restore_hints)
        self._recipe.restore(position)
        self.close()
        self._progress.jump(done)
        self._finished_epoch = None

    def stats(self) -> dict[str, Any]:
        """Returns JSON-safe counters, summed over all iterators so far.

        `backend`; `batches` delivered; `wait_s`, the seconds that the consumer waited; `stage_s`,
        the seconds spent in each stage; `bad_files`, with each one's cause; the number of samples
        `substituted` for them; and `doubtful_files`, which did load, by cause.
        """
        return {"backend": self.backend, **self._monitor.stats()}

    def close(self) -> None:
        """Ends all running iterators and their threads. The loader can be iterated again."""
        stop_all(list(self._producers))
        self._progress.close_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _fingerprint(self) -> dict[str, Any]:
        return _state.as_json(self._recipe.fingerprint())

    def _facts(self) -> dict[str, Any]:
        return self._fingerprint | _state.as_json(self._recipe.current_facts())

    def _epoch(self) -> int | None:
        return self._schedule.epoch if self._schedule.is_training else None

    def _start(self, done: int) -> Producer:
        """Starts making the batches that follow the first `done`."""
        unhurried = max(cores_of_rank() - 1, 1) if self.backend == "native" else None
        pool, watch = Pool(max(self._options.threads, 1), unhurried), Watch(self._monitor)
        batches = self._produce(self._schedule.after(done), pool, watch)
        stop_at_exit()
        producer = Producer(batches, self._options.prefetch, watch, pool)
        self._producers.add(producer)
        return producer

    def _produce(self, batches: Iterator[Batch], pool: Pool, watch: Watch) -> Batches:
        """Yields the batches, and starts again on the host if the GPU path cannot start."""

        def run(batches: Iterator[Batch]) -> Batches:
            executor = Executor(self._recipe, self._options, self.backend, self.device, pool, watch)
            return Sequencer(executor).run(batches)

        batches, for_retry = tee(batches)
        with pool:
            with closing(run(batches)) as results:
                try:
                    first = list(islice(results, 1))
                except StartError as error:
                    self._fall_back(error)
                else:
                    del for_retry  # it would remember every batch of the run
                    while first:
                        yield first.pop()  # a delivered batch must not stay referenced from here
                    yield from results
                    return
            del batches
            yield from run(for_retry)

    def _fall_back(self, error: StartError) -> None:
        if not self._may_fall_back:
            raise error
        message = f"Loading on the CPU with {host_backend()}, because {error.diagnosis}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        vars(self)["backend"] = host_backend()  # not through `__setattr__`, which is for the user


class _Iterator:
    def __init__(self, loader: Loader, producer: Producer, epoch: int | None):
        self._loader, self._producer, self._epoch = loader, producer, epoch
        self._cursor = loader._progress.open()
        self._first = self._cursor.taken
        self._settings = loader._recipe.plan_settings()

    def close(self) -> None:
        """Ends the threads."""
        self._loader._progress.close(self._cursor, finished=False)
        self._producer.stop()

    def __del__(self) -> None:
        # The threads hold no reference to this object, so dropping it ends them.
        try:
            self.close()
        except KeyboardInterrupt:  # Python would only print it. Raise it again, a moment later.
            threading.Timer(0.05, _thread.interrupt_main).start()
            self._producer.interrupt()

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        monitor, options = loader._monitor, loader._options
        began = time.perf_counter()
        self._follow_settings()
        ready = self._producer.get(options.timeout_s)
        monitor.wait_s += time.perf_counter() - began
        if ready is None:
            finished = not self._producer.stopped
            loader._progress.close(self._cursor, finished=finished)
            if finished and self._cursor.taken > self._first:
                loader._finished_epoch = self._epoch
            raise StopIteration
        self._cursor.taken += 1
        with monitor.stage("assemble"):
            batch = ready()
            if options.adapter is not None:
                # What it draws follows from the batch's place in the run, as for `MixBatch`.
                place = (loader._schedule.epoch << 32) + self._cursor.taken
                with drawing_from(draws_at(~loader._recipe.seed, [place % 2**64])):
                    batch = options.adapter(batch)
        loader._progress.delivered(self._cursor)
        monitor.delivered += 1
        return batch

    def _follow_settings(self) -> None:
        """Drops the batches that were made ahead, if a setting has changed since."""
        loader = self._loader
        settings = loader._recipe.plan_settings()
        is_current = not self._producer.stopped and self._epoch == loader._epoch()
        if settings != self._settings and is_current:
            self._producer.stop()
            self._producer = loader._start(self._cursor.taken)
            self._settings = settings
