"""Lets a parser go on after a fault, when its caller wants to hear of them all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

_callback: ContextVar[Callable[[Exception], None] | None] = ContextVar("faults", default=None)


def report(error: Exception) -> None:
    """Raises `error`, unless faults are being collected. The parser then leaves the record out."""
    callback = _callback.get()
    if callback is None:
        raise error
    callback(error)


@contextmanager
def collecting(callback: Callable[[Exception], None]) -> Iterator[None]:
    """Hands each fault that this thread reports to `callback`, in place of raising it."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


@contextmanager
def rewording(change: Callable[[Exception], Exception]) -> Iterator[None]:
    """Passes each fault that is collected in this block through `change`."""
    outer = _callback.get()
    with nullcontext() if outer is None else collecting(lambda error: outer(change(error))):
        yield


def is_collecting() -> bool:
    """Tells whether `report` returns."""
    return _callback.get() is not None
