"""What a dataset's filters leave out, and how the user is told."""

import logging
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pet_loader.errors import DataWarning, printable

LARGE_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Dropped:
    """What one filter left out. A record counts under the first filter that drops it.

    Attributes:
        unit: What is counted, such as "images", "objects" or "sequences".
        reason: Continues "3 of 10 images", as in "have no objects".
        count: How many were dropped.
        total: How many the file or folder has.
        keep: What keeps them, as in "Set DATA.FILTER.EMPTY to false to keep them."
        asked_for: Whether the user chose this selection, so that it needs no warning.
    """

    unit: str
    reason: str
    count: int
    total: int
    keep: str = ""
    asked_for: bool = False

    def __str__(self) -> str:
        return f"{self.count:,} of {self.total:,} {self.unit} {self.reason}. {self.keep}".strip()


class Tally:
    """Applies filters to numbered records, and counts what each drops.

    Args:
        unit: What the records are.
        count: How many there are.
        lost: How many more the file has, which were dropped earlier. `note` says why.

    Attributes:
        kept: Which records no filter has dropped so far.
        drops: What each filter dropped, if anything.
    """

    def __init__(self, unit: str, count: int, *, lost: int = 0):
        self.kept = np.ones(count, bool)
        self.drops: list[Dropped] = []
        self._unit, self._total = unit, count + lost
        self._quiet: list[Dropped] = []

    def drop(self, chosen: np.ndarray, reason: str, keep: str = "", *, quiet: bool = False) -> None:
        """Drops the chosen records. A `quiet` filter has a warning of its own, or needs none."""
        self.note(int(np.count_nonzero(chosen & self.kept)), reason, keep, quiet=quiet)
        self.kept &= ~chosen

    def note(self, count: int, reason: str, keep: str = "", *, quiet: bool = False) -> None:
        """Records that `count` records were dropped, without changing `kept`."""
        drop = Dropped(unit=self._unit, reason=reason, count=count, total=self._total, keep=keep)
        if count:
            self.drops.append(drop)
        if quiet:
            self._quiet.append(drop)

    def announce(self, path: str) -> None:
        """Tells the user what was dropped from the data at `path`."""
        announce(path, self.drops, quiet=self._quiet)


def announce(path: str, drops: Sequence[Dropped], *, quiet: Collection[Dropped] = ()) -> None:
    """Logs what was dropped from the data at `path`, and warns of each large share."""
    if text := summary(drops):
        logging.getLogger("pet_loader").info("'%s': %s", printable(path), printable(text))
    for drop in drops:
        if drop.count > LARGE_SHARE * drop.total and not drop.asked_for and drop not in quiet:
            message = f"Left out of '{path}': {drop}"
            warning = DataWarning(message, kind="dropped", path=path, count=drop.count)
            warnings.warn(warning, stacklevel=3)


def summary(drops: Iterable[Dropped]) -> str:
    """Returns the counts as sentences, or "" if nothing was dropped."""
    sentences = [str(drop) for drop in drops if drop.count]
    return f"Left out: {' '.join(sentences)}" if sentences else ""
