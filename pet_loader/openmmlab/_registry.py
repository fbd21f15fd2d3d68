"""Finds classes by the `type` of a config dict."""

import contextlib
import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pet_loader.config._tree import nearest
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab import _scope

_PREFIX = re.compile(r"^(mmengine|mmcv|mmagic|mmdet3d)\.")

_CORE = "pet_loader.openmmlab"
_GENERATIVE = "pet_loader.generative"
_POINTCLOUD = "pet_loader.pointcloud"
_MMDET = "pet_loader._mmdet"
_MMPOSE = "pet_loader._mmpose"
# The packages whose types a scope sees, the first one winning.
_PACKAGES: dict[str | None, tuple[str, ...]] = {
    None: (_CORE, _GENERATIVE, _POINTCLOUD),
    "mmengine": (_CORE, _GENERATIVE, _POINTCLOUD),
    "mmagic": (_GENERATIVE, _CORE),
    "mmdet3d": (_POINTCLOUD, _CORE),
    "mmdet": (_MMDET, _CORE),
    "mmpose": (_MMPOSE, _CORE),
}


class NotBuiltIn(ConfigError):
    """A constructor's refusal of a setting that upstream has. An installed toolbox takes over."""


class Registry:
    """A table of classes, or other callables, by name."""

    def __init__(self, name: str):
        self.name = name
        self._modules: dict[str, Any] = {}
        # The names of our own classes, by the package that exports them. A config names them
        # before the program has imported that package, so it is imported on first use.
        self._built_in: dict[str, list[str]] = {}
        self._name_in_toolboxes: str | None = None
        self._holds_planned_types = False

    def __contains__(self, name: object) -> bool:
        return name in self._names(None)

    def __len__(self) -> int:
        return len(self._names(None))

    def __repr__(self) -> str:
        return f"Registry({self.name!r}, {sorted(self._names(None))})"

    def get(self, name: str) -> Any:
        """Returns the class of a name, or None. A scope such as "mmagic." may precede it."""
        return self._find(name if name in self else _PREFIX.sub("", name), None)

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
        named_scope = arguments.pop("_scope_", None)
        if "type" not in arguments:
            message = f"The {self.name} config {dict(cfg)!r} has no 'type'."
            raise with_kind(KeyError(message), "config")
        kind = arguments.pop("type")
        if not isinstance(kind, str) and not callable(kind):
            message = f"The 'type' of a {self.name} is a name or a class, got {kind!r}."
            raise with_kind(TypeError(message), "config")
        scope = _scope.current_scope()
        if scope is None:
            maker = self.get(kind) if isinstance(kind, str) else kind
            return self._call(maker, kind, arguments, None)
        if scope in _scope.PLANNED_SCOPES and self._holds_planned_types:
            return self._build_ours(named_scope or scope, kind, arguments)
        with _scope.building_for(named_scope or scope):
            return self._build_in_scope(named_scope or scope, kind, arguments)

    def _build_ours(self, scope: str, kind: Any, arguments: dict[str, Any]) -> Any:
        """Builds our class for the toolbox's, or raises `NotBuiltIn`."""
        prefix, _, name = (
            kind.rpartition(".") if isinstance(kind, str) else ("", "", _name_of(kind))
        )
        scope = prefix if prefix in _scope.PLANNED_SCOPES else scope
        ours = self._find(name, scope)
        if ours is None:
            hint = nearest(name, self._names(scope))
            raise NotBuiltIn(f"The {self.name} {name} is not built in.{hint}", record=name)
        theirs = kind
        if isinstance(kind, str) and _scope.is_installed(scope):
            theirs = _scope.toolbox_registry(scope, str(self._name_in_toolboxes)).get(name) or kind
        is_shipped = isinstance(theirs, str) or _scope.is_shipped(scope, name, theirs)
        if name in self._modules or not is_shipped:
            raise NotBuiltIn(f"The {self.name} {name} is your own.", record=name)
        if unknown := [key for key in arguments if key not in inspect.signature(ours).parameters]:
            hint = nearest(unknown[0], _parameters(ours))
            raise NotBuiltIn(f"{name}'s {unknown[0]} is not built in.{hint}", record=unknown[0])
        if lacking := [key for key in _required(ours) if key not in arguments]:
            raise ConfigError(f"{name} needs {lacking[0]}.", record=lacking[0])
        return ours(**arguments)

    def _with_own_classes(self, cfg: Any) -> Any:
        """Returns a config for a toolbox, in which the names that users gave us are classes."""
        if isinstance(cfg, list | tuple):
            return type(cfg)(map(self._with_own_classes, cfg))
        if not isinstance(cfg, Mapping):
            return cfg
        plain = {key: self._with_own_classes(value) for key, value in cfg.items()}
        is_users = isinstance(cfg.get("type"), str) and cfg["type"] in self._modules
        return plain | {"type": self._modules[cfg["type"]]} if is_users else plain

    def _build_in_scope(self, scope: str, kind: Any, arguments: dict[str, Any]) -> Any:
        """Builds our class for the toolbox's, or else has the installed toolbox build its own."""
        if isinstance(kind, str) and kind in self._modules:
            return self._call(self._modules[kind], kind, arguments, scope)
        name = kind.removeprefix(f"{scope}.") if isinstance(kind, str) else _name_of(kind)
        ours = self._find(name, scope)
        if self._name_in_toolboxes is None or not _scope.is_installed(scope):
            return self._call(ours if isinstance(kind, str) else kind, kind, arguments, scope)
        registry = _scope.toolbox_registry(scope, self._name_in_toolboxes)
        theirs = registry.get(kind) if isinstance(kind, str) else kind
        if theirs is None or theirs is ours:
            return self._call(ours, kind, arguments, scope)
        if ours is not None and _scope.is_shipped(scope, name, theirs):
            with contextlib.suppress(NotBuiltIn):
                return self._call(ours, name, arguments, scope)
        return registry.build({**arguments, "type": theirs, "_scope_": scope})

    def _names(self, scope: str | None) -> set[str]:
        packages = _PACKAGES.get(scope, (_CORE,))
        return set(self._modules).union(*(self._built_in.get(package, ()) for package in packages))

    def _find(self, name: str, scope: str | None) -> Any:
        if name in self._modules:
            return self._modules[name]
        for package in _PACKAGES.get(scope, (_CORE,)):
            if name in self._built_in.get(package, ()):
                return getattr(importlib.import_module(package), name)
        return None

    def _call(self, maker: Any, kind: Any, arguments: dict[str, Any], scope: str | None) -> Any:
        if maker is None:
            names = sorted(self._names(scope))
            hint = nearest(kind, names) or f" The known ones are {', '.join(names)}."
            message = f"{kind} is not in the {self.name} registry.{hint}"
            if self._name_in_toolboxes is not None:
                message += _advice_on_toolbox(scope)
            raise with_kind(KeyError(message), "config")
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


