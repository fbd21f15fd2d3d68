"""The data systems, and which of them a config is for."""

from collections.abc import Callable, Iterator, Sequence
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


SYSTEMS: dict[str, Callable[[Path, Sequence[str]], System]] = {
    "pet": Pet,
    "tracking": Tracking,
    "openmmlab": OpenMMLab,
}


def system_of(path: Path) -> str:
    """Returns the name of a config file's system, judging by its top-level keys."""
    if path.suffix == ".py":
        return "openmmlab"
    keys = read_yaml(path, unread=lambda keys: len(keys) > 1).keys()
    if any(str(key).endswith("_dataloader") for key in keys):
        return "openmmlab"
    if keys & {"data", "train", "track"} and not keys & {"TRAIN", "DATASETS"}:
        return "tracking"
    return "pet"


def open_config(path: Path, overrides: Sequence[str]) -> System:
    """Returns a config file as the commands see it."""
    return SYSTEMS[system_of(path)](path, overrides)
