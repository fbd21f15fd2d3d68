"""Reads the files of a COCO dataset's images for `check`, and judges their label maps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pet_loader._io.findings import Note
from pet_loader.datasets._coco_base import IndexedDataset
from pet_loader.datasets._options import block
from pet_loader.errors import DataWarning


@dataclass
class Labels:
    """What the label maps of some images hold.

    Attributes:
        pixels: The number of pixels with each semantic label.
        partless: The objects whose parsing is all background.
    """

    pixels: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    partless: list[int] = field(default_factory=list)

    def add(self, other: "Labels") -> None:
        """Adds another image's."""
        self.pixels += other.pixels
        self.partless += other.partless


def read_files(dataset: IndexedDataset, row: int) -> Labels:
    """Reads the picture and the label files of an image of the index."""
    dataset._pixels_of(row)
    index, kinds, labels = dataset._index, dataset._schema.kinds, Labels()
    files: dict[Any, Any] = {}  # those read so far, which the loads share
    if "parsing" in kinds:
        objects = np.arange(*index.object_starts[row : row + 2])
        objects = objects[~(index.crowd[objects] | index.ignored[objects])]
        loads = dataset._files.parsing(objects, np.full(len(objects), row))
        pairs = zip(objects.tolist(), loads, strict=True)
        labels.partless = [number for number, load in pairs if not load(files).any()]
    if "semseg" in kinds:
        (load,) = dataset._files.semseg(np.array([row]))
        labels.pixels = np.bincount(load(files).ravel(), minlength=256)
    return labels


def label_warnings(dataset: IndexedDataset, labels: Labels) -> list[DataWarning]:
    """Returns warnings about the label maps of a whole dataset."""
    found = []
    if labels.partless:
        ids = dataset._index.ann_ids.at(np.array(labels.partless))
        note = Note.about("empty-parsing", "the parsing of some annotations is empty", ids)
        found.append(note.warning(dataset.ann_file))
    if "semseg" not in dataset._schema.kinds:
        return found
    present = set(np.flatnonzero(labels.pixels).tolist())
    if warning := dataset._files.ignored_foreground(present):
        found.append(warning)
    classes = block(dataset.ann_fields, "semseg").get("num_classes")
    if isinstance(classes, int) and dataset._files.has_label_images:
        used = present - {dataset._schema.ignore_label}
        if beyond := sorted(label for label in used if label >= classes):
            problem = f"its label maps hold labels beyond num_classes, which is {classes}"
            found.append(Note.about("label-range", problem, beyond).warning(dataset.ann_file))
    return found
