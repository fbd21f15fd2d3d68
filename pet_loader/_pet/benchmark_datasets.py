"""Datasets that can be planned, and have the items of maskrcnn-benchmark's own."""

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils import data

from pet_loader._base import ragged
from pet_loader._base.user_code import built_in
from pet_loader._io.images import read_image
from pet_loader._plan.samples import Samples, Schema
from pet_loader.config._tree import Config
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.datasets._base import PlannedDataset
from pet_loader.datasets._parse_fields import MEANINGS
from pet_loader.engine._recipe import OffFastPath
from pet_loader.transforms import Compose

_SHIPPED_STEPS = [
    *("ColorJitter", "Resize", "RandomHorizontalFlip", "RandomVerticalFlip"),
    *("ToTensor", "Normalize"),
]
_KNOWN_FIELDS = {"labels", "masks", "keypoints", "difficult"}
_ITEMS_COMPARED, _ITEMS_TRIED = 3, 20

LOG = logging.getLogger("maskrcnn_benchmark.pet_loader")  # so that it reaches the run's log.txt


def twin_of(dataset: Any, entries: Sequence[Mapping[str, Any]], cfg: Config, steps: Compose) -> Any:
    """Returns a dataset with the same items, which applies `steps`.

    Args:
        dataset: One of maskrcnn-benchmark's, or several joined.
        entries: What its catalog says of each.

    Raises:
        OffFastPath: There is none, as for a fork that has changed the dataset or its transforms.
    """
    members = dataset.datasets if isinstance(dataset, data.ConcatDataset) else [dataset]
    twins: list[PlannedDataset] = []
    for member, entry in zip(members, entries, strict=True):
        if entry["factory"] == "COCODataset":
            twin: PlannedDataset = _Coco(member, entry["args"], cfg)
        elif entry["factory"] == "PascalVOCDataset":
            twin = _Voc(member)
        else:
            raise OffFastPath(f"{entry['factory']} is neither COCODataset nor PascalVOCDataset")
        _compare(member, twin)
        twin.transforms = steps
        twins.append(twin)
    if any(twin._schema != twins[0]._schema for twin in twins):
        raise OffFastPath("the joined datasets differ in their targets")
    return twins[0] if len(twins) == 1 else ConcatDataset(twins)


def _compare(theirs: Any, twin: PlannedDataset) -> None:
    """People edit that program in place, so the names of its classes prove nothing."""
    name = type(theirs).__name__
    attribute = "_transforms" if hasattr(theirs, "_transforms") else "transforms"
    steps = [type(step).__name__ for step in getattr(getattr(theirs, attribute), "transforms", ())]
    if steps != _SHIPPED_STEPS:
        raise OffFastPath(f"the transforms of {name} are not the shipped ones, but {steps}")
    plain = copy.copy(theirs)
    setattr(plain, attribute, None)
    items = list(islice(_readable_items(plain, twin), _ITEMS_COMPARED))
    if len(twin) and not items:
        message = "%s cannot open the first images itself, so edits to that class go unnoticed."
        LOG.warning(message, name)
    for idx, (image, target, _), (our_image, container) in items:
        if unknown := set(target.fields()) - _KNOWN_FIELDS:
            raise OffFastPath(f"the targets of {name} have the fields {sorted(unknown)}")
        ours = container.to_boxlist()
        is_the_same = (
            (image.size, image.mode) == (our_image.size, our_image.mode)
            and target.get_field("labels").tolist() == ours.get_field("labels").tolist()
            and torch.allclose(target.bbox, ours.bbox, atol=1e-3)
        )
        if not is_the_same:
            raise OffFastPath(f"item {idx} of {name} is not what the shipped class gives")


def _readable_items(theirs: Any, twin: PlannedDataset) -> Iterator[tuple[int, Any, Any]]:
    """Passes over bad images, which the loader names or skips, and those in archives."""
    for idx in range(min(len(twin), _ITEMS_TRIED)):
        with suppress(OSError):
            yield idx, theirs[idx], twin._item(idx)


@built_in
class _Coco(COCODataset):
    """Has their images, and their labels, which follow the order of the file's categories."""

    def __init__(self, theirs: Any, arguments: Mapping[str, Any], cfg: Config):
        wanted = {"bbox": True, "mask": cfg.MODEL.HAS_MASK, "keypoints": cfg.MODEL.HAS_KEYPOINTS}
        super().__init__(
            arguments["root"],
            arguments["ann_file"],
            {kind for kind, is_wanted in wanted.items() if is_wanted},
            {"bbox": {"skip_fields": list(MEANINGS)}},
            filter_empty_ann=False,
            to_remove=1,
        )
        rows = dict(zip(self._index.image_ids.at(self._rows), self._rows, strict=True))
        self._rows = np.array([rows[image_id] for image_id in theirs.ids], np.int64)
        numbers = theirs.json_category_id_to_contiguous_id
        if set(numbers) != set(self._index.category_ids):
            raise OffFastPath("COCODataset has other categories than its file")
        self._their_labels = np.array([numbers[key] - 1 for key in self._index.category_ids])

    def _samples(self, items: np.ndarray) -> Samples:
        samples = super()._samples(items)
        return replace(samples, labels=self._their_labels[samples.labels])


@built_in
class _Voc(PlannedDataset):
    """Holds the boxes that their dataset reads from its XML files."""

    def __init__(self, theirs: Any):
        targets = [
            theirs.get_groundtruth(idx).clip_to_image(remove_empty=True)
            for idx in range(len(theirs))
        ]
        paths = [os.path.abspath(theirs._imgpath % name) for name in theirs.ids]
        self._schema = Schema(kinds=("label", "bbox"), to_remove=1)
        self._all = Samples(
            schema=self._schema,
            paths=np.array(paths, object),
            size_wh=np.array([target.size for target in targets], np.int64),
            image_ids=np.array(theirs.ids, object),
            object_starts=ragged.starts_of(np.array([len(target) for target in targets])),
            labels=np.concatenate([target.get_field("labels").numpy() for target in targets]) - 1,
            boxes=np.concatenate([target.bbox.numpy() for target in targets]),
        )

    def __len__(self) -> int:
        return len(self._all.paths)

    def pull_image(self, idx: int) -> Image.Image:
        path, size_wh = self._all.paths[idx], self._all.size_wh[idx].tolist()
        return Image.fromarray(read_image(path, size_wh, exif_orientation=False))

    def _samples(self, items: np.ndarray) -> Samples:
        return self._all.take(items)

    def _sizes_wh(self) -> np.ndarray:
        return self._all.size_wh

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return ragged.owners(self._all.object_starts), self._all.labels
