"""The thread that works ahead of the training loop."""

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any

from pet_loader._base.monitor import Watch
from pet_loader._base.pool import THREAD_PREFIX, Pool
from pet_loader._base.process import give_back, run_first_at_exit, run_in_forked_child

Ready = Callable[[], Any]  # finishes a batch in the consumer's thread
Batches = Generator[Ready, None, None]

_JOIN_S = 1.0
_BUSY_S = 10.0
_SLICE_S = 1.0


class _Bell:
    """Tells a waiting thread to look again. A ring is kept until it is heard.

    `threading.Condition` is written in Python, and a Ctrl-C inside it can leave its lock in the
    wrong state. `SimpleQueue`'s calls cannot be cut in two.
    """

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Tells whether the bell rang in time."""
        try:
            self._rings.get(timeout=timeout_s)
        except Empty:
            return False
        return True


class Producer:
    """Runs a generator in a thread, at most `depth` items ahead of `get`.

    Args:
        batches: The generator.
        depth: How many items are kept ready.
        watch: Where the thread, and those it starts, say what they wait for.
        pool: The threads that the generator uses.
    """

    def __init__(self, batches: Batches, depth: int, watch: Watch, pool: Pool):
        self._depth, self._watch, self._pool = depth, watch, pool
        self._ready = ready = deque[Ready]()
        pool.is_ahead = lambda: len(ready) >= max(depth - 1, 1)
        self._for_consumer, self._for_producer = _Bell(), _Bell()
        self._ended = self.stopped = False
        self._error: BaseException | None = None
        self._failure: str | None = None
        self._thread = threading.Thread(
            target=self._run, args=(batches,), name=f"{THREAD_PREFIX}-producer", daemon=True
        )
        _running.add(self)
        self._thread.start()

    def get(self, timeout_s: float) -> Ready | None:
        """Returns the next item, or None after the last. The generator's error comes in turn."""
        # Count short waits, not the clock, or a suspended process would time out when it wakes.
        waited, step = 0.0, min(_SLICE_S, timeout_s or _SLICE_S)
        while not (self._ready or self._ended) and (not timeout_s or waited < timeout_s):
            self._for_producer.ring()  # a Ctrl-C may have come before the last call's ring
            self._pool.hurry()
            if not self._for_consumer.wait(step):
                waited += step
        # Read this before looking for an item, since the thread adds its last item and then ends.
        ended = self._ended
        if not self.stopped:
            with suppress(IndexError):
                item = self._ready.popleft()
                self._for_producer.ring()
                if not self._pool.is_ahead():
                    self._pool.hurry()
                return item
        if not ended:
            stalled = self._watch.stalled()
            self.interrupt()
            if not stalled:  # a thread that is stuck in a read would not end
                _join([self], _JOIN_S)
            self._failure = _time_out_message(stalled, timeout_s)
            raise TimeoutError(self._failure)
        if self._failure is not None:  # returning None would look like the end of the data
            raise RuntimeError(f"This iterator has failed, so make a new one. {self._failure}")
        _join([self], _JOIN_S)
        error, self._error = self._error, None
        if error is not None and not self.stopped:
            self._failure = f"{type(error).__name__}: {error}"
            raise error
        return None

    def stop(self) -> None:
        """Drops what is ready, and waits a moment for the thread and those it started to end."""
        stop_all([self])

    def interrupt(self) -> None:
        """Drops what is ready, and tells the thread to end."""
        self.stopped = self._ended = True
        self._ready.clear()
        self._for_consumer.ring()
        self._for_producer.ring()
        self._pool.cancel()

    def _disown(self) -> None:
        """Forgets the thread, which a forked child does not have."""
        # Keep the parent's batches alive, since freeing them would call CUDA in the child.
        self._parents_batches, self._ready = self._ready, deque()
        self._ended = self.stopped = True
        self._failure = "It belongs to the process from which this one was forked."

    def _run(self, batches: Batches) -> None:
        self._watch.adopt_thread()
        try:
            with closing(batches):
                for ready in batches:
                    self._ready.append(ready)
                    self._for_consumer.ring()
                    while len(self._ready) >= self._depth and not self.stopped:
                        self._for_producer.wait()
                    if self.stopped:
                        self._ready.clear()
                        return
        except BaseException as error:
            self._error = None if self.stopped else error
        finally:
            self._watch.monitor.log_summary()
            give_back()
            self._ended = True
            self._for_consumer.ring()


def stop_all(producers: Iterable[Producer]) -> None:
    """Stops producers together. One that is stuck in a read ends when that read does."""
    running = [producer for producer in producers if not producer.stopped]
    for producer in running:
        producer.interrupt()
    _join(running, _JOIN_S)
    if not _on_our_thread():
        # A run of DALI cannot be interrupted, and could crash an interpreter that is torn down.
        alive = [producer for producer in running if producer._thread.is_alive()]
        _join([producer for producer in alive if not producer._watch.stalled()], _BUSY_S)


def stop_at_exit() -> None:
    """Makes our exit handler the next to run. It must precede DALI's, so call it after that."""
    run_first_at_exit(_at_exit)


_running: weakref.WeakSet[Producer] = weakref.WeakSet()


def _after_fork() -> None:
    for producer in _running:
        producer._disown()
    _running.clear()


run_in_forked_child(_after_fork)


def _on_our_thread() -> bool:
    return threading.current_thread().name.startswith(THREAD_PREFIX)


def _join(producers: Iterable[Producer], timeout_s: float) -> None:
    # The garbage collector may run `stop` on one of our threads. Joining there could deadlock.
    if not _on_our_thread():
        deadline = time.monotonic() + timeout_s
        for producer in producers:
            producer._thread.join(max(deadline - time.monotonic(), 0))


def _at_exit() -> None:
    producers = list(_running)
    stop_all(producers)
    runner = sys.modules.get("dali_pipes.runner")
    if runner is not None and any(producer._thread.is_alive() for producer in producers):
        runner.abandon_pipelines()


def _time_out_message(stalled: list[str], timeout_s: float) -> str:
    names = ", ".join(f"'{what}'" for what in stalled[:5])
    more = f" and {len(stalled) - 5} more" if len(stalled) > 5 else ""
    cause = f"reading {names}{more} does not finish" if stalled else "no file is being read"
    return (
        f"No batch came for {timeout_s:g} s, and {cause}. Check the storage, or raise the time-out "
        "(DATA.TIMEOUT, or the builder's `timeout`)."
    )
