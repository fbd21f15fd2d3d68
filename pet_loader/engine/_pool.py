"""Runs the samples of successive batches on threads, without a gap between batches."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

THREAD_PREFIX = "pet-loader"

T = TypeVar("T")


@contextmanager
def run_ahead(
    batches: Iterator[tuple[T, Sequence[Callable[[], Any]]]], threads: int
) -> Iterator[Iterator[tuple[T, list[Any]]]]:
    """Gives an iterator over each batch's tag and its tasks' results, in order.

    The threads end with the context.
    """
    pool = ThreadPoolExecutor(threads, f"{THREAD_PREFIX}-worker")

    def finished() -> Iterator[tuple[T, list[Any]]]:
        running: deque[tuple[T, list[Future[Any]]]] = deque()

        def oldest() -> tuple[T, list[Any]]:
            tag, futures = running.popleft()
            return tag, [future.result() for future in futures]

        for tag, tasks in batches:
            running.append((tag, [pool.submit(task) for task in tasks]))
            # The later batches must keep every thread busy while the oldest is handed over.
            while running and (
                not running[0][1]
                or sum(len(futures) for _, futures in running) - len(running[0][1]) >= 2 * threads
            ):
                yield oldest()
        while running:
            yield oldest()

    try:
        yield finished()
    finally:
        pool.shutdown(cancel_futures=True)
