"""Reads YAML as plain data, refusing repeated keys."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from pet_loader.errors import ConfigError


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value} is repeated"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns a file's top-level mapping, or raises an error that names the file and line."""
    try:
        with path.open("rb") as file:
            tree = yaml.load(file, _Loader)
    except FileNotFoundError:
        raise FileNotFoundError(f"Config file '{path}' not found.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"Config file '{path}'{line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"Config file '{path}' is not UTF-8 YAML: {error}") from None
    if not isinstance(tree, dict):
        found = "is empty" if tree is None else f"holds a {type(tree).__name__}"
        raise ConfigError(f"Config file '{path}' {found}, but should hold keys such as TRAIN.")
    return tree
