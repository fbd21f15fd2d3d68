"""COCO as still images, on the annotation index."""

import os
from collections import Counter
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pet_loader._base import faults, locations, ragged
from pet_loader._base.checks import boolean, choice, many, number, path, text
from pet_loader._base.dropped import Dropped, Tally, summary
from pet_loader._base.strings import Strings
from pet_loader._io import storage
from pet_loader._io.cache import Entry
from pet_loader._io.findings import reading
from pet_loader._io.json_text import read_json
from pet_loader._io.stamps import cached
from pet_loader.datasets._index import Index
from pet_loader.datasets._parse_fields import MEANINGS
from pet_loader.datasets._parse_masks import as_polygons
from pet_loader.errors import AnnotationError, with_kind
from pet_loader.structures._rle import decode_rle
from pet_loader.tracking._boxes import xywh2xyxy
from pet_loader.tracking._component import TRACK_DATASETS
from pet_loader.tracking._table import Table, TableDataset

_VERSION = 2


@TRACK_DATASETS.register
class COCODataset(TableDataset):
    """One item per image that has an object, in ascending id, subset after subset.

    With `with_mask`, an item's "anno" is a list of (H, W) uint8 masks.
    """

    default_hyper_params: ClassVar = {
        "dataset_root": "datasets/coco2017",
        "subsets": ["val2017"],
        "ratio": 1.0,
        "with_mask": False,
        "skip_fields": [],
    }
    _checks: ClassVar = {
        "dataset_root": path,
        "subsets": many(text),
        "ratio": number(0),
        "with_mask": boolean,
        "skip_fields": many(choice(*MEANINGS), empty=True),
    }
    _upstream_hooks = "_ensure_cache", "_generate_mask_from_anno"

    def _open(self) -> Table:
        root = locations.absolute(self._hyper_params["dataset_root"])
        folders: list[str] = []
        masks, skipped = self._hyper_params["with_mask"], self._hyper_params.get("skip_fields", ())
        parts, dropped = [], []
        self._indexes: list[Index] = []
        for subset in self._hyper_params["subsets"]:
            folder = os.path.join(root, subset, "")
            file = f"{root}/annotations/instances_{subset}.json"
            types = ["mask"] if masks else []
            index = Index(file, folder, types, exif_orientation=False, skip_fields=skipped)
            if not storage.isdir(folder):
                message = f"COCODataset needs the image folder '{folder}', but it is missing."
                raise with_kind(FileNotFoundError(message), "not-found", path=folder)
            objects, counted = _usable(file, index, masks=masks)
            dropped += counted
            owners = ragged.owners(index.object_starts)[objects]
            images, counts = np.unique(owners, return_counts=True)
            sources = np.stack([np.full(len(objects), len(self._indexes)), objects], axis=1)
            names = np.array(index.file_names.take(images).tolist(), object)
            records = names, index.sizes_wh[images], index.boxes_xywh[objects]
            parts.append((*records, counts, sources))
            folders += [folder] * len(images)
            self._indexes.append(index)
        names, sizes, boxes, counts, self._sources = map(np.concatenate, zip(*parts, strict=True))
        honoured = sorted({field for index in self._indexes for field in index.honoured_fields})
        return Table(
            folders=folders,
            frame_starts=np.arange(len(folders) + 1),
            names=Strings.of(names),
            sizes_wh=sizes,
            box_starts=ragged.starts_of(counts),
            boxes=xywh2xyxy(boxes),
            dropped=tuple(dropped),
            restore_hints=tuple(
                f"List {field} in COCODataset's skip_fields to pass over it, as before."
                for field in honoured
            ),
        )

    def _anno(self, item: int) -> Any:
        if not self._hyper_params["with_mask"]:
            return super()._anno(item)
        sources = self._sources[slice(*self._table.box_starts[item : item + 2])].tolist()
        size_hw = self._table.sizes_wh[item].tolist()[::-1]
        return [_mask(self._indexes[subset], row, size_hw) for subset, row in sources]


def _usable(file: str, index: Index, *, masks: bool) -> tuple[np.ndarray, list[Dropped]]:
    """Returns the objects that are used, and the counts of what is not."""
    objects = Tally("objects", len(index.positions), lost=index.unknown_images)
    objects.note(index.unknown_images, "are of unknown images")
    images = Tally("images", len(index.sizes_wh))
    with reading(file):
        for key, count in Counter(index.ann_ids.tolist()).items():
            if count > 1:
                _report(f"the annotation id {key!r} is repeated", "repeated-id", key)
        for key in index.ann_ids.at(np.flatnonzero(index.ignored)):
            problem = (
                "has 'ignore' set, which is not supported; remove it, or list it in skip_fields"
            )
            _report(f"annotation {key!r} {problem}", "record", key)
        flags, _ = cached(file, ["tracking"], _VERSION, partial(_flags, file))
        bare, drawable = flags["bare"][index.positions], flags["drawable"][index.positions]
        objects.drop(bare & masks, "have no segmentation", "Set with_mask to false to keep them.")
        objects.drop(~bare & ~drawable, "have no polygon of three points")
        images.drop(ragged.sums(index.object_starts, objects.kept) == 0, "have no usable object")
        dropped = [*objects.drops, *images.drops]
        if not objects.kept.any():
            problem = f"it has no usable object. {summary(dropped)}".rstrip(". ")
            raise AnnotationError(problem, kind="no-samples")
    return np.flatnonzero(objects.kept), dropped


def _report(problem: str, kind: str, ann_id: Any) -> None:
    faults.report(AnnotationError(problem, kind=kind, record=f"annotation {ann_id!r}"))


def _flags(file: str) -> Entry:
    """Returns, for each entry of "annotations", the facts that the index does not keep."""
    records = [
        entry for entry in read_json(file).get("annotations") or [] if isinstance(entry, dict)
    ]
    masks = [record.get("segmentation") for record in records]
    flags = {
        "bare": [mask in (None, [], [[]], {}) for mask in masks],
        "drawable": [
            any(map(_is_ring, as_polygons(m))) if isinstance(m, list) else bool(m) for m in masks
        ],
    }
    return {name: np.array(values, bool) for name, values in flags.items()}, {}


def _is_ring(values: Any) -> bool:
    return isinstance(values, list) and len(values) >= 6 and not len(values) % 2


def _mask(index: Index, row: int, size_hw: list[int]) -> np.ndarray:
    if counts := index.text("rle", row):
        return decode_rle({"size": size_hw, "counts": counts})
    return index.rings(np.array([row])).rasterize(*size_hw[::-1])[0]
