"""Lists the public names with their signatures. After a deliberate change, run:

.venv/bin/python tests/support/public_names.py
"""

import importlib
import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path

import pet_loader
from pet_loader.transforms import Draws, Scene

PINNED = Path(__file__).parents[1] / "public_names.txt"


def public_modules():
    names = [module.name for module in pkgutil.walk_packages(pet_loader.__path__, "pet_loader.")]
    return [importlib.import_module(name) for name in ["pet_loader", *names] if "._" not in name]


def public_names():
    """Returns a line for each public name, and one for each public member of a class."""
    lines, homes = [], {}
    for module in public_modules():
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not (inspect.isclass(value) or inspect.isfunction(value)):
                lines.append(f"{path}: {type(value).__name__}")
            elif (home := homes.setdefault(value, path)) != path:
                lines.append(f"{path} = {home}")
            else:
                lines += _of_class(path, value) if inspect.isclass(value) else [_call(path, value)]
    return lines


def _of_class(path, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pet_loader")]
    members = {name: value for base in reversed(ours) for name, value in vars(base).items()}
    makers = [members[name] for name in ("__init__", "__new__") if name in members]
    lines = [_call(path, makers[0], skipped=1) if makers else path]
    if issubclass(kind, pet_loader.Loader | Scene | Draws):  # only the loader makes these
        lines = [path]
    if issubclass(kind, BaseException):
        public = [base.__name__ for base in kind.__bases__ if base.__name__[0] != "_"]
        lines = [f"{path} < {', '.join(public)}"]
    protocols = "__call__", "__contains__", "__enter__", "__getitem__", "__iter__", "__len__"
    for name in sorted(name for name in members if name[0] != "_" or name in protocols):
        value = members[name]
        if inspect.isroutine(value) and not isinstance(value, cached_property):
            is_static = isinstance(value, staticmethod)
            lines.append(
                _call(f"{path}.{name}", value, skipped=int(not is_static or name[0] == "_"))
            )
        else:
            lines.append(f"{path}.{name}")
    return lines


def _call(path, function, skipped=0):
    """Returns a call's form. Annotations are left out: their text differs between versions."""
    parameters = [*inspect.signature(getattr(function, "__func__", function)).parameters.values()]
    bare = inspect.Signature(
        [parameter.replace(annotation=parameter.empty) for parameter in parameters[skipped:]]
    )
    return path + re.sub(r" at 0x\w+| from '[^']*'", "", str(bare))


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_names()))
