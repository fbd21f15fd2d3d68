"""Builds datasets from a config and the catalog."""

import copy
import re
import stat
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pet_loader import catalog
from pet_loader._base import locations
from pet_loader._base.checks import dataset_names
from pet_loader._io import storage
from pet_loader._io.on_threads import read_timeout
from pet_loader._io.storage.archives import status_as_file
from pet_loader._pet.build_transforms import build_transforms
from pet_loader.config._tree import Config, nearest, settings
from pet_loader.datasets import (
    CifarDataset,
    COCODataset,
    COCOInstanceDataset,
    ConcatDataset,
    ImageFolderDataset,
)
from pet_loader.datasets._options import block
from pet_loader.datasets._same_labels import warn_of_shifted_labels
from pet_loader.datasets._shards import ShardedImages, names_shards
from pet_loader.errors import ConfigError, DataWarning, with_kind

_COCO_DOWNLOAD = re.compile(r"/(([a-z]+\d{4})|annotations/\w+(\d{4})\.json)$")
_CLASSES: dict[str, Any] = {
    "coco_dataset": COCODataset,
    "coco_instance_dataset": COCOInstanceDataset,
    "image_folder_dataset": ImageFolderDataset,
    "cifar_dataset": CifarDataset,
}
_ENTRY_KEYS = catalog._IM_DIR, catalog._ANN_FN, catalog._ANN_TYPES, catalog._ANN_FIELDS


def build_dataset(cfg: Any, is_train: bool = True) -> Any:
    """Returns the dataset that `TRAIN.DATASETS` or `TEST.DATASETS` names, with its transforms.

    Several names give a `ConcatDataset`.
    """
    cfg = settings(cfg)
    datasets = build_each(cfg, is_train, filtered=is_train)
    if is_train and (warning := lack_of_targets(cfg)):
        warnings.warn(warning, stacklevel=2)
    if not is_train:
        compare_with_training(cfg, datasets)
    return datasets[0] if len(datasets) == 1 else ConcatDataset(datasets)


def lack_of_targets(cfg: Config) -> DataWarning | None:
    """Returns a warning if a config would train on a COCO file without its annotations."""
    if _annotation_types(cfg.MODEL) or not cfg.DATA.DATASET_TYPE.startswith("coco"):
        return None
    message = (
        "No annotation type is switched on, so training gets no annotations. Set MODEL.HAS_BOX, "
        "HAS_MASK, HAS_KEYPOINTS, HAS_PARSING, HAS_SEMSEG or HAS_UV to true."
    )
    return DataWarning(message, kind="no-targets", record="MODEL")


def compare_with_training(cfg: Config, tested: list[Any]) -> None:
    """Warns of test folders whose class numbers differ from the first training set's."""
    names = cfg.TRAIN.DATASETS
    if cfg.DATA.DATASET_TYPE != "image_folder_dataset" or not names:
        return
    if (entry := _known_entries(cfg).get(names[0])) is not None:
        source = entry[catalog._IM_DIR], entry[catalog._ANN_FN], entry[catalog._ANN_FIELDS]
        with read_timeout(cfg.DATA.TIMEOUT):
            for dataset in (each for each in tested if isinstance(each, ImageFolderDataset)):
                warn_of_shifted_labels(dataset, *source)


def build_each(cfg: Config, is_train: bool, *, filtered: bool) -> list[Any]:
    """Returns each named dataset. `filtered` leaves out empty images and boxes."""
    phase = "TRAIN" if is_train else "TEST"
    names, key = cfg[phase].DATASETS, f"{phase}.DATASETS"
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        error = TypeError(f"dataset_list should be a list of strings, got {names}.")
        raise with_kind(error, "config", record=key)
    if not names:
        raise ConfigError(f"{key} is empty: name at least one dataset.", record=key)
    ann_types = _annotation_types(cfg.MODEL)
    known = _known_entries(cfg)
    entries = [_checked_entry(name, known, ann_types) for name in names]

    transforms = build_transforms(cfg, is_train)
    form = cfg.DATA.FORMAT
    formats = {
        "mask": {"mask_format": form.MASK},
        "semseg": {"semseg_format": form.SEMSEG, "label_format": form.SEMSEG_LABEL},
        "parsing": {"semseg_format": form.SEMSEG},
    }
    datasets = []
    for entry in entries:
        fields = copy.deepcopy(entry[catalog._ANN_FIELDS])
        for kind in ann_types & formats.keys():
            fields[kind] = {**block(fields, kind), **formats[kind]}
        if "semseg" in ann_types:
            fields["semseg"].setdefault("ignore_label", cfg.TRAIN.RANDOM_CROP.IGNORE_LABEL)
        dataset_class = _CLASSES[cfg.DATA.DATASET_TYPE]
        if dataset_class is ImageFolderDataset and names_shards(entry[catalog._IM_DIR]):
            dataset_class = ShardedImages
        with read_timeout(cfg.DATA.TIMEOUT):
            dataset = dataset_class(
                entry[catalog._IM_DIR],
                entry[catalog._ANN_FN],
                ann_types,
                fields,
                transforms=transforms,
                is_train=is_train,
                filter_invalid_ann=filtered,
                filter_empty_ann=filtered and cfg.DATA.FILTER.EMPTY,
                filter_crowd_ann=cfg.DATA.FILTER.CROWD,
                min_keypoints=cfg.DATA.FILTER.MIN_KEYPOINTS if filtered else None,
                bbox_file=cfg.TEST.INSTANCE_BBOX_FILE,
                image_thresh=cfg.TEST.IMAGE_THRESH,
                mosaic_prob=cfg.TRAIN.MOSAIC_PROB if is_train else 0.0,
                to_remove=cfg.DATA.TO_REMOVE,
                exif_orientation=cfg.DATA.EXIF_ORIENTATION,
            )
        datasets.append(dataset)
    return datasets


