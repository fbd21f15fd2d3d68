"""The loader that users iterate over."""

import logging
import time
import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from pet_loader.engine import _state
from pet_loader.engine._execute import Executor
from pet_loader.engine._monitor import Monitor, Watch
from pet_loader.engine._placement import choose_backend, find_device
from pet_loader.engine._pool import Pool
from pet_loader.engine._producer import Producer, stop_all, stop_at_exit
from pet_loader.engine._progress import Cursor, Progress
from pet_loader.engine._sequence import produce
from pet_loader.engine._work import Options, Source


class Loader:
    """A schedule of batches, made ahead of the consumer. Get one from a builder.

    Each `iter` starts the schedule again, from `start_iter`, and gives the same batches. A batch
    stays valid for as long as it is referenced. An iterator's threads end when it is exhausted,
    fails or is dropped, or when the loader is closed.

    Attributes:
        dataset: What is loaded.
        backend: "dali-gpu", "dali-cpu" or "opencv".
        device: Where batches arrive.
        batch_sampler: This rank's batches of dataset indices.
    """

    def __init__(self, source: Source, options: Options, start: int = 0):
        self.dataset = source.dataset
        self.batch_sampler = source.batch_sampler
        self.device = find_device(options.device)
        self.backend = choose_backend(options.backend, self.device)
        if source.off_fast_path is not None:
            logging.getLogger("pet_loader").warning(
                "Loading sample by sample with OpenCV, off the fast path, because %s.",
                source.off_fast_path,
            )
            self.backend = "opencv"
        self._source, self._options = source, options
        self._progress = Progress(min(start, len(self)))
        self._producers: weakref.WeakSet[Producer] = weakref.WeakSet()
        self._monitor = Monitor(nvtx=self.device.type == "cuda")

    def __len__(self) -> int:
        """Returns the length of the whole schedule, even when resuming."""
        return len(self._source.schedule)

    def __iter__(self) -> "_Iterator":
        source, options = self._source, self._options
        pool, watch = Pool(max(options.threads, 1)), Watch(self._monitor)
        executor = Executor(source, options, self.backend, self.device, pool, watch)
        batches = produce(source.schedule.after(self._progress.start), executor)
        stop_at_exit()
        producer = Producer(batches, options.prefetch, watch, pool.cancel)
        self._producers.add(producer)
        return _Iterator(self, producer)

    def state_dict(self) -> dict[str, Any]:
        """Returns the place after the last batch delivered: JSON-safe, and equal on all ranks."""
        done = self._progress.done
        return _state.save(done, self._source.schedule.position(done), self._fingerprint)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Ends any running iterator. New ones start at the saved place, until one finishes."""
        done, position = _state.load(state, self._fingerprint)
        self._source.schedule.seek(position)
        self.close()
        self._progress.jump(done)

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
        return _state.as_json(self._source.fingerprint())


class _Iterator:
    def __init__(self, loader: Loader, producer: Producer):
        self._loader, self._producer, self._cursor = loader, producer, loader._progress.open()
        # The thread holds no reference to this object, so dropping it ends the thread.
        self.close = weakref.finalize(self, _close, producer, loader._progress, self._cursor)
        self.close.atexit = False

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        monitor, options = loader._monitor, loader._options
        began = time.perf_counter()
        ready = self._producer.get(options.timeout_s)
        monitor.wait_s += time.perf_counter() - began
        if ready is None:
            loader._progress.close(self._cursor, finished=not self._producer.stopped)
            raise StopIteration
        self._cursor.taken += 1
        with monitor.stage("assemble"):
            batch = ready() if options.adapter is None else options.adapter(ready())
        loader._progress.delivered(self._cursor)
        monitor.delivered += 1
        return batch


def _close(producer: Producer, progress: Progress, cursor: Cursor) -> None:
    progress.close(cursor, finished=False)
    producer.stop()