def _required(maker: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(maker).parameters.items()
    return [name for name, each in parameters if each.default is each.empty]


def _name_of(maker: Callable[..., Any]) -> str:
    return getattr(maker, "__name__", "")


def _advice_on_toolbox(scope: str | None) -> str:
    if scope is None:
        return (
            " A config of mmdet or mmpose needs build_dataloader's scope. With a scope, other "
            "types are taken from the installed toolbox."
        )
    if _scope.is_installed(scope):
        return f" Nor has {scope} registered it."
    return f" Other types are taken from {scope}, which is not installed."


def _registry(
    name: str, names_by_package: Mapping[str, str], in_toolboxes: str | None = None
) -> Registry:
    registry = Registry(name)
    registry._built_in = {package: names.split() for package, names in names_by_package.items()}
    registry._name_in_toolboxes = in_toolboxes
    return registry


TRANSFORMS = _registry(
    "transform",
    {
        _CORE: "Compose RandomChoice",
        _GENERATIVE: "LoadImageFromFile LoadPairedImageFromFile Resize Flip RandomTransposeHW "
        "NumpyPad Crop FixedCrop PairedRandomCrop ModCrop CropLike CenterCropLongEdge "
        "RandomCropLongEdge RandomNoise SetValues CopyValues FormatTrimap KeyMapper "
        "TransformBroadcaster PackInputs",
        _POINTCLOUD: "LoadPointsFromFile LoadAnnotations3D PointSegClassMapping PointSample "
        "RandomFlip3D GlobalRotScaleTrans PointShuffle PointsRangeFilter LaserMix PolarMix "
        "Pack3DDetInputs",
        _MMDET: "LoadImageFromFile LoadAnnotations Resize FixScaleResize RandomResize "
        "RandomChoiceResize RandomFlip Pad RandomCrop MinIoURandomCrop Expand FilterAnnotations "
        "PhotoMetricDistortion YOLOXHSVRandomAug Mosaic CachedMosaic MixUp CachedMixUp "
        "RandomAffine RandomChoice RandomApply PackDetInputs",
        _MMPOSE: "LoadImage GetBBoxCenterScale RandomFlip RandomHalfBody RandomBBoxTransform "
        "TopdownAffine YOLOXHSVRandomAug Albumentation GenerateTarget PackPoseInputs",
    },
    "TRANSFORMS",
)
DATASETS = _registry(
    "dataset",
    {
        _CORE: "BaseDataset ConcatDataset RepeatDataset",
        _GENERATIVE: "BasicImageDataset BasicConditionalDataset ImageNet PairedImageDataset "
        "UnpairedImageDataset AdobeComp1kDataset CIFAR10",
        _POINTCLOUD: "Seg3DDataset SemanticKittiDataset",
        _MMDET: "CocoDataset LVISV1Dataset MultiImageMixDataset ConcatDataset",
        _MMPOSE: "CocoDataset",
    },
    "DATASETS",
)
CODECS = _registry(
    "codec",
    {
        _MMPOSE: "MSRAHeatmap UDPHeatmap MegviiHeatmap SimCCLabel RegressionLabel "
        "IntegralRegressionLabel"
    },
    "KEYPOINT_CODECS",
)
for _each in TRANSFORMS, DATASETS, CODECS:
    _each._holds_planned_types = True
DATA_SAMPLERS = _registry(
    "sampler",
    {_CORE: "DefaultSampler InfiniteSampler", _MMDET: "AspectRatioBatchSampler"},
    "DATA_SAMPLERS",
)
MODELS = _registry("model", {_GENERATIVE: "DataPreprocessor MattorPreprocessor"})
