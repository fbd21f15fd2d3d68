"""Checks the arguments that come from a config."""

import warnings
from collections.abc import Collection, Iterable
from typing import Any

from pet_loader._base import checks
from pet_loader.config._tree import nearest
from pet_loader.errors import DataWarning
from pet_loader.openmmlab._registry import NotBuiltIn

names = checks.many(checks.text, empty=True)
ratio = checks.number(0, 1)


def checked(owner: object, key: str, value: Any, check: checks.Check) -> Any:
    """Returns the clean value, or raises an error that names its owner's class and its key."""
    return checks.checked(f"{_name(owner)}'s {key}", value, check, record=key)


def require_local(owner: object, key: str, value: Any) -> None:
    """Refuses a file back end other than the local disk."""
    backend = value.get("backend", "local") if isinstance(value, dict) else checks.literal(value)
    if backend not in (None, "local", "disk"):
        raise NotBuiltIn(
            f"{_name(owner)} reads paths and URLs by itself, but its {key} is {value!r}.",
            record=key,
        )


def warn_of_setting(owner: object, key: str, problem: str, kind: str = "no-effect") -> None:
    """Gives a warning that goes on from "Owner's key " with `problem`."""
    warning = DataWarning(f"{_name(owner)}'s {key} {problem}", kind=kind, record=key)
    warnings.warn(warning, stacklevel=3)


def warn_once(step: object, key: str, problem: str, kind: str = "no-effect") -> None:
    """Does what `warn_of_setting` does, for the first sample that shows the problem."""
    warned = vars(step).setdefault("_warned", set())
    if key not in warned:
        warned.add(key)
        warn_of_setting(step, key, problem, kind)


def warn_of_absent(step: object, key: str, names: Iterable[str], present: Collection[str]) -> None:
    """Warns, once, if a step's setting names what a sample does not have."""
    absent = [name for name in names if name not in present]
    if absent and key not in vars(step).get("_warned", ()):
        problem = f"has {absent}, which the sample lacks, so they are passed over."
        warn_once(step, key, problem + nearest(absent[0], present))


def _name(owner: object) -> str:
    return owner if isinstance(owner, str) else type(owner).__name__
