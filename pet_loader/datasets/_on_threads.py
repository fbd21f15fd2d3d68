"""Reads many things on threads while a dataset is indexed, and shows progress."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from pet_loader._progress import Progress
from pet_loader.engine._pool import Pool

T = TypeVar("T")

_GRACE_S = 0.5


def read_each(
    read: Callable[[Any], T], items: Sequence[Any], *, title: str, threads: int, per_task: int = 1
) -> list[T]:
    """Returns what `read` gives for each item, or raises the first item's error."""
    results: list[T] = []
    pool, stop = Pool(threads), threading.Event()

    def read_run(first: int) -> list[T]:
        return [read(item) for item in items[first : first + per_task] if not stop.is_set()]

    tasks = ((None, [partial(read_run, first)]) for first in range(0, len(items), per_task))
    try:
        with Progress(desc=title, total=len(items), delay=2, disable=None) as bar:
            for _, group in pool.run_ahead(tasks):
                (run,) = group.results()
                results += run
                bar.update(len(run))
    finally:
        stop.set()
        # A read that never returns must not hold up an error or Ctrl-C.
        closer = threading.Thread(target=pool.__exit__, daemon=True)
        closer.start()
        closer.join(_GRACE_S)
    return results
