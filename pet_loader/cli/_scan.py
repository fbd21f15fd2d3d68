"""Reads all of a dataset's files for `pet-loader check`, with a progress bar."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from pet_loader._base.monitor import Monitor, Watch
from pet_loader._base.pool import Pool
from pet_loader._base.progress_bar import Progress
from pet_loader._io import storage
from pet_loader._io.on_threads import current_timeout
from pet_loader.cli._generated import THREADS
from pet_loader.cli._report import Report
from pet_loader.errors import DataWarning, printable, with_kind

_AT_ONCE = 256
_GRACE_S = 0.5


class _FileWarnings(Monitor):
    """Keeps the warning of every file. A loader gives only the first of each cause."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[DataWarning] = []

    def note_image(self, path: str, cause: str, kind: str) -> None:
        self.warnings.append(DataWarning(f"Image '{path}' {cause}.", kind=kind, path=path))


def read_all(
    report: Report,
    where: str,
    count: int,
    read: Callable[[int], Any],
    is_used: Callable[[int], bool] = lambda _: True,
) -> Iterator[Any]:
    """Calls `read` for each number below `count` on threads, and yields what it returns.

    Errors and warnings go into the report. An error in what is not used is a warning.

    Raises:
        TimeoutError: A file has not answered within the `read_timeout`.
    """
    monitor, pool = _FileWarnings(), Pool(storage.reading_threads(THREADS))
    watch = Watch(monitor)

    def run(number: int, future: Future[Any]) -> None:
        watch.adopt_thread()
        try:
            future.set_result(read(number))
        except BaseException as error:
            future.set_exception(error)

    bar = Progress(desc=printable(where), total=count, unit=" files", leave=False, disable=None)
    try:
        with bar, warnings.catch_warnings(action="ignore", category=DataWarning):
            for first in range(0, count, _AT_ONCE):
                futures = {
                    number: Future[Any]() for number in range(first, min(first + _AT_ONCE, count))
                }
                pool.submit([partial(run, *pair) for pair in futures.items()])
                for number, future in futures.items():
                    _wait_for(future, watch)
                    if (error := future.exception()) is None:
                        yield future.result()
                    else:
                        report.add(where, "error" if is_used(number) else "warning", error)
                    bar.update()
    finally:
        closer = threading.Thread(target=pool.__exit__, daemon=True)
        closer.start()
        closer.join(_GRACE_S)  # a read may never return
        for warning in sorted(monitor.warnings, key=str):
            report.add(where, "warning", warning)


def _wait_for(future: Future[Any], watch: Watch) -> None:
    seconds = current_timeout()
    while wait([future], seconds or None).not_done:
        if stalled := watch.stalled():
            message = f"{', '.join(map(repr, stalled))} did not answer for {seconds:g} s."
            raise with_kind(TimeoutError(message), "file-stalled", path=stalled[0])
