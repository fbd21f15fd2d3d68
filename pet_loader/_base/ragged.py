"""Lists of lists as flat arrays: list i is `values[starts[i]:starts[i + 1]]`."""

import numpy as np
from numpy.typing import ArrayLike


def starts_of(counts: ArrayLike) -> np.ndarray:
    """Returns the n + 1 offsets of n lists with these lengths."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(starts: np.ndarray) -> np.ndarray:
    """Returns the list that each value belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def select(starts: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the offsets of the chosen lists put together, and the positions of their values."""
    first = starts[lists]
    return spans(first, starts[lists + 1] - first)


def spans(firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the offsets and the values of the lists `range(first, first + count)`."""
    starts = starts_of(counts)
    return starts, np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def sums(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns each list's total of whole or boolean values; an empty list gives 0."""
    return np.diff(starts_of(values)[starts])
