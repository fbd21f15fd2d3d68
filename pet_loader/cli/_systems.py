"""Tells from a config's keys which data system it is for."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from pet_loader import Loader
from pet_loader.cli._pet import Pet
from pet_loader.cli._report import Report
from pet_loader.cli._tile import Tile


class System(Protocol):
    """What the commands need of a data system and its config."""

    def loader(self, *, training: bool) -> Loader:
        """Returns the loader of a single process."""

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        """Yields a picture of each sample of a batch."""

    def check(self, report: Report) -> None:
        """Reads all the data, and notes what it finds."""


def open_config(path: Path, overrides: Sequence[str]) -> System:
    """Returns the system of a config file."""
    return Pet(path, overrides)
