"""Finds the data system that a config file belongs to."""

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
import yaml

from pet_loader import load_config
from pet_loader._io.yaml_files import read_yaml

PET = "pet"

_SYSTEMS = PET, "tracking", "generative", "pointcloud"


class System(Protocol):
    """A module of this package that runs one data system's configs."""

    def recognises(self, raw: dict[str, Any]) -> bool:
        """Tells whether a YAML file's content is this system's."""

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
    """Returns the name of a config's system, and its content with the overrides."""
    raw = read_yaml(path)
    name = next((name for name in _SYSTEMS if system(name).recognises(raw)), None)
    if name is None:
        raise ValueError(f"Config file '{path}' is for none of the systems {', '.join(_SYSTEMS)}.")
    if name == PET:
        return name, load_config(path, overrides)
    if len(overrides) % 2:
        raise ValueError(f"Overrides are keys and values in turn, got {list(overrides)}.")
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        _override(raw, key, yaml.safe_load(value) if isinstance(value, str) else value)
    return name, raw


def _override(tree: Any, key: str, value: Any) -> None:
    try:
        for part in key.split("."):
            block, subscript = tree, int(part) if isinstance(tree, list) else part
            tree = block[subscript]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"Unknown key in overrides: {key}.") from None
    block[subscript] = value
