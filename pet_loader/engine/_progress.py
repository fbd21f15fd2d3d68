"""Where a loader's iterators start, and which of them its state follows."""

from dataclasses import dataclass


@dataclass(eq=False)
class Cursor:
    """How far one iterator has got, in batches since the start of the schedule."""

    taken: int
    delivered: int


class Progress:
    """Tracks all of a loader's iterators, and knows whose count of batches a state holds.

    A quick look such as `next(iter(loader))` must not change the state of a running loop.

    Attributes:
        start: The number of batches that a new iterator skips.
    """

    def __init__(self, first: int):
        self._first = self.start = self._done = first
        self._open: list[Cursor] = []  # the one that delivered last is at the end

    @property
    def done(self) -> int:
        """The count of the open iterator that delivered last, else of the one closed last."""
        return self._open[-1].delivered if self._open else self._done

    def jump(self, done: int) -> None:
        """Forgets all iterators. New ones start at `done`, until one of them finishes."""
        self._open.clear()
        self.start = self._done = done

    def open(self) -> Cursor:
        """Returns the cursor of a new iterator."""
        cursor = Cursor(self.start, self.start)
        self._open.insert(0, cursor)
        return cursor

    def delivered(self, cursor: Cursor) -> None:
        """Notes that the user has all the batches that an iterator has taken."""
        cursor.delivered = cursor.taken
        if cursor in self._open[:-1]:
            self._open.remove(cursor)
            self._open.append(cursor)

    def close(self, cursor: Cursor, *, finished: bool) -> None:
        """Notes the end of an iterator."""
        if cursor in self._open:
            self._open.remove(cursor)
            self._done = cursor.delivered
            if finished:
                self.start = self._first

    def close_all(self) -> None:
        """Notes the end of all iterators."""
        self._done = self.done
        self._open.clear()
