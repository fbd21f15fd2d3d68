"""What the per-image and per-object COCO datasets share."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pet_loader._base import locations
from pet_loader._base.checks import literal
from pet_loader._base.dropped import Dropped
from pet_loader._io import storage
from pet_loader._io.findings import Note, reading
from pet_loader._io.image_names import image_path, image_paths
from pet_loader._io.images import read_image
from pet_loader._plan.samples import Schema
from pet_loader.datasets._base import PlannedDataset
from pet_loader.datasets._index import Index
from pet_loader.datasets._label_files import LabelFiles, semseg_needs_objects
from pet_loader.datasets._options import block, skipped_fields, warn_of_options
from pet_loader.datasets._pycocotools import load_coco
from pet_loader.errors import AnnotationError, ConfigError, printable, with_kind
from pet_loader.structures._base import partners_of

Path = str | os.PathLike[str]


_TYPES = {"cls", "bbox", "mask", "keypoints", "parsing", "semseg", "uv"}
_VIEWS = "ids", "ann_ids", "img_to_anns", "category_id_to_contiguous_id"


class IndexedDataset(PlannedDataset):
    """Items that each show one image of an annotation index."""

    _rows: np.ndarray  # each item's image in the index
    _files: LabelFiles
    _dropped: tuple[Dropped, ...]

    def __init__(
        self,
        root: Path,
        ann_file: Path,
        ann_types: Iterable[str],
        ann_fields: Mapping[str, Any] | None,
        transforms: Callable[..., Any] | None,
        is_train: bool,
        *,
        exif_orientation: bool,
    ):
        self.root, self.ann_file = locations.named(root), locations.named(ann_file)
        self.ann_types = {ann_types} if isinstance(ann_types, str) else set(ann_types)
        self.ann_fields = dict(ann_fields or {})
        self.transforms = transforms
        self.is_train = is_train
        if unknown := self.ann_types - _TYPES:
            raise ConfigError(f"The annotation types are {sorted(_TYPES)}, got {sorted(unknown)}.")
        if not storage.isdir(self.root):
            error = NotADirectoryError(
                f"Im dir '{self.root}' not found.{storage.instead(self.root)}"
            )
            raise with_kind(error, "not-found", path=self.root)
        warn_of_options(self.ann_fields, self.ann_types)
        self._root = locations.absolute(self.root)
        painted = "semseg" in self.ann_types and semseg_needs_objects(self.ann_fields)
        wanted = self.ann_types | ({"mask"} if painted else set())
        skipped = skipped_fields(self.ann_fields)
        self._index = Index(
            self.ann_file, self.root, wanted, exif_orientation=exif_orientation, skip_fields=skipped
        )
        self._restore_hints = tuple(
            f"List {field} in annotation_fields.bbox.skip_fields to pass over that field, as "
            "earlier versions did."
            for field in self._index.honoured_fields
        )
        if is_train and not self._index.annotated and wanted != {"semseg"}:
            with reading(self.ann_file):
                raise AnnotationError("it has no 'annotations', so it cannot be trained on")
        self.classes = list(self._index.classes)
        self.contiguous_id_to_category_id = dict(enumerate(self._index.category_ids))

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass with its own __getitem__ may keep whatever it likes under these names.
        if name in _VIEWS and type(self).__getitem__ is PlannedDataset.__getitem__:
            raise AttributeError(
                f"Setting {name} would not change the items, which come from the annotation index. "
                "Use torch.utils.data.Subset, edit the annotation file, or override __getitem__."
            )
        super().__setattr__(name, value)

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
    def coco(self) -> Any:
        """The annotation file in pycocotools, loaded on first use. It must not have changed."""
        return load_coco(self._index)

    @cached_property
    def category_id_to_contiguous_id(self) -> dict[Any, int]:
        """Each category id's label."""
        return {key: label for label, key in self.contiguous_id_to_category_id.items()}

    @cached_property
    def ids(self) -> list[Any]:
        """Each item's image id."""
        return self._index.image_ids.at(self._rows)

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns the `id`, `file_name`, `width` and `height` of an item's image."""
        index, row = self._index, self._rows[idx]
        width, height = index.sizes_wh[row].tolist()
        name = index.file_names[row].decode("utf-8", "surrogateescape")
        return {"id": index.image_ids[row], "file_name": name, "width": width, "height": height}

    def __len__(self) -> int:
        return len(self._rows)

    def _sizes_wh(self) -> np.ndarray:
        return self._index.sizes_wh[self._rows]

    def _identity(self) -> list[np.ndarray]:
        names = self._index.file_names.take(self._rows).without_folders()
        return [names.joined(), self._sizes_wh(), *self._item_labels()]

    def _forget_sizes(self) -> bool:
        return self._index.forget_sizes()

    def _pixels_of(self, row: int) -> np.ndarray:
        path = image_path(self._root, self._index.file_names[row])
        size_wh = self._index.sizes_wh[row].tolist()
        return read_image(path, size_wh, exif_orientation=self._schema.exif_orientation)

    def _images(self, items: np.ndarray) -> dict[str, Any]:
        """Returns the fields of `Samples` that describe the items' images."""
        index, rows = self._index, self._rows[items]
        paths = image_paths(self._root, index.file_names.at(rows))
        return {
            "schema": self._schema,
            "paths": np.array(paths, object),
            "size_wh": index.sizes_wh[rows].astype(np.int64),
            "image_ids": np.array(index.image_ids.at(rows), object),
        }

    def _annotations_of(self, objects: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        """Returns the optional per-object fields of `Samples`. `rows` are the objects' images."""
        kinds, fields = self._schema.kinds, dict[str, Any]()
        if "mask" in kinds:
            fields.update(
                rings=self._index.rings(objects), bitmaps=self._files.bitmaps(objects, rows)
            )
        if "keypoints" in kinds:
            fields["keypoints"] = self._index.keypoints(objects)
        if "parsing" in kinds:
            fields["parsing"] = self._files.parsing(objects, rows)
        if "uv" in kinds:
            fields["uv"] = self._files.uv(objects)
        return fields

    def _describe(self, kinds: Iterable[str], listed: np.ndarray, **options: Any) -> None:
        """Sets the schema for targets with these entries. `listed` objects are painted."""
        kinds = tuple(kinds)
        self._files = LabelFiles(self._index, self._root, set(kinds), self.ann_fields, listed)
        if "keypoints" in kinds:
            options.update(keypoint_count=self._index.keypoint_count, partners=self._partners())
        self._schema = Schema(kinds=kinds, **self._files.schema, **options)

    def _partners(self) -> tuple[int, ...] | None:
        """Returns what each keypoint becomes in a mirror, and warns if that is unclear."""
        index, key = self._index, "annotation_fields.keypoints.flip_map"
        flip_map = literal(block(self.ann_fields, "keypoints").get("flip_map"))
        if flip_map is None:
            if index.unpaired_keypoints:
                problem = f"without {key}, keypoints that look sided have no partner in a mirror"
                note = Note.about("unpaired-keypoints", problem, index.unpaired_keypoints)
                note.warn(self.ann_file)
            if index.partners is None:
                return None
            alone = [name for i, name in enumerate(index.keypoint_names) if index.partners[i] == i]
            if alone:
                message = f"'{self.ann_file}': a mirror exchanges all keypoints but {alone}."
                logging.getLogger("pet_loader").info(printable(message))
            return tuple(index.partners)
        try:
            partners = partners_of(flip_map, index.keypoint_count).tolist()
        except ValueError as error:
            raise ConfigError(f"annotation_fields.keypoints: {error}", record=key) from None
        if len(flip_map) and index.keypoint_names and index.partners is not None:
            named = [[i, other] for i, other in enumerate(index.partners) if i < other]
            if lacking := [pair for pair in named if partners[pair[0]] != pair[1]]:
                problem = f"{key}, which counts from 0, lacks pairs that the keypoints' names give"
                Note.about("unpaired-keypoints", problem, lacking).warn(self.ann_file)
        return tuple(partners)