def _annotation_types(model: Config) -> set[str]:
    if model.HAS_PANOSEG:
        error = NotImplementedError("MODEL.HAS_PANOSEG, for a PANOSEG head, is not supported.")
        raise with_kind(error, "config", record="MODEL.HAS_PANOSEG")
    flags = {
        "cls": model.HAS_CLS,
        "bbox": model.HAS_BOX,
        "mask": model.HAS_MASK,
        "keypoints": model.HAS_KEYPOINTS,
        "parsing": model.HAS_PARSING,
        "semseg": model.HAS_SEMSEG,
        "uv": model.HAS_UV,
    }
    return {kind for kind, wanted in flags.items() if wanted}


def _known_entries(cfg: Config) -> dict[str, Any]:
    from_config = {name: _config_entry(name, entry) for name, entry in cfg.DATA.CATALOG.items()}
    return catalog._entries(cfg.DATA.ROOT) | from_config


def _config_entry(name: str, entry: Any) -> dict[str, Any]:
    def refusal(problem: str) -> ConfigError:
        return ConfigError(f"DATA.CATALOG.{name} {problem}", record=f"DATA.CATALOG.{name}")

    if not isinstance(entry, Mapping):
        raise refusal(f"takes the keys {', '.join(_ENTRY_KEYS)}, got {entry!r}.")
    if unknown := [key for key in entry if key not in _ENTRY_KEYS]:
        raise refusal(f"has an unknown key: {unknown[0]}.{nearest(unknown[0], _ENTRY_KEYS)}")
    for key in catalog._IM_DIR, catalog._ANN_TYPES:
        if entry.get(key) is None:
            raise refusal(f"lacks {key}.")
    types = dataset_names(entry[catalog._ANN_TYPES])
    try:
        return catalog._entry(**{catalog._ANN_FN: None, **entry, catalog._ANN_TYPES: types})
    except TypeError as error:
        raise refusal(f"has a value of the wrong type: {error}.") from None


def _checked_entry(name: str, known: dict[str, Any], ann_types: set[str]) -> dict[str, Any]:
    if name not in known:
        hint = nearest(name, known) or " Add it with register_dataset, or under DATA.CATALOG."
        raise ConfigError(f"Unknown dataset name: {name}.{hint}")
    entry = known[name]
    images, annotations = map(_or_zipped, (entry[catalog._IM_DIR], entry[catalog._ANN_FN]))
    entry = entry | {catalog._IM_DIR: images, catalog._ANN_FN: annotations}
    if not (names_shards(images) or storage.isdir(images)):
        error = NotADirectoryError(f"Im dir '{images}' not found.{storage.instead(images)}")
        error.add_note(
            "Built-in datasets lie under DATA.ROOT, or else under PET_DATA_DIR or ./data."
        )
        raise with_kind(error, "not-found", path=images)
    needs_file = annotations or "cls" not in entry[catalog._ANN_TYPES]  # class folders need none
    if needs_file and not storage.isfile(annotations):
        hint = storage.instead(annotations)
        missing = FileNotFoundError(f"Ann file '{annotations}' not found.{hint}")
        raise with_kind(missing, "not-found", path=annotations)
    if lacking := ann_types - set(entry[catalog._ANN_TYPES]):
        raise ConfigError(f"{name} does not support annotation types: {lacking}.")
    return entry


def _or_zipped(path: str) -> str:
    """Returns where a folder or file of COCO's lies if its download is not unpacked."""
    if (match := _COCO_DOWNLOAD.search(path)) is None or any(locations.containers(path)):
        return path
    inner, split, year = match.groups()
    archive = f"{split}.zip" if split else f"annotations_trainval{year}.zip"
    zipped = f"{path[: match.start(1)]}{archive}"
    with suppress(OSError):  # whatever is wrong is then reported for the path itself
        if not storage.exists(path) and stat.S_ISREG(status_as_file(zipped).st_mode):
            return f"{zipped}/{inner}"
    return path
