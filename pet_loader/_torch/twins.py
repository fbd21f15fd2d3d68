"""Planned datasets with the same items as torchvision's, whose lists they read as they go."""

import os
import pickle
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pet_loader._base import ragged
from pet_loader._base.strings import Strings
from pet_loader._io.findings import reading
from pet_loader._io.images import read_image
from pet_loader._io.listing import Sizes
from pet_loader._io.xml_files import read_xml
from pet_loader._plan.samples import Samples, Schema, objects_array
from pet_loader._plan.tv_targets import with_masks
from pet_loader.datasets._base import PlannedDataset
from pet_loader.errors import AnnotationError
from pet_loader.structures._rings import Rings
from pet_loader.structures._rle import decode_rle

Objects = tuple[list[Any], list[int]]  # an item's xyxy boxes, and their labels


class Twin(PlannedDataset):
    """The images of one of torchvision's datasets, and as `keys` ask, their objects.

    Args:
        theirs: The dataset, without v2's wrapper.
        keys: The entries that the wrapper gives, or None for the dataset's plain targets.
    """

    def __init__(self, theirs: Any, keys: Sequence[str] | None):
        self.theirs, self.keys, self._listed = theirs, keys, list(self.listing_of(theirs))
        kinds = ["label", "bbox"] if keys and "boxes" in keys else []
        kinds += ["mask"] if keys and "masks" in keys else []
        self._schema = Schema(
            kinds=tuple(kinds or ["label"]), tv_tensors=True, exif_orientation=None
        )

    @staticmethod
    @abstractmethod
    def listing_of(theirs: Any) -> Sequence[Any]:
        """Returns the list that says which image each item shows."""

    @abstractmethod
    def plain_target(self, idx: int) -> Any:
        """Returns what no transform changes: the whole target, or the wrapper's other entries."""

    def is_current(self, theirs: Any, keys: Sequence[str] | None) -> bool:
        """Tells whether this still stands for a dataset."""
        is_the_same = theirs is self.theirs and keys == self.keys
        return is_the_same and list(self.listing_of(theirs)) == self._listed

    def __len__(self) -> int:
        return len(self._listed)

    def pull_image(self, idx: int) -> Image.Image:
        return Image.fromarray(read_image(self._files.path(idx), None, exif_orientation=None))

    @cached_property
    def _files(self) -> Sizes:
        names = Strings.of(map(os.fsencode, self._paths()))
        return Sizes(os.getcwd(), names, exif_orientation=None)

    def _paths(self) -> Iterable[Any]:
        return self._listed

    def _objects(self, idx: int) -> Objects:
        return [], []

    def _has_whole_boxes(self) -> bool:
        return False

    def _samples(self, items: np.ndarray) -> Samples:
        has_boxes = "bbox" in self._schema.kinds
        objects = [self._objects(idx) if has_boxes else ([], []) for idx in items.tolist()]
        fields: dict[str, Any] = {}
        if has_boxes:
            corners = [box for boxes, _ in objects for box in boxes]
            fields["boxes"] = np.array(corners, np.float32).reshape(-1, 4)
        if has_boxes and self._has_whole_boxes():
            fields["whole"] = np.array([are_whole(boxes) for boxes, _ in objects], bool)
        return Samples(
            schema=self._schema,
            image_ids=items.astype(object),
            object_starts=ragged.starts_of([len(labels) for _, labels in objects]),
            labels=np.array([label for _, labels in objects for label in labels], np.int64),
            **self._pictures(items),
            **fields,
        )

    def _pictures(self, items: np.ndarray) -> dict[str, Any]:
        if not len(items):  # a trial must not wait for the sizes
            return {"paths": np.empty(0, object), "size_wh": np.empty((0, 2), np.int64)}
        return {"paths": objects_array(self._files.paths(items)), "size_wh": self._files.at(items)}

    def _sizes_wh(self) -> np.ndarray:
        return np.maximum(self._files.all(), 1)

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        labels = [self._objects(idx)[1] for idx in range(len(self))]
        owners = ragged.owners(ragged.starts_of([*map(len, labels)]))
        return owners, np.array([label for some in labels for label in some], np.int64)

    def _forget_sizes(self) -> bool:
        self._files.forget()
        return True


class FolderTwin(Twin):
    @staticmethod
    def listing_of(theirs: Any) -> Sequence[Any]:
        return theirs.samples

    def plain_target(self, idx: int) -> Any:
        return self.theirs.samples[idx][1]

    def _paths(self) -> Iterable[Any]:
        return (path for path, _ in self._listed)


class CifarTwin(Twin):
    def __init__(self, theirs: Any, keys: Sequence[str] | None):
        super().__init__(theirs, keys)
        self._schema = Schema(kinds=("label",), tv_tensors=True, in_memory=True)

    @staticmethod
    def listing_of(theirs: Any) -> Sequence[Any]:
        return range(len(theirs.data))

    def plain_target(self, idx: int) -> Any:
        return self.theirs.targets[idx]

    def pull_image(self, idx: int) -> Image.Image:
        return Image.fromarray(self.theirs.data[idx])

    def _pictures(self, items: np.ndarray) -> dict[str, Any]:
        return {
            "paths": objects_array([os.fspath(self.theirs.root)] * len(items)),
            "size_wh": self._sizes_wh()[items],
            "arrays": np.ascontiguousarray(self.theirs.data[items]),
        }

    def _sizes_wh(self) -> np.ndarray:
        return np.broadcast_to(self.theirs.data.shape[2:0:-1], (len(self), 2))

    def _forget_sizes(self) -> bool:
        return False


