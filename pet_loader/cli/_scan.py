"""The parts of `pet-loader check` that serve every data system: reading files, and padding."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from pet_loader import DataWarning, ImageError, Loader
from pet_loader._progress import Progress
from pet_loader.cli._generated import THREADS
from pet_loader.cli._report import Padding, Report
from pet_loader.cli._terminal import described, printable
from pet_loader.engine._monitor import Monitor, Watch

_AT_ONCE = 256
_MOST_BATCHES, _MOST_SAMPLES = 200, 2048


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
                        report.add(where, severity, described(error))
                    bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    for cause, paths in watch.monitor.stats()["doubtful_files"].items():
        for path in paths:
            report.add(where, "warning", f"Image '{path}' {cause}.")


def measure_padding(report: Report, where: str, loader: Loader) -> None:
    """Notes the padding of a loader's first batches. It follows from their plans alone."""
    source, shares = loader._source, []
    count = min(_MOST_BATCHES, -(-_MOST_SAMPLES // source.batch_size))
    for batch in islice(source.schedule.after(0), count if source.off_fast_path is None else 0):
        # Reading all the files has reported the bad and the doubtful ones.
        with contextlib.suppress(ImageError), warnings.catch_warnings(action="ignore"):
            (work,) = source.plan([batch])
            plans = [plan for plan in work.pixels if plan.size_divisible >= 0]
            shown = sum(int(plan.output_wh.prod(axis=1).sum()) for plan in plans)
            if whole := sum(plan.shape[0] * plan.shape[2] * plan.shape[3] for plan in plans):
                shares.append(round(1 - shown / whole, 4))
    if shares:
        report.padding.append(Padding(where=where, shares=shares))
