"""The toolbox whose config is being built, and what an installed one lends us."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

# The steps of these are only planned, and cannot be mixed with the toolbox's. So a dataset is ours
# with all of its pipeline, or else the toolbox's.
PLANNED_SCOPES = "mmdet", "mmpose"
SCOPES = "mmagic", "mmdet3d", *PLANNED_SCOPES, "mmengine"

_current: ContextVar[str | None] = ContextVar("scope", default=None)


@contextmanager
def building_for(scope: str | None) -> Iterator[None]:
    """Makes the registries, and the steps that are built meanwhile, belong to a toolbox."""
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def current_scope() -> str | None:
    """Returns the toolbox whose config is being built in this thread, if any."""
    return _current.get()


def is_installed(scope: str | None) -> bool:
    """Tells whether there is a scope, and its toolbox can be found with what it needs."""
    needed = [scope, "mmcv", "mmcv._ext"] if scope in PLANNED_SCOPES else [scope]
    return all(
        name is not None and (sys.modules.get(name) or importlib.util.find_spec(name))
        for name in needed
    )


def installed_scope() -> str | None:
    """Returns the current scope if its toolbox is installed."""
    scope = current_scope()
    return scope if is_installed(scope) else None


@cache
def toolbox_class(path: str) -> Any:
    """Imports a class of an installed toolbox, such as "mmagic.structures.DataSample"."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def toolbox_registry(scope: str, name: str) -> Any:
    """Returns an installed toolbox's registry, such as "TRANSFORMS", or else mmengine's."""
    registries = importlib.import_module(f"{scope}.registry")
    return getattr(registries if hasattr(registries, name) else sys.modules["mmengine"], name)


def is_shipped(scope: str, name: str, maker: object) -> bool:
    """Tells whether a class comes with the toolbox, and is no user's class of the same name."""
    packages = f"{scope}.datasets", f"{scope}.datasets.transforms", f"{scope}.codecs"
    packages_of_all = "mmcv.transforms", "mmengine.dataset"
    return any(
        getattr(sys.modules.get(package), name, None) is maker
        for package in (*packages, *packages_of_all)
    )
