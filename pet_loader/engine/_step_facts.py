"""Describes transform steps for a fingerprint, so that a state fits only a run with the same steps.

A step is its name and its settings: the parameters of its constructors, as its public attributes
of the same names hold them now. Modules and other attributes play no part. Each setting has a key
of its own, so a release that adds one reads older states.
"""

import enum
import functools
import hashlib
import inspect
import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch

_PATH_NAME = re.compile(r"(^|_)(path|root|dir|directory|folder|file|filename|url)s?$")
_MAX_DEPTH = 8  # steps may refer to each other
_MAX_VALUES = 4096  # more are data, such as pictures to paste, and only counted
_MAX_CHARACTERS = 200  # a longer value is hashed


def step_facts(key: str, steps: Iterable[Any], *, ignore: Collection[str] = ()) -> dict[str, Any]:
    """Returns JSON-safe facts, such as `{"steps": ["Resize"], "steps[0].max_size": 1333}`.

    Args:
        key: What the facts' keys begin with.
        steps: Any callables. Those that a step holds as a setting are described too.
        ignore: The names of settings that do not shape a batch. Paths are always left out.
    """
    facts: dict[str, Any] = {}

    def add(name: str, value: object, depth: int) -> None:
        held: list[tuple[str, Any]] = []
        facts[name] = _short(_plain(value, name, held, depth))
        for step_key, step in held:
            for setting, given in settings_of(step).items():
                if setting not in ignore and not _PATH_NAME.search(setting):
                    add(f"{step_key}.{setting}", given, depth + 1)

    add(key, list(steps), 0)
    return facts


def _plain(value: Any, name: str, held: list[tuple[str, Any]], depth: int) -> Any:
    """Returns a value for JSON, with steps as their names. Those steps are appended to `held`."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        is_small = math.prod(value.shape) <= _MAX_VALUES
        value = value.tolist() if is_small else f"an array of {tuple(value.shape)}"
    if isinstance(value, Mapping | list | tuple | set | range) and len(value) > _MAX_VALUES:
        return f"{len(value)} values"
    if depth > _MAX_DEPTH or _is_path(value):
        return None
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.dtype | torch.dtype):
        return str(value)
    if isinstance(value, Mapping):
        pairs = list(value.items())  # a running step may be adding to it
        items = {_key_text(key): item for key, item in pairs if not _is_path(key)}
        kept = sorted(key for key in items if not _PATH_NAME.search(key))
        return {key: _plain(items[key], f"{name}.{key}", held, depth + 1) for key in kept}
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, name, [], depth + 1) for item in list(value)), key=repr)
    if isinstance(value, list | tuple | range):
        return [_plain(item, f"{name}[{i}]", held, depth + 1) for i, item in enumerate(value)]
    if callable(value):
        held.append((name, value))
    return _name_of(value)


def settings_of(step: Any) -> dict[str, Any]:
    """Returns the attributes that are named as the parameters of a step's constructors."""
    if isinstance(step, functools.partial):
        return {"args": step.args, **step.keywords}
    if inspect.ismethod(step):
        step = step.__self__
    if inspect.isroutine(step) or inspect.isclass(step):
        return {}
    names = _parameter_names(type(step))  # type: ignore[arg-type]
    return {name: getattr(step, name) for name in names if name[0] != "_" and hasattr(step, name)}


@functools.lru_cache(maxsize=256)
def _parameter_names(step_class: type) -> list[str]:
    constructors = (vars(base).get("__init__") for base in step_class.__mro__)
    return [
        name
        for constructor in filter(inspect.isfunction, constructors)
        for name in inspect.signature(constructor).parameters
    ]


def _name_of(thing: Any) -> str:
    if isinstance(thing, functools.partial):
        return _name_of(thing.func)
    is_named = inspect.isroutine(thing) or inspect.isclass(thing)
    return thing.__name__ if is_named else type(thing).__name__


def _key_text(key: Any) -> str:
    return str(key) if isinstance(key, int | float | str | np.generic) else _name_of(key)


def _is_path(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.sep in value)


def _short(value: Any) -> Any:
    """Returns a long value as its hash. A list of step names is kept, for a refusal to show."""
    text = json.dumps(value)
    are_names = isinstance(value, list) and len(value) < 64 and {*map(type, value)} == {str}
    if len(text) <= _MAX_CHARACTERS or are_names:
        return value
    return hashlib.sha256(text.encode()).hexdigest()[:16]
