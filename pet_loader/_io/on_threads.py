"""Reads many things on threads while a dataset is indexed, with progress and a time-out."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Generic, TypeVar

from pet_loader._base.monitor import Monitor, Watch, current_watch
from pet_loader._base.pool import Pool
from pet_loader._base.progress_bar import Progress
from pet_loader.errors import with_kind

Item = TypeVar("Item")
T = TypeVar("T")

_GRACE_S = 0.5
_POLL_S = 0.1

_timeout_s: ContextVar[float] = ContextVar("read_timeout", default=300.0)


@contextmanager
def read_timeout(seconds: float) -> Iterator[None]:
    """Sets how long this thread's `read_each` waits for any file to answer; 0 waits for ever."""
    token = _timeout_s.set(seconds)
    try:
        yield
    finally:
        _timeout_s.reset(token)


def current_timeout() -> float:
    """Returns the seconds that `read_timeout` has set, for a dataset that reads later."""
    return _timeout_s.get()


def read_each(
    read: Callable[[Item], T], items: Sequence[Item], *, title: str, threads: int, per_task: int = 1
) -> list[T]:
    """Returns what `read` gives for each item, or raises the first item's error.

    Raises:
        TimeoutError: Nothing has answered in time. It names what `read` is `waiting_for`.
    """
    results: list[T] = []
    pool, reader = Pool(threads), _Reader(read)

    def tasks() -> Iterator[tuple[threading.Event, list[Callable[[], list[T]]]]]:
        for first in range(0, len(items), per_task):
            done = threading.Event()
            yield done, [partial(reader.read_run, items[first : first + per_task], done)]

    try:
        with Progress(desc=title, total=len(items), delay=2, disable=None) as bar:
            for done, group in pool.run_ahead(tasks()):
                reader.wait_for(done)
                (run,) = group.results()
                results += run
                bar.update(len(run))
    finally:
        reader.stopped = True
        # A read that never returns must not hold up an error or Ctrl-C.
        closer = threading.Thread(target=pool.__exit__, daemon=True)
        closer.start()
        closer.join(_GRACE_S)
    return results


def read_once(read: Callable[[], T], *, title: str) -> T:
    """Returns what `read` gives, under the time-out of `read_each`."""
    return read_each(lambda _: read(), [None], title=title, threads=1)[0]


class _Reader(Generic[Item, T]):
    """Reads on a pool's threads, and notices when they all stand still."""

    def __init__(self, read: Callable[[Item], T]):
        self.stopped = False
        self._read, self._answers = read, 0
        # On a loader's own thread, the loader's time-out applies, and names the file.
        self._timeout_s = 0 if current_watch() else current_timeout()
        self._watch = current_watch() or Watch(Monitor())

    def read_run(self, items: Sequence[Item], done: threading.Event) -> list[T]:
        self._watch.adopt_thread()
        results = []
        try:
            for item in items:
                if not self.stopped:
                    results.append(self._read(item))
                    self._answers += 1
        finally:
            done.set()
        return results

    def wait_for(self, done: threading.Event) -> None:
        last_state, since = None, time.monotonic()
        while not done.wait(_POLL_S):
            waits = sorted(self._watch.waits.copy().values())
            if (self._answers, waits) != last_state or not waits:
                last_state, since = (self._answers, waits), time.monotonic()
            elif 0 < self._timeout_s < time.monotonic() - since:
                message = (
                    f"{', '.join(map(repr, waits))} did not answer for {self._timeout_s:g} s while "
                    "the dataset was indexed. Check the mount, or raise DATA.TIMEOUT or the "
                    "builder's `timeout`."
                )
                raise with_kind(TimeoutError(message), "file-stalled", path=waits[0])
