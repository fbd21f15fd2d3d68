"""Tells our classes from users', whose code a loader must not plan around."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)

_built_in: set[type] = set()


def built_in(cls: Class) -> Class:
    """Marks a class, and the bases that it brings along, as ours. Its subclasses are not."""
    _built_in.update(cls.__mro__)
    return cls


def is_users(thing: object) -> bool:
    """Tells whether an object's class is one that we did not mark, as that of any function is."""
    return type(thing) not in _built_in


def users_methods(thing: object, *names: str) -> list[str]:
    """Returns the methods, among these, that the user has replaced on an object or its class."""

    def is_replaced(name: str) -> bool:
        owner = next((cls for cls in type(thing).__mro__ if name in vars(cls)), object)
        return name in getattr(thing, "__dict__", ()) or owner not in _built_in

    return list(filter(is_replaced, names))
