"""`pet-loader check` for Pet's configs."""

import copy
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader import AnnotationError, ImageError, Loader, build_transforms, catalog
from pet_loader._build_dataset import _annotation_types, _config_entry, build_each
from pet_loader.cli._advice import Kind
from pet_loader.cli._doubts import doubt_boxes, doubt_keypoint_names
from pet_loader.cli._generated import scratch_folder
from pet_loader.cli._padding import measure_padding
from pet_loader.cli._pet_tiles import semantic_names
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._salvage import MOST_FAULTS, Salvage
from pet_loader.cli._scan import read_all
from pet_loader.config._tree import Config
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.datasets._coco_base import IndexedDataset
from pet_loader.datasets._json import summary
from pet_loader.datasets._label_files import semseg_needs_objects

_NO_OBJECTS = Kind("no-objects", "", "Nothing, if these images show nothing to learn.")
_UNSEARCHED = Kind("more-faults", "", "Mend the faults listed, and check again.")
_OTHER_CLASSES = Kind(
    "class-lists", "", "List the same categories, or give annotation_fields.cls.class_map."
)


def check_pet(report: Report, cfg: Config, loader_of: Callable[[Any, bool], Loader]) -> None:
    """Checks the datasets of both phases. A fault in one thing does not hide the others'.

    Args:
        report: Gets the findings.
        cfg: The complete settings.
        loader_of: Builds the loader of a dataset, for training or not.
    """
    firsts = []
    for phase in "TRAIN", "TEST":
        own, training, usable = copy.deepcopy(cfg), phase == "TRAIN", False
        with report.catching("config"):
            build_transforms(own, training)
            usable = True
        own[phase].TRANSFORMS = own[phase].TRANSFORMS if usable else []
        own.DATA.PIXEL_MEAN = [0.0] * 3  # its warning is noted already
        built = [_check_named(report, own, phase, name) for name in cfg[phase].DATASETS]
        datasets = [dataset for dataset in built if dataset is not None]
        firsts += datasets[:1]
        if datasets:
            with report.catching(phase):
                joined = datasets[0] if len(datasets) == 1 else ConcatDataset(datasets)
                if usable:
                    measure_padding(report, phase, loader_of(joined, training))
    if not cfg.TRAIN.DATASETS and not cfg.TEST.DATASETS:
        report.add("config", "error", "TRAIN.DATASETS and TEST.DATASETS are both empty.")
    if len(firsts) == 2 and not any(getattr(own, "_labels_are_ids", False) for own in firsts):
        _compare_classes(report, *(own.classes for own in firsts))


def _check_named(report: Report, cfg: Config, phase: str, name: str) -> Any:
    """Checks one dataset, and returns it: without its faulty records, or None if it cannot be."""
    cfg, where, renamed, dataset = copy.deepcopy(cfg), f"{phase} {name}", dict[str, str](), None
    cfg[phase].DATASETS, training = [name], phase == "TRAIN"
    with report.catching(where, renamed):
        try:
            with warnings.catch_warnings(record=True) as caught:
                (dataset,) = build_each(cfg, training, filtered=training)
        except (AnnotationError, ImageError):
            with scratch_folder() as scratch:
                if not _point_at_sound_copy(report, where, cfg, name, scratch, renamed):
                    raise
                (dataset,) = build_each(cfg, training, filtered=training)
                _check_contents(report, where, dataset)
        else:
            for warning in caught:
                warnings.warn(warning.message, stacklevel=1)
            _check_contents(report, where, dataset)
    return dataset


