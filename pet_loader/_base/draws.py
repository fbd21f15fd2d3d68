"""Random draws as a pure function of the seed, a sample's position in the run and a slot."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_GOLDEN = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1


def _mix(keys: np.ndarray, counter: int) -> np.ndarray:
    """Returns output number `counter` of the SplitMix64 streams that start at `keys`."""
    z = keys + np.uint64((counter + 1) * _GOLDEN & _MASK)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


class Draws:
    """One random stream for each row of a scene. Each call takes the next value of every stream.

    A sample's values depend on the seed, its position in the run and the transform's slot, and not
    on which others are drawn with it. Bounds may be numbers, or arrays with one for each stream.
    """

    def __init__(self, keys: np.ndarray, clocks: np.ndarray | None = None):
        self._keys = keys
        self._clocks = clocks  # (rows, 2) uint64: the epoch, and the key of the batch's streams
        self._count = self._asides = 0

    @property
    def epoch(self) -> np.ndarray:
        """The epoch that each row belongs to, counted from 0. Outside training it is 0."""
        epochs = np.zeros_like(self._keys) if self._clocks is None else self._clocks[:, 0]
        return epochs.astype(np.int64)

    def per_batch(self) -> "Draws":
        """Returns streams that are the same for all rows of a batch, and at each call."""
        return Draws(self._keys if self._clocks is None else self._clocks[:, 1], self._clocks)

    def next_slot(self) -> "Draws":
        """Returns streams for one transform, which may take any number of values from them."""
        return Draws(self._bits(), self._clocks)

    def where(self, chosen: ArrayLike) -> "Draws":
        """Returns the streams of the rows for which `chosen` is true, to go with `Scene.where`.

        They go on from where these stand, so draw from either, not from both.
        """
        rows = np.asarray(chosen)
        streams = Draws(self._keys[rows], None if self._clocks is None else self._clocks[rows])
        streams._count, streams._asides = self._count, self._asides
        return streams

    def branch(self, count: int) -> "Draws":
        """Returns `count` new streams per row, whose values come as (rows, count) arrays."""
        return Draws(
            _mix(self._bits()[:, None] + np.arange(count, dtype=np.uint64) * np.uint64(_GOLDEN), 0)
        )

    def repeat(self, count: int) -> "Draws":
        """Returns `count` new streams per row, one after another, to go with `Scene.others`."""
        clocks = None if self._clocks is None else self._clocks.repeat(count, axis=0)
        return Draws(self.branch(count)._keys.ravel(), clocks)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> np.ndarray:
        """Returns reals from `low` up to but excluding `high`."""
        return low + (high - low) * ((self._bits() >> 11) * 2.0**-53)

    def integers(self, low: Any, high: Any) -> np.ndarray:
        """Returns whole numbers from `low` to `high`, both included."""
        return low + (self.uniform() * (high - low + 1)).astype(np.int64)

    def choice(self, options: Sequence[Any]) -> np.ndarray:
        """Returns one of the options, each as likely."""
        return np.asarray(options)[self.integers(0, len(options) - 1)]

    def normal(self) -> np.ndarray:
        """Returns standard normal values."""
        return np.sqrt(-2 * np.log1p(-self.uniform())) * np.cos(2 * math.pi * self.uniform())

    def _renewed(self, rows: np.ndarray) -> "Draws":
        """Returns the same streams, but other ones for some rows."""
        streams = self.where(np.arange(len(self._keys)))
        streams._keys[rows] = _mix(~streams._keys[rows], 0)
        return streams

    def _aside(self) -> "Draws":
        """Returns streams for a step that takes no slot, and so leaves the others' draws alone."""
        self._asides += 1
        return Draws(_mix(~self._keys, self._asides), self._clocks)

    def _bits(self) -> np.ndarray:
        self._count += 1
        return _mix(self._keys, self._count)


def draws_at(
    seed: int, positions: Sequence[int] | np.ndarray, times: ArrayLike | None = None
) -> Draws:
    """Returns the streams of the samples at these positions in a run.

    `times` has, for each, the epoch and the number of its batch in the run.
    """
    run = _mix(np.array([int(seed) & _MASK], np.uint64), 0)
    clocks = None if times is None else np.array(times, np.uint64)
    if clocks is not None:
        clocks[:, 1] = _mix(~run + clocks[:, 1] * np.uint64(_GOLDEN), 0)
    return Draws(_mix(run + np.asarray(positions, np.uint64) * np.uint64(_GOLDEN), 0), clocks)


_current: ContextVar[Draws | None] = ContextVar("draws", default=None)


@contextmanager
def drawing_from(draws: Draws) -> Iterator[None]:
    """Makes direct calls in this thread take their draws from one sample's stream."""
    token = _current.set(draws)
    try:
        yield
    finally:
        _current.reset(token)


def sample_draws() -> Draws | None:
    """Returns the stream of the sample that a loader is making in this thread, if any."""
    return _current.get()


def current_draws() -> Draws:
    """Returns the stream of the sample being loaded, or outside a loader a fresh one."""
    return _current.get() or draws_at(random.getrandbits(64), [0])
