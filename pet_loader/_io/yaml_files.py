"""Reads YAML as plain data, refusing repeated keys and what is past the limits."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NoReturn

import yaml

from pet_loader._base import limits
from pet_loader._io import storage
from pet_loader.errors import ConfigError, with_kind

Keys = tuple[str, ...]  # those that lead from the top of a file to a value

_NO_BREAK_SPACE = "\xa0"


class _Loader(yaml.SafeLoader):
    """Holds the limits while parsing. An alias counts as a copy of its anchor's whole value."""

    def __init__(self, stream: str | IO[bytes], unread: Callable[[Keys], bool] | None = None):
        super().__init__(stream)
        self._unread = unread
        self._most_nodes, self._most_depth = limits.YAML_NODES.value, limits.NESTING.value
        self._nodes = self._depth = 0
        self._deepest = 0  # the greatest depth within the node that is being composed
        self._anchored: dict[str, tuple[int, int]] = {}  # each anchor's node count and depth

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if event.anchor not in self._anchored:
                _refuse(f"the alias *{event.anchor} lies inside its own value", event)
            self._count(*self._anchored[event.anchor], event)
            return node
        nodes_before, deepest_before = self._nodes, self._deepest
        self._deepest = self._depth
        opens = int(isinstance(event, yaml.CollectionStartEvent))
        self._count(1, opens, event)
        self._depth += opens
        node = super().compose_node(parent, index)
        self._depth -= opens
        if event.anchor is not None:
            self._anchored[event.anchor] = self._nodes - nodes_before, self._deepest - self._depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        self._check_keys(node, ())
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            kind = node.tag.rpartition(":")[2]
            _refuse(f"{node.value!r:.40} is not a valid {kind}; quote it if it is text", node)

    def _check_keys(self, node: yaml.Node, above: Keys) -> None:
        """Refuses keys whose values would be lost. An alias is checked wherever it is used."""
        if isinstance(node, yaml.SequenceNode):
            for entry in node.value:
                self._check_keys(entry, above)
        elif isinstance(node, yaml.MappingNode):
            seen: set[str] = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
                    self._check_keys(value, above)
                    continue
                if key.value.startswith(_NO_BREAK_SPACE):  # indentation that YAML does not see
                    _refuse(f"the key {key.value!r} is not indented", key)
                keys = (*above, key.value)
                if key.value in seen and not (self._unread and self._unread(keys)):
                    _refuse(f"the key {key.value} is repeated", key)
                seen.add(key.value)
                self._check_keys(value, keys)

    def _count(self, nodes: int, depth: int, event: Any) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, self._depth + depth)
        if self._nodes > self._most_nodes:
            _refuse(f"it {limits.YAML_NODES.refusal()}", event, "limit")
        if self._deepest > self._most_depth:
            _refuse(f"it {limits.NESTING.refusal()}", event, "limit")


class _Refused(yaml.MarkedYAMLError):
    """Well-formed YAML that is not accepted."""

    kind = "config"


def _refuse(problem: str, where: Any, kind: str = "config") -> NoReturn:
    error = _Refused(problem=problem.removesuffix("."), problem_mark=where.start_mark)
    error.kind = kind
    raise error


def yaml_value(text: str, key: str) -> Any:
    """Returns what an override's text spells in YAML, or the text if it is no YAML."""
    try:
        return yaml.load(text, _Loader)
    except _Refused as error:
        raise ConfigError(
            f"The override of {key}: {error.problem}.", kind=error.kind, record=key
        ) from None
    except ConfigError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return text


def read_yaml(path: Path | str, *, unread: Callable[[Keys], bool] | None = None) -> dict[str, Any]:
    """Returns a file's top-level mapping, or raises an error that names the file and line.

    `unread` tells which keys are another program's. Those may be repeated.
    """
    try:
        with storage.open_file(path) as file:
            tree = _Loader(file, unread).get_single_data()
    except FileNotFoundError:
        missing = FileNotFoundError(f"Config file '{path}' not found.")
        raise with_kind(missing, "not-found", path=str(path)) from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if _NO_BREAK_SPACE.encode() in storage.read(path):
            hint += " It has no-break spaces, as text from a web page may; use plain ones."
        where = f"'{path}', {line}" if line else f"'{path}'"
        message = f"Config file {where}: {error.problem}.{hint}"
        kind = getattr(error, "kind", None)
        raise ConfigError(message, kind=kind, path=str(path), record=line) from None
    except IsADirectoryError:
        raise _bad_file(path, "is a folder.") from None
    except RecursionError:
        raise _bad_file(path, "is nested too deeply for Python.") from None
    except ConfigError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _bad_file(path, f"is not UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        found = "is empty" if tree is None else f"holds a {type(tree).__name__}"
        raise _bad_file(path, f"{found}, but should hold keys such as TRAIN.")
    return tree


def _bad_file(path: Path | str, fault: str) -> ConfigError:
    return ConfigError(f"Config file '{path}' {fault}", path=str(path))
