"""Runs the tasks of successive batches on threads, without a gap between batches."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from pet_loader._base.monitor import Watch, current_watch
from pet_loader._base.process import confine_torch

THREAD_PREFIX = "pet-loader"

T = TypeVar("T")
Task = Callable[[], Any]


class Group:
    """Tasks that were submitted together."""

    def __init__(self, count: int):
        self.count = count
        self._results: list[Any] = [None] * count
        self._errors: dict[int, BaseException] = {}
        self._countdown = list(range(count))  # popping is atomic, and the last task gets the 0
        self._unfinished = threading.Lock()  # an `Event` costs ten times as much
        if count:
            self._unfinished.acquire()

    def results(self) -> list[Any]:
        """Waits for all tasks. Returns their results, or raises the first one's error."""
        with self._unfinished:
            pass
        if self._errors:
            try:
                raise self._errors[min(self._errors)]
            finally:  # their tracebacks lead back here, and would keep the batch's memory
                self._errors.clear()
        return self._results

    def _run(self, position: int, task: Task) -> None:
        try:
            self._results[position] = task()
        except BaseException as error:
            self._errors[position] = error
        if self._countdown.pop() == 0:
            self._unfinished.release()


class Pool:
    """Threads that start when first needed, and end with the context.

    Unlike `ThreadPoolExecutor`'s, they are daemons: a read that never returns must not keep the
    process from ending.

    Attributes:
        is_ahead: Tells whether enough batches are ready. Then only `unhurried` threads work, which
            leaves training a core. Call `hurry` when it has stopped being true.
    """

    def __init__(self, threads: int, unhurried: int | None = None):
        self.size, self._unhurried = threads, unhurried or threads
        self.is_ahead: Callable[[], bool] = lambda: False
        self._resting: deque[SimpleQueue[None]] = deque()
        self._queue: SimpleQueue[tuple[Group, int, Task] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._cancelled = False

    def submit(self, tasks: Sequence[Task]) -> Group:
        """Queues tasks. Call it from one thread."""
        group = Group(len(tasks))
        for _ in range(min(self.size - len(self._threads), len(tasks))):
            name = f"{THREAD_PREFIX}-worker-{len(self._threads)}"
            arguments = current_watch(), len(self._threads) >= self._unhurried
            thread = threading.Thread(None, self._serve, name, arguments, daemon=True)
            thread.start()
            self._threads.append(thread)
        for position, task in enumerate(tasks):
            self._queue.put((group, position, task))
        return group

    def run_ahead(self, batches: Iterator[tuple[T, Sequence[Task]]]) -> Iterator[tuple[T, Group]]:
        """Yields each batch's tag and tasks in order, once enough later tasks are queued."""
        running: deque[tuple[T, Group]] = deque()
        queued = 0
        for tag, tasks in batches:
            running.append((tag, self.submit(tasks)))
            queued += len(tasks)
            while running:
                oldest = running[0][1].count
                # The later batches must keep every thread busy while the oldest is handed over.
                has_backlog = queued - oldest >= 2 * self.size or len(running) > 2 * self.size
                if oldest and not has_backlog:
                    break
                queued -= oldest
                yield running.popleft()
        while running:
            yield running.popleft()

    def cancel(self) -> None:
        """Makes the tasks that have not begun fail at once. Any thread may call it."""
        self._cancelled = True
        self.hurry()

    def hurry(self) -> None:
        """Wakes the resting threads. Any thread may call it."""
        with suppress(IndexError):
            while self._resting:
                self._resting.pop().put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        for _thread in self._threads:
            self._queue.put(None)
        while self._threads:
            self._threads.pop().join()

    def _serve(self, watch: Watch | None, may_rest: bool) -> None:
        if watch is not None:
            watch.adopt_thread()
        confine_torch()
        while entry := self._queue.get():
            group, position, task = entry
            group._run(position, _refuse if self._cancelled else task)
            del entry, group, task  # they would hold a batch's memory while this thread waits
            if may_rest and self.is_ahead():
                self._rest()

    def _rest(self) -> None:
        alarm: SimpleQueue[None] = SimpleQueue()
        self._resting.append(alarm)
        if self.is_ahead() and not self._cancelled:  # or `hurry` may have come and gone
            alarm.get()


def _refuse() -> None:
    raise RuntimeError("The loader was closed.")
