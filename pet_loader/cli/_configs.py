"""Finds the config that a command names: a file, or one that ships with the package."""

from pathlib import Path

from pet_loader.config._tree import nearest

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the configs inside the package, and a checkout beside it.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_names() -> list[str]:
    """Returns the names of the shipped configs."""
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def shipped(name: str) -> Path:
    """Returns the file of a shipped config."""
    return _SHIPPED / f"{name}.yaml"


def find_config(text: str) -> Path:
    """Returns the file of this path, or else the shipped config of this name.

    A mistyped path never stands for a shipped config: only a bare name does.
    """
    path = Path(text).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if text in (names := shipped_names()):
        return shipped(text)
    hint = nearest(path.stem, names) or f" The shipped ones are {', '.join(names)}."
    raise FileNotFoundError(f"Config '{text}' is neither a file nor a shipped config's name.{hint}")