class CocoTwin(Twin):
    @staticmethod
    def listing_of(theirs: Any) -> Sequence[Any]:
        return theirs.ids

    def plain_target(self, idx: int) -> Any:
        annotations, image_id = self._annotations(idx), self._listed[idx]
        if self.keys is None:
            return _copied(annotations)
        if not annotations:
            return {"image_id": image_id}
        return self.entries_of(annotations) | (
            {"image_id": image_id} if "image_id" in self.keys else {}
        )

    def entries_of(self, annotations: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Returns the wrapper's lists that no transform reads, such as "iscrowd"."""
        return _copied({key: [each[key] for each in annotations] for key in self._listed_keys})

    @cached_property
    def _listed_keys(self) -> list[str]:
        return [
            key for key in self.keys or () if key not in ("boxes", "masks", "labels", "image_id")
        ]

    def _paths(self) -> Iterable[Any]:
        names = (self.theirs.coco.imgs[image_id]["file_name"] for image_id in self._listed)
        return (os.path.join(self.theirs.root, name) for name in names)

    def _annotations(self, idx: int) -> list[Any]:
        return self.theirs._load_target(self._listed[idx])

    def _objects(self, idx: int) -> Objects:
        annotations = self._annotations(idx)
        try:
            sides = (annotation["bbox"] for annotation in annotations)
            boxes = [(x, y, x + width, y + height) for x, y, width, height in sides]
            return boxes, [annotation["category_id"] for annotation in annotations]
        except (KeyError, TypeError, ValueError) as error:
            record = f"image {self._listed[idx]!r}"
            message = f"An annotation of {record} lacks a sound bbox or category_id: {error!r}."
            raise AnnotationError(message, kind="box", record=record) from error

    def _has_whole_boxes(self) -> bool:
        return self._any_is_whole

    @cached_property
    def _any_is_whole(self) -> bool:
        listed = filter(None, self.theirs.coco.imgToAnns.values())
        return any(are_whole(each.get("bbox") or [0.0] for each in some) for some in listed)

    def _samples(self, items: np.ndarray) -> Samples:
        samples = super()._samples(items)
        if self._listed_keys:
            records = [each for idx in items.tolist() for each in self._annotations(idx)]
            samples = replace(samples, records=objects_array(records))
        if "mask" not in self._schema.kinds:
            return samples
        loads = [
            partial(_mask_of, annotation, self._listed[idx], size_wh)
            for idx, size_wh in zip(items.tolist(), samples.size_wh.tolist(), strict=True)
            for annotation in self._annotations(idx)
        ]
        return with_masks(samples, loads)


class VocTwin(Twin):
    @staticmethod
    def listing_of(theirs: Any) -> Sequence[Any]:
        return theirs.images

    def plain_target(self, idx: int) -> Any:
        return self._parsed(idx) if self.keys is None or "annotation" in self.keys else {}

    def _parsed(self, idx: int) -> dict[str, Any]:
        path = self.theirs.annotations[idx]
        with reading(path):
            return self.theirs.parse_voc_xml(read_xml(Path(path)))

    def _objects(self, idx: int) -> Objects:
        from torchvision.tv_tensors._dataset_wrapper import VOC_DETECTION_CATEGORY_TO_IDX

        objects = self._parsed(idx)["annotation"]["object"]
        with reading(self.theirs.annotations[idx]):
            try:
                corners = "xmin", "ymin", "xmax", "ymax"
                boxes = [[int(each["bndbox"][key]) for key in corners] for each in objects]
                return boxes, [VOC_DETECTION_CATEGORY_TO_IDX[each["name"]] for each in objects]
            except (KeyError, TypeError, ValueError) as error:
                problem = f"torchvision needs VOC's classes, and whole corners: {error!r}"
                raise AnnotationError(problem, kind="box") from error

    def _has_whole_boxes(self) -> bool:
        return True


def are_whole(boxes: Iterable[Iterable[Any]]) -> bool:
    """Tells whether torchvision would hold these boxes as integers."""
    return all(type(value) is int for box in boxes for value in box)


def _copied(value: Any) -> Any:
    """Returns a copy that the user may change, as one from a worker process would be."""
    return pickle.loads(pickle.dumps(value))  # several times as fast as deepcopy


def _mask_of(
    annotation: Mapping[str, Any], image_id: object, size_wh: list[int], files: object
) -> np.ndarray:
    drawn = annotation.get("segmentation")
    if isinstance(drawn, list):
        return Rings.from_lists([drawn]).as_written().rasterize(*size_wh)[0]
    if isinstance(drawn, dict) and list(drawn.get("size", ())) == size_wh[::-1]:
        return decode_rle(drawn)
    message = f"A segmentation of image {image_id!r} is neither polygons nor an RLE of its size."
    raise AnnotationError(message, kind="rle", record=f"image {image_id!r}")
