"""Finds classes by the `type` of a config dict."""

import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pet_loader.config._tree import nearest
from pet_loader.errors import with_kind

_SCOPE = re.compile(r"^(mmengine|mmcv|mmagic|mmdet3d)\.")


class Registry:
    """A table of classes, or other callables, by name."""

    def __init__(self, name: str):
        self.name = name
        self._modules: dict[str, Any] = {}
        # Our own classes, with the package that exports each. A config names them before the
        # program has imported that package, so it is imported on first use.
        self._packages: dict[str, str] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._modules or name in self._packages

    def __len__(self) -> int:
        return len(self._packages | self._modules)

    def __repr__(self) -> str:
        return f"Registry({self.name!r}, {sorted(self._packages | self._modules)})"

    def get(self, name: str) -> Any:
        """Returns the class of a name, or None. A scope such as "mmagic." may precede it."""
        name = name if name in self else _SCOPE.sub("", name)
        if name in self._modules or name not in self._packages:
            return self._modules.get(name)
        return getattr(importlib.import_module(self._packages[name]), name)

    def register_module(
        self, name: str | Sequence[str] | None = None, force: bool = False, module: Any = None
    ) -> Any:
        """Registers `module`, or without one returns a decorator that does.

        The name defaults to the class's own. One that is taken raises `KeyError` unless `force`.
        """
        if callable(name):
            raise TypeError("register_module must be called: write @REGISTRY.register_module().")

        def register(module: Any) -> Any:
            if not callable(module):
                raise TypeError(f"Only a class or function can be registered, got {module!r}.")
            names = [name] if isinstance(name, str) else name or [module.__name__]
            for new_name in names:
                if new_name in self and not force:
                    message = (
                        f"{new_name} is already in the {self.name} registry. Pass force=True to "
                        "replace it."
                    )
                    raise with_kind(KeyError(message), "config")
            self._modules.update(dict.fromkeys(names, module))
            return module

        return register if module is None else register(module)

    def build(self, cfg: Mapping[str, Any], default_args: Mapping[str, Any] | None = None) -> Any:
        """Calls what `cfg["type"]` names with the other keys. `default_args` fills absent ones."""
        if not isinstance(cfg, Mapping):
            message = f"A {self.name} config is a dict with a 'type', got {cfg!r}."
            raise with_kind(TypeError(message), "config")
        arguments = {**(default_args or {}), **cfg}
        arguments.pop("_scope_", None)
        if "type" not in arguments:
            message = f"The {self.name} config {dict(cfg)!r} has no 'type'."
            raise with_kind(KeyError(message), "config")
        kind = arguments.pop("type")
        maker = self.get(kind) if isinstance(kind, str) else kind
        if maker is None:
            names = sorted(self._packages | self._modules)
            hint = nearest(kind, names) or f" The known ones are {', '.join(names)}."
            message = f"{kind} is not in the {self.name} registry.{hint}"
            raise with_kind(KeyError(message), "config")
        if not callable(maker):
            message = f"The 'type' of a {self.name} is a name or a class, got {kind!r}."
            raise with_kind(TypeError(message), "config")
        try:
            return maker(**arguments)
        except TypeError as error:
            unknown = [key for key in arguments if f"keyword argument {key!r}" in str(error)]
            if not unknown:
                raise
            hint = nearest(unknown[0], _parameters(maker))
            message = f"{kind} has no setting {unknown[0]!r}.{hint}"
            raise with_kind(TypeError(message), "config") from error


def _parameters(maker: Callable[..., Any]) -> set[str]:
    """Returns the keywords of a callable and of its base classes, to which it may pass some."""
    makers = maker.__mro__[:-1] if isinstance(maker, type) else [maker]
    return {name for base in makers for name in inspect.signature(base).parameters}


def _registry(name: str, names_by_package: Mapping[str, str]) -> Registry:
    registry = Registry(name)
    for package, names in names_by_package.items():
        registry._packages |= dict.fromkeys(names.split(), package)
    return registry


_CORE = "pet_loader.openmmlab"
_GENERATIVE = "pet_loader.generative"
_POINTCLOUD = "pet_loader.pointcloud"

TRANSFORMS = _registry(
    "transform",
    {
        _CORE: "Compose",
        _GENERATIVE: "LoadImageFromFile Resize Crop Flip KeyMapper TransformBroadcaster PackInputs",
        _POINTCLOUD: "LoadPointsFromFile LoadAnnotations3D PointSegClassMapping PointSample "
        "RandomFlip3D GlobalRotScaleTrans PointShuffle PointsRangeFilter Pack3DDetInputs",
    },
)
DATASETS = _registry(
    "dataset",
    {
        _CORE: "BaseDataset",
        _GENERATIVE: "UnpairedImageDataset",
        _POINTCLOUD: "Seg3DDataset SemanticKittiDataset",
    },
)
DATA_SAMPLERS = _registry("sampler", {_CORE: "DefaultSampler InfiniteSampler"})
MODELS = _registry("model", {_GENERATIVE: "DataPreprocessor MattorPreprocessor"})
