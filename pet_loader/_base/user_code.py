"""Tells our classes and methods from users', whose code a loader must run and not plan around.

The answer depends only on which objects were marked, never on a name or a module.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pet_loader.errors import ConfigError

Class = TypeVar("Class", bound=type)

_classes: set[type] = set()
_methods: set[Callable[..., Any]] = set()


def built_in(cls: Class) -> Class:
    """Marks a class as ours, with its bases and the methods they have now. Subclasses are not."""
    for base in cls.__mro__:
        if base not in _classes:
            _classes.add(base)
            _methods.update(filter(inspect.isfunction, vars(base).values()))
    return cls


def mark_public_classes(package: Mapping[str, Any]) -> None:
    """Marks the classes in a package's `__all__`. Its `__init__` passes `globals()`."""
    for name in package["__all__"]:
        if isinstance(package[name], type):
            built_in(package[name])


def is_users(thing: object) -> bool:
    """Tells whether an object's class is not one of ours. Any function counts as the user's."""
    return type(thing) not in _classes


def users_methods(thing: object, *names: str) -> list[str]:
    """Returns those of the named methods that the user has overridden or patched."""

    def is_replaced(name: str) -> bool:
        if name in getattr(thing, "__dict__", ()):
            return True
        method = getattr(type(thing), name, None)
        return method is not None and not (inspect.isfunction(method) and method in _methods)

    return [name for name in names if is_replaced(name)]


def behaves_as(thing: object, kind: type, *names: str) -> bool:
    """Tells whether an object is of a kind, and the named methods are still ours."""
    return isinstance(thing, kind) and not users_methods(thing, *names)


def refuse_uncalled(thing: object, hooks: Sequence[str], upstream: str, instead: str) -> None:
    """Raises an error if the user has overridden one of upstream's members that we never read.

    One that another of the user's methods names is the user's own helper.
    """
    for hook in users_methods(thing, *hooks):
        bases = (base for base in type(thing).__mro__ if base not in _classes)
        others = [member for base in bases for key, member in vars(base).items() if key != hook]
        if not any(hook in each.__code__.co_names for each in filter(inspect.isfunction, others)):
            raise ConfigError(
                f"{type(thing).__name__} overrides {hook}, which {upstream} uses and this loader "
                f"does not. {instead}",
                record=hook,
            )
