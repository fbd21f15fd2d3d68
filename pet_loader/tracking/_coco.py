"""COCO as still images, on the annotation index."""

import os
from collections import Counter
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pet_loader import _ragged
from pet_loader.config._values import boolean, many, number, path, text
from pet_loader.datasets._cache import Entry, cached
from pet_loader.datasets._findings import reading
from pet_loader.datasets._index import Index
from pet_loader.datasets._json import read_json
from pet_loader.datasets._parse_masks import as_polygons
from pet_loader.errors import AnnotationError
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
    }
    _checks: ClassVar = {
        "dataset_root": path,
        "subsets": many(text),
        "ratio": number(0),
        "with_mask": boolean,
    }

    def _open(self) -> Table:
        root = os.path.abspath(self._hyper_params["dataset_root"])
        folders: list[str] = []
        parts = []
        self._indexes: list[Index] = []
        for subset in self._hyper_params["subsets"]:
            folder = os.path.join(root, subset, "")
            index, objects = _read(
                f"{root}/annotations/instances_{subset}.json",
                folder,
                masks=self._hyper_params["with_mask"],
            )
            owners = _ragged.owners(index.object_starts)[objects]
            images, counts = np.unique(owners, return_counts=True)
            sources = np.stack([np.full(len(objects), len(self._indexes)), objects], axis=1)
            names = np.array(index.file_names.take(images).tolist(), object)
            records = names, index.sizes_wh[images], index.boxes_xywh[objects]
            parts.append((*records, counts, sources))
            folders += [folder] * len(images)
            self._indexes.append(index)
        names, sizes, boxes, counts, self._sources = map(np.concatenate, zip(*parts, strict=True))
        return Table(
            folders=folders,
            frame_starts=np.arange(len(folders) + 1),
            names=names,
            sizes_wh=sizes,
            box_starts=_ragged.starts_of(counts),
            boxes=xywh2xyxy(boxes),
        )

    def _anno(self, item: int) -> Any:
        if not self._hyper_params["with_mask"]:
            return super()._anno(item)
        sources = self._sources[slice(*self._table.box_starts[item : item + 2])].tolist()
        size_hw = self._table.sizes_wh[item].tolist()[::-1]
        return [_mask(self._indexes[subset], own, size_hw) for subset, own in sources]


def _read(file: str, folder: str, *, masks: bool) -> tuple[Index, np.ndarray]:
    """Returns a file's index, and the objects in it that are used."""
    index = Index(file, folder, ["mask"] if masks else [], exif_orientation=False)
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"COCODataset needs the image folder '{folder}', but it is missing."
        )
    with reading(file):
        counts = Counter(index.ann_ids.tolist())
        for repeated in (key for key, count in counts.items() if count > 1):
            raise AnnotationError(f"the annotation id {repeated!r} is repeated")
        flags, _ = cached(file, ["tracking"], _VERSION, partial(_flags, file))
        for ignored in index.ann_ids.at(np.flatnonzero(index.ignored)):
            raise AnnotationError(
                f"annotation {ignored!r} has 'ignore' set, which is not supported"
            )
        used = flags["drawable"] if masks else flags["drawable"] | flags["bare"]
        if not len(objects := np.flatnonzero(used[index.positions])):
            raise AnnotationError("it has no usable object")
    return index, objects


def _flags(file: str) -> Entry:
    """Returns, for each entry of "annotations", the facts that the index does not keep."""
    records = [own for own in read_json(file).get("annotations") or [] if isinstance(own, dict)]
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


def _mask(index: Index, position: int, size_hw: list[int]) -> np.ndarray:
    if counts := index.text("rle", position):
        return decode_rle({"size": size_hw, "counts": counts})
    return index.rings(np.array([position])).rasterize(*size_hw[::-1])[0]
