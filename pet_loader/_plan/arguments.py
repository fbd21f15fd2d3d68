"""Checks what a transform hands to a scene."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader.errors import ConfigError

T = TypeVar("T")

_AFTER_WHERE = "After scene.where(chosen), use draws.where(chosen)."
_LARGEST = 2**24  # float32 holds every whole number up to here


@dataclass(frozen=True)
class Arguments:
    """The checks for one call. Each returns a clean value, or raises an error that names it."""

    call: str  # such as "RandomZoom: resize"
    rows: int
    counted: str = "rows"

    def numbers(self, name: str, values: ArrayLike, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Returns (rows, *shape) finite floats."""
        numbers = self._per_row(name, values, shape, "iuf", "numbers").astype(np.float64)
        self.require(np.abs(numbers) <= _LARGEST, name, "finite numbers below 2**24", numbers)
        return numbers

    def points(self, name: str, values: ArrayLike) -> np.ndarray:
        """Returns (rows, 2) whole numbers."""
        numbers = self.numbers(name, values, (2,))
        self.require(numbers % 1 == 0, name, "whole pixels, so round them", numbers)
        return numbers.astype(np.int64)

    def sizes(self, name: str, values: ArrayLike) -> np.ndarray:
        """Returns (rows, 2) whole numbers of at least 1."""
        sizes = self.points(name, values)
        self.require(sizes > 0, name, "sides of at least 1", sizes)
        return sizes

    def flags(self, name: str, values: ArrayLike) -> np.ndarray:
        """Returns (rows,) booleans."""
        return self._per_row(name, values, (), "b", "booleans").astype(bool)

    def colour(self, fill: ArrayLike) -> tuple[int, ...]:
        """Returns the RGB levels of a fill."""
        return fill_levels(f"{self.call}'s fill", fill)

    def count(self, count: int) -> int:
        """Returns a number of others."""
        return checks.checked(f"{self.call}'s count", count, checks.integer(1))

    def named(self, name: str, value: str, options: Mapping[str, T]) -> T:
        """Returns the option of a name."""
        return options[checks.checked(f"{self.call}'s {name}", value, checks.choice(*options))]

    def streams(self, draws: Draws) -> None:
        """Checks that there is one stream for each row."""
        if draws._keys.shape != (self.rows,):
            raise ConfigError(
                f"{self.call} has {self.rows} rows, but {len(draws._keys)} draws. {_AFTER_WHERE}"
            )

    def require(self, holds: np.ndarray, name: str, wanted: str, values: np.ndarray) -> None:
        """Raises, with the first row of `values` in which something does not hold."""
        if not holds.all():
            given = values[np.argwhere(~holds)[0, 0]].tolist()
            raise ConfigError(f"{self.call}'s {name} takes {wanted}, got {given}.")

    def _per_row(
        self, name: str, values: ArrayLike, shape: tuple[int, ...], kinds: str, wanted: str
    ) -> np.ndarray:
        array, whole = np.asarray(values), (self.rows, *shape)
        # Plain broadcasting would take one value for each of two rows as one (x, y) for all.
        is_one_for_all = array.shape == shape or (array.ndim == 0 and len(shape) < 2)
        has_shape = is_one_for_all or array.shape == whole
        if not has_shape or (array.size and array.dtype.kind not in kinds):
            each = ", ".join([self.counted, *map(str, shape)])
            is_for_other_rows = array.shape[1:] == shape and self.counted == "rows"
            raise ConfigError(
                f"{self.call}'s {name} takes {wanted} of shape ({each}), or {shape} for all. "
                f"It got {array.dtype} of shape {array.shape}, for {self.rows} {self.counted}."
                + (f" {_AFTER_WHERE}" if is_for_other_rows and not has_shape else "")
            )
        return np.broadcast_to(array, whole)


def fill_levels(name: str, fill: object) -> tuple[int, ...]:
    """Returns the RGB levels of one grey level, or of three."""
    levels = checks.checked(name, fill, checks.many(checks.integer(0, 255)))
    if len(levels) not in (1, 3):
        raise ConfigError(f"{name} takes one level or three, got {fill!r:.80}.", record=name)
    return tuple(levels * (3 // len(levels)))
