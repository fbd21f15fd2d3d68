"""Streams and events. Queued work runs as late as CUDA allows: when something needs its result."""

import threading
import warnings
import weakref
from collections import deque
from contextlib import contextmanager
from functools import partial

import torch

DEVICES = 2

lock = threading.RLock()
faults = []  # what went wrong in queued work. As in CUDA, a later call reports it.
used_devices = set()
settings = {"sync_debug_mode": "default"}

_local = threading.local()
_all = weakref.WeakSet()
_defaults = {}


class Stream:
    """A queue of work. Its `ticks` count all that was ever put on it."""

    def __init__(self, device=None, priority=0):
        self.index = index_of(device)
        self.ticks = 0
        self.known_done = 0  # the tick up to which the host has waited
        self.waited_for = weakref.WeakKeyDictionary()  # a tick of each other stream
        self._queue = deque()
        used_devices.add(self.index)
        with lock:
            _all.add(self)

    @property
    def device(self):
        return torch.device("cuda", self.index)

    def enqueue(self, work, keep=()):
        """Queues `work`, and keeps some memory allocated until it has run."""
        with lock:
            self.ticks += 1
            self._queue.append((self.ticks, work, keep))

    def run(self, until=None):
        """Runs the queued work, up to a tick if one is given."""
        with lock:
            while self._queue and (until is None or self._queue[0][0] <= until):
                _, work, _keep = self._queue.popleft()
                try:
                    work()
                except RuntimeError as error:
                    faults.append(str(error))

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if event.stream is not None and event.stream is not self:
            with lock:
                earlier = self.waited_for.get(event.stream, 0)
                self.waited_for[event.stream] = max(earlier, event.tick)
                self.enqueue(partial(event.stream.run, event.tick))

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())

    def synchronize(self, what="Stream.synchronize", until=None):
        """Makes the host wait. Every synchronisation comes through here."""
        message = f"called a synchronizing CUDA operation ({what})"
        if settings["sync_debug_mode"] in ("error", 2):
            raise RuntimeError(message)
        if settings["sync_debug_mode"] in ("warn", 1):
            warnings.warn(message, stacklevel=2)
        with lock:
            self.run(until)
            self.known_done = max(self.known_done, self.ticks if until is None else until)
        raise_faults()


class Event:
    def __init__(self, **_):
        self.stream, self.tick = None, 0

    def record(self, stream=None):
        self.stream = stream or current_stream()
        self.tick = self.stream.ticks

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)

    def synchronize(self):
        if self.stream is not None:
            self.stream.synchronize("Event.synchronize", self.tick)


def raise_faults():
    with lock:
        found, faults[:] = faults[:], []
    if found:
        raise RuntimeError(f"CUDA error: {found[0]}")


def synchronize(device=None):
    with lock:
        on_device = [stream for stream in _all if stream.index == index_of(device)]
    for stream in on_device:
        stream.synchronize("torch.cuda.synchronize")


def index_of(device):
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index is not None and index >= DEVICES:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return current_device() if index is None else index


def current_device():
    return getattr(_local, "device", 0)


def set_device(device):
    _local.device = index_of(device)
    used_devices.add(_local.device)


def default_stream(device=None):
    index = index_of(device)
    with lock:
        if index not in _defaults:
            _defaults[index] = Stream(index)
        return _defaults[index]


def current_stream(device=None):
    return _current().get(index_of(device)) or default_stream(device)


def set_stream(stream):
    set_device(stream.index)
    _current()[stream.index] = stream


@contextmanager
def on_stream(stream):
    device, before = current_device(), current_stream(stream.index)
    set_stream(stream)
    try:
        yield
    finally:
        _current()[stream.index], _local.device = before, device


def _current():
    return vars(_local).setdefault("streams", {})
