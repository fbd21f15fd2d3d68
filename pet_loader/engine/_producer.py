"""The thread that works ahead of the training loop."""

import atexit
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from pet_loader.engine._pool import THREAD_PREFIX

Ready = Callable[[], Any]  # finishes a batch in the consumer's thread
Batches = Generator[Ready, None, None]

_JOIN_TIMEOUT_S = 10.0  # a read that hangs must not keep the process from ending


class Producer:
    """Runs a generator in a thread, at most `depth` items ahead of `get`."""

    def __init__(self, batches: Batches, depth: int):
        self._depth = depth
        self._ready: deque[Ready] = deque()
        self._changed = threading.Condition()
        self._ended = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(
            target=self._run, args=(batches,), name=f"{THREAD_PREFIX}-producer", daemon=True
        )
        _running.add(self)
        # Exit handlers run last to first. Ours must precede DALI's, which pulls down its pipelines.
        atexit.unregister(_stop_all)
        atexit.register(_stop_all)
        self._thread.start()

    def get(self) -> Ready | None:
        """Returns the next item, or None after the last. The generator's error comes in turn."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._ended)
            if self._ready:
                self._changed.notify_all()
                return self._ready.popleft()
        self._join()
        error, self._error = self._error, None
        if error is not None:
            raise error
        return None

    def stop(self) -> None:
        """Drops what is ready, and waits for the thread and all that it started to end."""
        with self._changed:
            self._ended = True
            self._ready.clear()
            self._changed.notify_all()
        self._join()
        self._error = None

    def _join(self) -> None:
        # The garbage collector can call `stop` on one of our threads, for which this one may wait.
        if not threading.current_thread().name.startswith(THREAD_PREFIX):
            self._thread.join(_JOIN_TIMEOUT_S)

    def _run(self, batches: Batches) -> None:
        try:
            with closing(batches):
                for ready in batches:
                    with self._changed:
                        if self._ended:
                            return
                        self._ready.append(ready)
                        self._changed.notify_all()
                        self._changed.wait_for(
                            lambda: len(self._ready) < self._depth or self._ended
                        )
                        if self._ended:
                            return
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()


_running: weakref.WeakSet[Producer] = weakref.WeakSet()


def _stop_all() -> None:
    for producer in list(_running):
        producer.stop()
