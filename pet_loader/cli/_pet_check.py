"""`pet-loader check` for Pet's configs."""

import copy
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pet_loader import ConfigError, DataWarning, Loader, build_transforms
from pet_loader._io.findings import Note
from pet_loader._io.on_threads import read_timeout
from pet_loader._io.records import summary
from pet_loader._pet.build_dataset import build_each, lack_of_targets
from pet_loader.cli._geometry_warnings import geometry_warnings
from pet_loader.cli._label_warnings import Labels, label_warnings, read_files
from pet_loader.cli._padding import measure_padding
from pet_loader.cli._pet_tiles import semantic_names
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.config._tree import Config
from pet_loader.datasets import ConcatDataset
from pet_loader.datasets._coco_base import IndexedDataset


def check_pet(report: Report, cfg: Config, loader_of: Callable[[Any, bool], Loader]) -> None:
    """Checks the datasets of both phases. A fault in one thing does not hide the others'.

    Args:
        report: Gets the findings.
        cfg: The complete settings.
        loader_of: Builds the loader of a dataset, for training or not.
    """
    firsts = []
    for phase in "TRAIN", "TEST":
        phase_cfg, training = copy.deepcopy(cfg), phase == "TRAIN"
        usable = False
        with report.catching("config"):
            build_transforms(phase_cfg, training)
            usable = True
        if not usable:  # the datasets can still be checked without transforms
            phase_cfg[phase].TRANSFORMS = []
        phase_cfg.DATA.PIXEL_MEAN = [0.0] * 3  # or each dataset would repeat any warning about it
        built = [_check_named(report, phase_cfg, phase, name) for name in cfg[phase].DATASETS]
        datasets = [dataset for dataset in built if dataset is not None]
        firsts += datasets[:1]
        if training and datasets and (lack := lack_of_targets(cfg)):
            report.add("config", "error", lack)
        if datasets:
            with report.catching(phase):
                joined = datasets[0] if len(datasets) == 1 else ConcatDataset(datasets)
                if usable:
                    measure_padding(report, phase, loader_of(joined, training))
    if not cfg.TRAIN.DATASETS and not cfg.TEST.DATASETS:
        error = ConfigError("TRAIN.DATASETS and TEST.DATASETS are both empty.")
        report.add("config", "error", error)
    if len(firsts) == 2 and not any(getattr(first, "_labels_are_ids", False) for first in firsts):
        _compare_classes(report, *(first.classes for first in firsts))


def _check_named(report: Report, cfg: Config, phase: str, name: str) -> Any:
    """Checks one dataset, and returns it: without its faulty records, or None if it cannot be."""
    cfg, where, dataset = copy.deepcopy(cfg), f"{phase} {name}", None
    cfg[phase].DATASETS, training = [name], phase == "TRAIN"
    with report.catching(where), read_timeout(cfg.DATA.TIMEOUT):
        (dataset,) = build_each(cfg, training, filtered=training)
        check_files(report, where, dataset)
    return dataset


def check_files(report: Report, where: str, dataset: Any) -> None:
    """Reads all the files of one of our datasets."""
    check = _check_coco if isinstance(dataset, IndexedDataset) else _check_labelled_images
    check(report, where, dataset)


def _label_counts(dataset: Any) -> Counter[int]:
    return Counter(dataset._item_labels()[1].tolist())


def _check_labelled_images(report: Report, where: str, dataset: Any) -> None:
    read = sum(1 for _ in read_all(report, where, len(dataset), lambda i: dataset._item(i)[1]))
    dropped = getattr(dataset, "_dropped", ())
    contents = Contents(where=where, samples=len(dataset), files_read=read, dropped=dropped)
    names = () if getattr(dataset, "_labels_are_ids", False) else dataset.classes
    unit = "objects" if "bbox" in dataset._schema.kinds else "images"
    report.add_classes(contents, unit, _label_counts(dataset), names)


def _check_coco(report: Report, where: str, dataset: IndexedDataset) -> None:
    """Reads every image of the file once, also those that the dataset leaves out."""
    index, labels, read = dataset._index, Labels(), 0
    used = np.zeros(len(index.sizes_wh), bool)
    used[dataset._rows] = True
    for image_labels in read_all(report, where, len(used), partial(read_files, dataset), used.item):
        labels.add(image_labels)
        read += 1
    for warning in label_warnings(dataset, labels):
        report.add(where, "warning", warning)

    contents = Contents(
        where=where, samples=len(dataset), files_read=read, dropped=dataset._dropped
    )
    if dataset.ann_types == {"semseg"}:
        labels.pixels[dataset._schema.ignore_label] = 0
        counts = {label: count for label, count in enumerate(labels.pixels.tolist()) if count}
        report.add_classes(contents, "pixels", counts, semantic_names(dataset))
        return
    report.add_classes(contents, "objects", _label_counts(dataset), dataset.classes)
    if index.annotated:
        for note in *geometry_warnings(index), *_images_without_objects(dataset, used):
            report.add(where, "warning", note.warning(dataset.ann_file))


def _images_without_objects(dataset: IndexedDataset, used: np.ndarray) -> list[Note]:
    index, notes = dataset._index, []
    bare = np.diff(index.object_starts) == 0
    if ids := index.image_ids.at(np.flatnonzero(bare)):
        fate = "; training leaves them out" if dataset.is_train and not used[bare].any() else ""
        notes.append(Note.about("no-objects", f"images have no annotations{fate}", ids))
    if dataset.is_train and (ids := index.image_ids.at(np.flatnonzero(~bare & ~used))):
        problem = "training leaves out images with only crowds, tiny boxes or few keypoints"
        notes.append(Note.about("no-objects", problem, ids))
    return notes


def _compare_classes(report: Report, trained: list[str], tested: list[str]) -> None:
    shifted = [name for label, name in enumerate(tested) if trained[label : label + 1] != [name]]
    if shifted:
        message = f"{summary('Test classes have other labels than in training', shifted)}."
        report.add("TEST", "warning", DataWarning(message, kind="class-lists", count=len(shifted)))