def _point_at_sound_copy(
    report: Report, where: str, cfg: Config, name: str, scratch: Path, renamed: dict[str, str]
) -> bool:
    """Notes all faulty records of a dataset's file, and makes `cfg` name a copy without them."""
    if not cfg.DATA.DATASET_TYPE.startswith("coco"):
        return False
    own = cfg.DATA.CATALOG.get(name)
    entry = catalog._entries(cfg.DATA.ROOT)[name] if own is None else _config_entry(name, own)
    ann_types = _annotation_types(cfg.MODEL)
    form = {"semseg_format": cfg.DATA.FORMAT.SEMSEG, "label_format": cfg.DATA.FORMAT.SEMSEG_LABEL}
    if "semseg" in ann_types and semseg_needs_objects({"semseg": form}):
        ann_types.add("mask")
    salvage = Salvage(
        path=entry[catalog._ANN_FN],
        root=entry[catalog._IM_DIR],
        ann_types=ann_types,
        exif_orientation=cfg.DATA.EXIF_ORIENTATION,
        copy=scratch / "sound.json",
    )
    if not salvage.run():
        return False
    for fault in salvage.faults:
        report.add(where, "error", fault)
    if salvage.unsearched:
        left = f"{salvage.unsearched:,} more records, some of them faulty, are left out"
        report.add(where, "error", f"After {MOST_FAULTS:,} faults, {left}.", _UNSEARCHED)
    renamed[str(salvage.copy)] = salvage.path
    cfg.DATA.CATALOG[name] = {**entry, catalog._ANN_FN: str(salvage.copy)}
    return True


def _check_contents(report: Report, where: str, dataset: Any) -> None:
    names = () if getattr(dataset, "_labels_are_ids", False) else dataset.classes
    dropped = getattr(dataset, "_dropped", ())
    counts: Counter[int] = Counter(dataset._item_labels()[1].tolist())
    if not isinstance(dataset, IndexedDataset):
        read = sum(1 for _ in read_all(report, where, len(dataset), _reader(dataset)))
        contents = Contents(where=where, samples=len(dataset), files_read=read, dropped=dropped)
        report.add_classes(contents, "images", counts, names)
        return

    every, used = _every_image(dataset), set(dataset.ids)
    ids, pixels, read = every.ids, np.zeros(256, np.int64), 0
    for histogram in read_all(report, where, len(ids), _reader(every), lambda i: ids[i] in used):
        pixels, read = pixels + histogram, read + 1
    contents = Contents(where=where, samples=len(dataset), files_read=read, dropped=dropped)
    if dataset.ann_types == {"semseg"}:
        pixels[dataset._schema.ignore_label] = 0
        counts = Counter({label: count for label, count in enumerate(pixels.tolist()) if count})
        report.add_classes(contents, "pixels", counts, semantic_names(dataset))
        return
    report.add_classes(contents, "objects", counts, names)
    if dataset._index.annotated:
        doubt_boxes(report, where, dataset._index)
        if "keypoints" in dataset.ann_types:
            doubt_keypoint_names(report, where, dataset._index)
        objects = np.diff(dataset._index.object_starts).tolist()
        if bare := [key for key, own in zip(ids, objects, strict=True) if not own]:
            fate = "; training leaves them out" if dataset.is_train else ""
            message = summary(f"Images have no annotations{fate}", bare)
            report.add(where, "warning", f"{message}.", _NO_OBJECTS)
        unused = [key for key, own in zip(ids, objects, strict=True) if own and key not in used]
        if unused and dataset.is_train:
            problem = "Training leaves out images with only crowds, tiny boxes or few keypoints"
            report.add(where, "warning", f"{summary(problem, unused)}.", _NO_OBJECTS)


def _every_image(dataset: Any) -> COCODataset:
    """Returns a dataset of all images of the file, each once, with their label files."""
    with warnings.catch_warnings(action="ignore"):  # the dataset itself has given them
        return COCODataset(
            dataset.root,
            dataset.ann_file,
            {"parsing", "semseg"}.intersection(dataset._schema.kinds),
            dataset.ann_fields,
            filter_empty_ann=False,
            exif_orientation=dataset._schema.exif_orientation,
        )


def _reader(dataset: Any) -> Callable[[int], Any]:
    def read(idx: int) -> Any:
        """Reads an item's files, and returns the histogram of its semantic map."""
        _, target = dataset._item(idx)
        if "semseg" not in target:
            return 0
        return np.bincount(target["semseg"].semseg.numpy().ravel(), minlength=256)

    return read


def _compare_classes(report: Report, trained: list[str], tested: list[str]) -> None:
    shifted = [name for label, name in enumerate(tested) if trained[label : label + 1] != [name]]
    if shifted:
        message = summary("Test classes have other labels than in training", shifted)
        report.add("TEST", "warning", f"{message}.", _OTHER_CLASSES)
