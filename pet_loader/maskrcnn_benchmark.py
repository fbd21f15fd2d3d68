"""Feeds maskrcnn-benchmark's unmodified programs. In its `data/__init__.py`, write:

from pet_loader.maskrcnn_benchmark import make_data_loader
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pet_loader._pet.adapter import ClassAdapter
from pet_loader._pet.benchmark_datasets import LOG, twin_of
from pet_loader._pet.build_loader import make_test_data_loader, make_train_data_loader
from pet_loader._pet.build_transforms import build_transforms
from pet_loader.config._keys import KEYS
from pet_loader.config._relatives import MASKRCNN_BENCHMARK
from pet_loader.config._tree import Config, assign, nearest, settings
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError

__all__ = ["make_data_loader"]


def make_data_loader(
    cfg: Any,
    is_train: bool = True,
    is_distributed: bool = False,
    start_iter: int = 0,
    is_for_period: bool = False,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """Returns what maskrcnn-benchmark's function does, with our loaders in place of torch's.

    Batches hold its own classes, on `MODEL.DEVICE`, and `dataset` is its own dataset. Where that
    cannot be planned, its own loader is returned, with the reason in `off_fast_path`.

    Args:
        overrides: Keys of ours that its config has no room for, such as `{"MISC.SEED": 7}`.

    The other arguments are those of `pet_loader.make_data_loader`.
    """
    ours = _settings(cfg, overrides or {})
    placement: dict[str, Any] = {"device": cfg.MODEL.DEVICE, "adapter": _adapter()}
    if not is_distributed:
        placement |= {"rank": 0, "world_size": 1}
    catalog = _theirs("utils.imports.import_file")(
        "maskrcnn_benchmark.config.paths_catalog", cfg.PATHS_CATALOG, True
    ).DatasetCatalog

    def replaced(loader: Any, names: list[str]) -> Any:
        try:
            if not is_train and cfg.TEST.BBOX_AUG.ENABLED:
                raise OffFastPath("TEST.BBOX_AUG resizes and mirrors PIL images itself")
            entries = [catalog.get(name) for name in names]
            twin = twin_of(loader.dataset, entries, ours, build_transforms(ours, is_train))
        except OffFastPath as reason:
            message = "Using maskrcnn-benchmark's own loader, off the fast path, because %s."
            LOG.warning(message, reason)
            loader.off_fast_path = str(reason)
            return loader
        if is_train:
            fast = make_train_data_loader(ours, twin, start_iter + 1, **placement)
        else:
            fast = make_test_data_loader(ours, twin, **placement)
        vars(fast)["dataset"] = loader.dataset  # its evaluation goes by the dataset's class
        return fast

    build = _theirs("data.build.make_data_loader")
    built = build(cfg, is_train, is_distributed, start_iter, is_for_period)
    names = list(cfg.DATASETS.TRAIN if is_train else cfg.DATASETS.TEST)
    if is_train or is_for_period:
        return replaced(built, names)
    return [replaced(loader, [name]) for loader, name in zip(built, names, strict=True)]


def _settings(cfg: Any, overrides: Mapping[str, Any]) -> Config:
    tree = settings(cfg)
    for key, value in overrides.items():
        if key not in KEYS:
            raise ConfigError(f"Unknown key in overrides: {key}.{nearest(key, KEYS)}", record=key)
        if (name := MASKRCNN_BENCHMARK.name_of(key)) != key:
            raise ConfigError(f"In a maskrcnn-benchmark config, set {name}, not {key}.", record=key)
        assign(tree, key, value)
    return settings(tree)


def _adapter() -> ClassAdapter:
    return ClassAdapter(
        image_list=_theirs("structures.image_list.ImageList"),
        box_list=_theirs("structures.bounding_box.BoxList"),
        keypoints=_theirs("structures.keypoint.PersonKeypoints"),
        segmentation_mask=_theirs("structures.segmentation_mask.SegmentationMask"),
    )


def _theirs(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(f"maskrcnn_benchmark.{module}"), member)
