"""Finds the module that benchmarks a config file."""

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from pet_loader import load_config
from pet_loader._io.yaml_files import read_yaml
from pet_loader.cli._systems import system_of
from pet_loader.config._lookup import lookup
from pet_loader.config._overrides import overridden
from pet_loader.openmmlab._files import read_named_config, scope_of

PET = "pet"

# Each dataset of the OpenMMLab system has a baseline of its own.
_OPENMMLAB_MODULES = {"UnpairedImageDataset": "generative", "SemanticKittiDataset": "pointcloud"}


class System(Protocol):
    """A module of this package that runs one data system's configs."""

    def prepare(
        self,
        raw: dict[str, Any],
        *,
        data_root: Path | None,
        scratch: Path,
        batch_size: int | None,
        threads: int,
    ) -> tuple[Any, str, int, int]:
        """Returns the config to time, its data's origin, their entries and the batch size.

        Without `data_root` it generates data. If that lacks them, it raises FileNotFoundError.
        """

    def ours(self, cfg: Any, backend: str, device: torch.device) -> Iterator[int]:
        """Yields the number of samples in each of pet-loader's batches, without end."""

    def baseline(self, cfg: Any, device: torch.device) -> Iterator[int]:
        """Does the same with a loader that is written as the original system is."""


def system(name: str) -> System:
    """Returns a system by its module's name."""
    module: Any = importlib.import_module(f"{__name__}.{name}")
    return module


def read_config(path: Path, overrides: Sequence[Any]) -> tuple[str, dict[str, Any]]:
    """Returns the name of a config's module, and the config's content with the overrides."""
    name = system_of(path)
    if name == PET:
        return name, load_config(path, overrides)
    if name != "openmmlab":
        return name, overridden(read_yaml(path), overrides)
    raw = overridden(read_named_config(path), overrides)
    if scope_of(raw) is not None:
        return "mmcoco", raw
    dataset_type = lookup(raw, "train_dataloader.dataset.type")
    if dataset_type not in _OPENMMLAB_MODULES:
        raise ValueError(
            f"Config file '{path}' has no benchmark: the type of train_dataloader.dataset must "
            f"be {' or '.join(_OPENMMLAB_MODULES)}, or its default_scope mmdet or mmpose."
        )
    return _OPENMMLAB_MODULES[dataset_type], raw
