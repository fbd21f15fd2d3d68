"""Checks the arguments that come from a config."""

from typing import Any

from pet_loader.config import _values
from pet_loader.errors import ConfigError

names = _values.many(_values.text, empty=True)
ratio = _values.number(0, 1)


def checked(owner: object, key: str, value: Any, check: _values.Check) -> Any:
    """Returns the clean value, or raises an error that names its owner's class and its key."""
    try:
        return check(value)
    except _values.Expected as wanted:
        raise ConfigError(f"{_name(owner)}'s {key} must be {wanted}, got {value!r}.") from None


def require_local(owner: object, key: str, value: Any) -> None:
    """Refuses a file back end other than the local disk."""
    backend = value.get("backend", "local") if isinstance(value, dict) else _values.literal(value)
    if backend not in (None, "local", "disk"):
        raise ConfigError(
            f"{_name(owner)} reads only local or mounted files, but its {key} is {value!r}."
        )


def _name(owner: object) -> str:
    return owner if isinstance(owner, str) else type(owner).__name__
