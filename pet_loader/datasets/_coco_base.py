"""What the per-image and per-object COCO datasets share."""

import operator
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from torch.utils.data import Dataset

from pet_loader.datasets._index import Index, reading
from pet_loader.datasets._json import unpack_ids
from pet_loader.datasets._parse_images import image_path
from pet_loader.datasets._parse_keypoints import partners_of
from pet_loader.datasets._samples import Samples, Schema
from pet_loader.engine._images import read_image
from pet_loader.errors import AnnotationError

Path = str | os.PathLike[str]


class IndexedDataset(Dataset[tuple[Any, Any, int]], ABC):
    """Items that each show one image of an annotation index."""

    _rows: np.ndarray  # each item's image in the index
    _schema: Schema

    def __init__(
        self,
        root: Path,
        ann_file: Path,
        ann_types: Iterable[str],
        ann_fields: Mapping[str, Any] | None,
        transforms: Callable[..., Any] | None,
        is_train: bool,
        *,
        supported: set[str],
        exif_orientation: bool,
    ):
        self.root, self.ann_file = os.path.expanduser(root), os.path.expanduser(ann_file)
        self.ann_types = {ann_types} if isinstance(ann_types, str) else set(ann_types)
        self.ann_fields = dict(ann_fields or {})
        self.transforms = transforms
        self.is_train = is_train
        if unsupported := self.ann_types - supported:
            raise NotImplementedError(
                f"{type(self).__name__} loads {sorted(supported)}, but not {sorted(unsupported)}."
            )
        if not os.path.isdir(self.root):
            raise NotADirectoryError(f"Im dir '{self.root}' not found.")
        self._root = os.path.abspath(self.root)
        self._index = Index(
            self.ann_file, self.root, self.ann_types, exif_orientation=exif_orientation
        )
        if is_train and not self._index.annotated:
            with reading(self.ann_file):
                raise AnnotationError("it has no 'annotations', so it cannot be trained on")
        self.classes = list(self._index.classes)
        self.contiguous_id_to_category_id = dict(enumerate(self._index.category_ids))
        self.category_id_to_contiguous_id = {c: i for i, c in enumerate(self._index.category_ids)}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherited = any(hasattr(base, "pull_target") for base in cls.__bases__)
        if inherited and "pull_target" in vars(cls) and "__getitem__" not in vars(cls):
            warnings.warn(
                f"{cls.__name__}.pull_target will not change the targets, which come from the "
                "annotation index. Override __getitem__ to change them.",
                stacklevel=3,
            )

    @cached_property
    def coco(self) -> COCO:
        """The annotation file in pycocotools, loaded on first use."""
        return self._index.load_coco()

    @cached_property
    def ids(self) -> list[Any]:
        """Each item's image id."""
        return unpack_ids(self._index.image_ids[self._rows])

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns the `id`, `file_name`, `width` and `height` of an item's image."""
        index, row = self._index, self._rows[idx]
        width, height = index.sizes_wh[row].tolist()
        name = index.file_names[row].decode("utf-8", "surrogatepass")
        (image_id,) = unpack_ids(index.image_ids[row : row + 1])
        return {"id": image_id, "file_name": name, "width": width, "height": height}

    @abstractmethod
    def pull_image(self, idx: int) -> Any:
        """Returns an item's untransformed image."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, idx: int) -> tuple[Any, Any, int]:
        if not -len(self) <= operator.index(idx) < len(self):
            raise IndexError(f"Index {idx} is outside a dataset of {len(self)} items.")
        idx = operator.index(idx) % len(self)
        image, target = self.pull_image(idx), self._target(self._samples(np.array([idx])))
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target, idx

    @abstractmethod
    def _samples(self, items: np.ndarray) -> Samples:
        """Returns the items, without reading a file."""

    @abstractmethod
    def _target(self, sample: Samples) -> Any:
        """Returns the untransformed target of a single item."""

    @abstractmethod
    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns parallel arrays of items and the labels that they show, crowds included."""

    def _sizes_wh(self) -> np.ndarray:
        return self._index.sizes_wh[self._rows]

    def _pixels(self, idx: int) -> np.ndarray:
        row = self._rows[idx]
        path = image_path(self._root, self._index.file_names[row])
        size_wh = self._index.sizes_wh[row].tolist()
        return read_image(path, size_wh, exif_orientation=self._schema.exif_orientation)

    def _images(self, items: np.ndarray) -> dict[str, Any]:
        """Returns the fields of `Samples` that describe the items' images."""
        index, rows = self._index, self._rows[items]
        paths = [image_path(self._root, name) for name in index.file_names[rows].tolist()]
        return {
            "schema": self._schema,
            "paths": np.array(paths, object),
            "size_wh": index.sizes_wh[rows].astype(np.int64),
            "image_ids": np.array(unpack_ids(index.image_ids[rows]), object),
        }

    def _skeleton(self, wanted: bool) -> dict[str, Any]:
        """Returns the fields of `Schema` that describe the keypoints."""
        if not wanted:
            return {"keypoint_count": 0, "partners": None}
        count, partners = self._index.keypoints.shape[1], self._index.partners
        if (flip_map := (self.ann_fields.get("keypoints") or {}).get("flip_map")) is not None:
            partners = partners_of(flip_map, count)
        return {"keypoint_count": count, "partners": partners and tuple(partners)}
