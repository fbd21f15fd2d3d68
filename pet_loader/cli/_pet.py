"""Pet's configs, and maskrcnn-benchmark's, as the commands see them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pet_loader
from pet_loader import Loader
from pet_loader.cli._pet_check import check_pet
from pet_loader.cli._pet_tiles import pet_tiles
from pet_loader.cli._report import Report
from pet_loader.cli._tile import Tile
from pet_loader.config._tree import settings


class Pet:
    """A config with `TRAIN.DATASETS` and `TEST.DATASETS`."""

    def __init__(self, path: Path, overrides: Sequence[str]):
        self._cfg = settings(pet_loader.load_config(path, overrides))

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        self._cfg.DATA.BACKEND = backend or self._cfg.DATA.BACKEND
        self._cfg.DATA.FORMAT.TARGET = "container"  # the form that has every target
        return self._loader_of(pet_loader.build_dataset(self._cfg, training), training)

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        return pet_tiles(loader.dataset, batch, height)

    def check(self, report: Report) -> None:
        check_pet(report, self._cfg, self._loader_of)

    def _loader_of(self, dataset: Any, training: bool) -> Loader:
        build = pet_loader.make_train_data_loader if training else pet_loader.make_test_data_loader
        return build(self._cfg, dataset, rank=0, world_size=1)
