"""What a parser finds wrong or odd in a file, and how that reaches the user."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pet_loader._base import faults
from pet_loader._io.records import Refuse, summary
from pet_loader.errors import AnnotationError, DataWarning


class Note(NamedTuple):
    """A warning about some of a file's records. A cache entry can hold it."""

    text: str
    kind: str
    records: int = 1

    @staticmethod
    def about(
        kind: str, what: str, examples: Sequence[Any], name: Callable[[Any], Any] | None = None
    ) -> "Note":
        """Returns the note whose text is the `summary` of these records."""
        return Note(summary(what, examples, name), kind, len(examples))

    def warning(self, path: str) -> DataWarning:
        """Returns the warning, which names the file."""
        message = f"Annotation file '{path}': {self.text}."
        return DataWarning(message, kind=self.kind, path=path, count=self.records)

    def warn(self, path: str) -> None:
        """Gives the warning."""
        warnings.warn(self.warning(path), stacklevel=4)


class Refusals:
    """Reports the faulty records of one list, and remembers them so that they are left out.

    Args:
        name: Names the record at a position, as in "annotation 17".
    """

    def __init__(self, name: Callable[[int], str]):
        self.name = name
        self._found: set[tuple[int, str]] = set()

    def add(self, position: int, kind: str, subject: str, problem: str) -> None:
        """Reports "<subject> <name> <problem>", unless the record has a fault of this kind."""
        if (position, kind) not in self._found:
            name = self.name(position)
            message = f"{subject} {name} {problem}".strip()
            self.add_error(position, AnnotationError(message, kind=kind, record=name))

    def add_error(self, position: int, error: Exception) -> None:
        """Reports a record's fault."""
        self._found.add((position, getattr(error, "kind", "other")))
        faults.report(error)

    def of(self, kind: str, subject: str) -> Refuse:
        """Returns what refuses one key's values. `subject` is, for example, "the bbox of"."""
        return lambda position, problem: self.add(position, kind, subject, problem)

    def sound(self, positions: np.ndarray) -> np.ndarray:
        """Tells which of these records have no fault."""
        return np.isin(positions, [position for position, _ in self._found], invert=True)


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Puts the file's name before the cause of any `AnnotationError`, raised or reported."""

    def named(error: Exception) -> Exception:
        if not isinstance(error, AnnotationError):
            return error
        message = f"Annotation file '{path}': {error}."
        return AnnotationError(
            message, kind=error.kind, path=path, record=error.record, count=error._count
        )

    try:
        with faults.rewording(named):
            yield
    except AnnotationError as error:
        raise named(error) from None
