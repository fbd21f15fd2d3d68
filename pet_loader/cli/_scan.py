"""Reads all of a dataset's files for `pet-loader check`, with a progress bar."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pet_loader import DataWarning
from pet_loader._printable import printable
from pet_loader._progress import Progress
from pet_loader.cli._generated import THREADS
from pet_loader.cli._report import Report
from pet_loader.engine._monitor import Monitor, Watch

_AT_ONCE = 256


def read_all(
    report: Report,
    where: str,
    count: int,
    read: Callable[[int], Any],
    is_used: Callable[[int], bool] = lambda _: True,
) -> Iterator[Any]:
    """Calls `read` for each number below `count` on threads, and yields what it returns.

    Errors and doubtful files go into the report. An error in what is not used is a warning.
    """
    watch = Watch(Monitor())
    pool = ThreadPoolExecutor(THREADS, initializer=watch.adopt_thread)
    bar = Progress(desc=printable(where), total=count, unit=" files", leave=False, disable=None)
    try:
        with bar, warnings.catch_warnings(action="ignore", category=DataWarning):
            for first in range(0, count, _AT_ONCE):
                numbers = range(count)[first : first + _AT_ONCE]
                for number, future in [(own, pool.submit(read, own)) for own in numbers]:
                    if (error := future.exception()) is None:
                        yield future.result()
                    else:
                        severity = "error" if is_used(number) else "warning"
                        report.add(where, severity, error)
                    bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    for cause, paths in watch.monitor.stats()["doubtful_files"].items():
        for path in paths:
            report.add(where, "warning", f"Image '{path}' {cause}.")
