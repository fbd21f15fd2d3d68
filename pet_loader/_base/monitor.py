"""What a loader's threads report: time per stage, odd and bad files, and what they wait on."""

import contextlib
import logging
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from pet_loader.errors import DataWarning

STAGES = "plan", "reading", "threads", "dali", "targets", "assemble"

_PROBE_S = 0.3
_PROBING_THREADS = 32

_local = threading.local()


class Monitor:
    """The counters of one loader, over all its iterators."""

    def __init__(self, *, nvtx: bool = False):
        self.stage_s = dict.fromkeys(STAGES, 0.0)
        self.wait_s = 0.0
        self.delivered = 0
        self.substituted = 0
        self.deep_files = 0  # 16-bit files that were decoded on the host too, to see their range
        self.bad_files: dict[str, str] = {}  # the cause, by path
        self.warned_files: dict[str, dict[str, None]] = {}  # paths in order, by cause
        self._summarized: Counter[str] = Counter()
        self.nvtx = nvtx
        self._lock = threading.Lock()

    def stage(self, name: str) -> "_Stage":
        """Returns a context that times a stage, and on a GPU marks it for Nsight."""
        return _Stage(self, name)

    def note_image(self, path: str, cause: str, kind: str) -> None:
        """Notes a file that loads all the same. Only the first of each cause gets a warning."""
        with self._lock:
            first = cause not in self.warned_files
            self.warned_files.setdefault(cause, {})[path] = None
        if first:
            warning = _warning(path, f"{cause}. loader.stats() lists any others", kind)
            warnings.warn(warning, stacklevel=2)

    def log_summary(self) -> None:
        """Logs the count and some examples of each cause that has gained files."""
        for cause, paths in self.stats()["doubtful_files"].items():
            if len(paths) > max(self._summarized[cause], 1):
                self._summarized[cause] = len(paths)
                logging.getLogger("pet_loader").warning(
                    "%d images, such as %s: each %s.", len(paths), paths[:3], cause
                )

    def stats(self) -> dict[str, Any]:
        """Returns a JSON-safe copy of the counters."""
        with self._lock:
            warned = {cause: sorted(paths) for cause, paths in self.warned_files.items()}
        return {
            "batches": self.delivered,
            "wait_s": self.wait_s,
            "stage_s": dict(self.stage_s),
            "substituted": self.substituted,
            "bad_files": dict(self.bad_files),
            "doubtful_files": warned,
        }


class _Stage:
    def __init__(self, monitor: Monitor, name: str):
        self._monitor, self._name = monitor, name

    def __enter__(self) -> None:
        if self._monitor.nvtx:
            torch.cuda.nvtx.range_push(f"pet-loader {self._name}")
        self._began = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self._monitor.stage_s[self._name] += time.perf_counter() - self._began
        if self._monitor.nvtx:
            torch.cuda.nvtx.range_pop()


class Watch:
    """What the threads of one iterator are waiting for.

    Attributes:
        unseen: Returns the files that DALI may be reading, where `waiting_for` does not reach.
    """

    def __init__(self, monitor: Monitor):
        self.monitor = monitor
        self.unseen: Callable[[], Sequence[str]] = list
        self.waits: dict[int, str] = {}  # by thread

    def adopt_thread(self) -> None:
        """Makes the calling thread report here."""
        _local.watch = self

    def stalled(self) -> list[str]:
        """Returns what our threads stay stuck on, and the `unseen` files that do not answer."""
        before = dict(self.waits)
        untried = list(dict.fromkeys(self.unseen()))
        trying: set[str] = set()

        def probe() -> None:
            with contextlib.suppress(IndexError):  # no path is left
                while True:
                    path = untried.pop()
                    trying.add(path)
                    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
                        file.read()
                    trying.discard(path)

        for _ in untried[:_PROBING_THREADS]:
            threading.Thread(target=probe, name="read-probe", daemon=True).start()
        time.sleep(_PROBE_S)
        untried.clear()
        stuck = {what for thread, what in before.items() if self.waits.get(thread) == what}
        return sorted(stuck | trying.copy())


class waiting_for:
    """A context that names the file, or other thing, on which this thread may stall."""

    def __init__(self, what: str):
        watch = current_watch()
        self._what = what
        self._waits = {} if watch is None else watch.waits

    def __enter__(self) -> None:
        self._outer = self._waits.get(threading.get_ident())
        self._waits[threading.get_ident()] = self._what

    def __exit__(self, *_: object) -> None:
        if self._outer is None:
            del self._waits[threading.get_ident()]
        else:
            self._waits[threading.get_ident()] = self._outer


def warn_of_image(path: str, cause: str, *, kind: str) -> None:
    """Reports an image that loads all the same. `cause` continues the sentence "Image 'x' "."""
    watch = current_watch()
    if watch is None:
        warnings.warn(_warning(path, cause, kind), stacklevel=2)
    else:
        watch.monitor.note_image(path, cause, kind)


def current_watch() -> Watch | None:
    """Returns the watch that this thread reports to, if any."""
    return getattr(_local, "watch", None)


def _warning(path: str, cause: str, kind: str) -> DataWarning:
    return DataWarning(f"Image '{path}' {cause}.", kind=kind, path=path)
