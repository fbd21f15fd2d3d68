"""Tells from a config's keys which data system it is for."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from pet_loader import Loader
from pet_loader._io.yaml_files import read_yaml
from pet_loader.cli._openmmlab import OpenMMLab
from pet_loader.cli._pet import Pet
from pet_loader.cli._report import Report
from pet_loader.cli._tile import Tile
from pet_loader.cli._tracking import Tracking


class System(Protocol):
    """What the commands need of a data system and its config."""

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        """Returns the loader of a single process, by default on the config's back end."""

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        """Yields a picture of each sample of a batch."""

    def check(self, report: Report) -> None:
        """Reads all the data, and notes what it finds."""


def open_config(path: Path, overrides: Sequence[str]) -> System:
    """Returns the system of a config file."""
    if path.suffix == ".py":
        return OpenMMLab(path, overrides)  # which says what to do with it
    tree = read_yaml(path)
    if any(str(key).endswith("_dataloader") for key in tree):
        return OpenMMLab(path, overrides)
    if {"data", "train", "track"} & tree.keys() and not {"TRAIN", "DATASETS"} & tree.keys():
        return Tracking(path, overrides)
    return Pet(path, overrides)
