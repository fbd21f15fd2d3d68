"""Configs: Pet's keys and ours, read from YAML or from any tree of attributes or dicts."""

from pet_loader.config._load import load_config
from pet_loader.config._tree import Config

__all__ = ["Config", "load_config"]
