"""Values that differ between the samples, while many are planned at once.

The transforms run unchanged on a results dict that stands for all of those samples. An image is
then a `PlannedImage`, and whatever else differs between them is `Varying`.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pet_loader._base import locations
from pet_loader._base.strings import Strings
from pet_loader._io import storage
from pet_loader._io.listing import Sizes


class Field:
    """One key's value in each entry of a dataset."""

    def __init__(self, values: Sequence[Any]):
        self.values = values
        self.holds_paths = all(isinstance(value, str | os.PathLike) for value in values)
        self.holds_integers = all(isinstance(value, int) for value in values)
        self.holds_images = all(
            _is_colour(value) and value.shape == values[0].shape for value in values
        )
        self.sizes: Sizes | None = None

    def sizes_wh(self, entries: np.ndarray) -> np.ndarray:
        """Returns the sizes of some of the images that the values name, or raises `ImageError`."""
        if self.sizes is None:
            paths = [locations.absolute(path) for path in self.values]
            folders = filter(storage.isdir, set(map(os.path.dirname, paths)))
            self.sizes = Sizes(
                os.sep,
                Strings.of(map(os.fsencode, paths)),
                exif_orientation=False,
                folders={folder: storage.status(folder).st_ctime_ns for folder in folders},
            )
        found = self.sizes.all()[entries].astype(np.int64)
        for row in np.flatnonzero(found[:, 0] == 0).tolist():
            found[row] = self.sizes.of(entries[row])
        return found


class Varying:
    """A value that depends on the row. It is worked out only if a sample keeps it."""

    def __init__(self, of_row: Callable[[int], Any]):
        self.of_row = of_row


class Stored(Varying):
    """The values that some entries of a dataset have."""

    def __init__(self, field: Field, entries: np.ndarray):
        super().__init__(lambda row: field.values[entries[row]])
        self.field, self.entries = field, entries


def value_at(value: Any, row: int) -> Any:
    """Returns what one sample has, whether or not the value varies."""
    return value.of_row(row) if isinstance(value, Varying) else value


def _is_colour(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)
