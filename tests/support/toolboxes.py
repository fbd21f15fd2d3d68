"""Imports OpenMMLab's real toolboxes, without the packages that only their other tasks need.

    import_toolbox("mmdet3d")
    from mmdet3d.datasets import LaserMix

While a toolbox is imported, its own `import numba` and the like get an inert module. No other
package sees those, and `sys.modules` does not keep them.
"""

import builtins
import importlib
import importlib.util
import os
import sys
import warnings
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest

_TOOLBOXES = {"mmagic", "mmcv", "mmdet", "mmdet3d", "mmpose"}
_INERT = {
    *("albumentations", "controlnet_aux", "diffusers", "einops", "imageio", "lpips", "requests"),
    *("lyft_dataset_sdk", "numba", "nuscenes", "pandas", "pyquaternion", "resize_right"),
    *("accelerate", "transformers", "trimesh", "xformers"),
    *("munkres", "xtcocotools"),
}
_PARTS = "datasets", "engine", "evaluation", "models", "structures", "visualization"


class _InertType(type):
    """A class that can be subclassed, used in annotations, and called as a decorator."""

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _InertType(name, (), {})

    def __call__(cls, *arguments, **options):
        if cls.__module__ != __name__:  # a toolbox's subclass
            return super().__call__(*arguments, **options)
        is_decorating = len(arguments) == 1 and callable(arguments[0])
        return arguments[0] if is_decorating else cls


class _InertModule(ModuleType):
    __version__ = "99.0.0"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _InertType(name, (Warning,) if name.endswith("Warning") else (), {})


class _CompiledOps(ModuleType):
    """`mmcv._ext`, whose operators mmcv-lite lacks."""

    def __init__(self, name):
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, None)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def operator(*arguments, **options):
            raise NotImplementedError(f"Only a compiled mmcv has {name}.")

        return operator


def _evaluation(truth, found, kind, sigmas, use_area):
    """pycocotools' `COCOeval`, with the arguments of xtcocotools'."""
    from pycocotools.cocoeval import COCOeval

    evaluation = COCOeval(truth, found, kind)
    evaluation.params.kpt_oks_sigmas = np.array(sigmas)
    return evaluation


def _is_inert(module, importers_globals):
    importer = importers_globals.get("__name__", "").partition(".")[0]
    if (importer, module) == ("mmagic", "mmdet.apis"):  # seconds, for one transform
        return True
    if importer == "mmpose" and module.startswith("mmpose.apis"):  # it needs pkg_resources
        return True
    if (importer, module) == ("mmpose", "albumentations"):
        return False
    return importer in _TOOLBOXES and module.partition(".")[0] in _INERT


@cache
def import_toolbox(name):
    """Returns a toolbox with all its types registered, or skips the test if it is not installed."""
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed", allow_module_level=True)
    real_import, real_import_module = builtins.__import__, importlib.import_module

    def import_statement(module, globals=None, locals=None, fromlist=(), level=0):
        if module == "xtcocotools.coco":  # a fork, which NumPy 2 does not load
            module = "pycocotools.coco"
        if module == "xtcocotools.cocoeval":
            return SimpleNamespace(COCOeval=_evaluation)
        if not level and _is_inert(module, globals or {}):
            return _InertModule(module)
        return real_import(module, globals, locals, fromlist, level)

    def import_module(module, package=None):
        if _is_inert(module, sys._getframe(1).f_globals):
            return _InertModule(module)
        return real_import_module(module, package)

    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks PyPI for a newer release
    sys.modules.setdefault("mmcv._ext", _CompiledOps("mmcv._ext"))
    with (
        mock.patch("builtins.__import__", import_statement),
        mock.patch("importlib.import_module", import_module),
        mock.patch.object(np, "bool8", np.bool_, create=True),  # MMagic predates NumPy 2
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for part in _PARTS:
            importlib.import_module(f"{name}.{part}")
    return sys.modules[name]


@contextmanager
def default_scope(name):
    """Imports a toolbox and makes it mmengine's default scope. Undoes what a Runner leaves."""
    import_toolbox(name)
    from mmengine.registry import DefaultScope

    with mock.patch.dict(DefaultScope._instance_dict, clear=True):
        DefaultScope.get_instance(name, scope_name=name)
        yield


def shipped_config(toolbox, name):
    """Returns a config of a toolbox's wheel, by its path under `configs`."""
    from mmengine import Config

    return Config.fromfile(configs_of(toolbox) / name, import_custom_modules=False)


def configs_of(toolbox):
    return Path(import_toolbox(toolbox).__file__).parent / ".mim/configs"
