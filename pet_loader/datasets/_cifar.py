"""CIFAR-10 and CIFAR-100, from their Python pickles."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pet_loader._base import locations
from pet_loader._io import storage
from pet_loader._io.pickles import read_plain_pickle
from pet_loader._plan.samples import Samples, Schema, objects_array
from pet_loader.datasets._base import LabelledImages
from pet_loader.errors import AnnotationError, with_kind

_SIDE = 32


class _Layout(NamedTuple):
    folder: str
    train_files: list[str]
    test_file: str
    meta_file: str
    key_prefix: str  # of the labels and their names


_LAYOUTS = {
    10: _Layout(
        "cifar-10-batches-py",
        [f"data_batch_{i}" for i in range(1, 6)],
        "test_batch",
        "batches.meta",
        "",
    ),
    100: _Layout("cifar-100-python", ["train"], "test", "meta", "fine_"),
}


class CifarDataset(LabelledImages):
    """CIFAR's images, held in memory, each with its `label`. Nothing is downloaded.

    Args:
        root: The folder that holds cifar-10-batches-py or cifar-100-python.
        ann_file: Unused.
        ann_types: Unused.
        ann_fields: `cls.num_classes` chooses CIFAR-10 or CIFAR-100, with its fine labels.
        transforms: Called last, on the PIL image and the target.
        is_train: Whether to read the training split or the test split.

    Other arguments are those of `ImageFolderDataset`, and are ignored.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        ann_file: Any,
        ann_types: Iterable[str],
        ann_fields: Mapping[str, Any],
        transforms: Callable[..., Any] | None = None,
        is_train: bool = False,
        *args: Any,
        **kwargs: Any,
    ):
        self.root, self.ann_file = locations.named(root), ann_file
        self.ann_types, self.ann_fields = set(ann_types or ()), dict(ann_fields or {})
        self.transforms = transforms
        self.is_train = is_train
        count = (self.ann_fields.get("cls") or {}).get("num_classes")
        if count not in _LAYOUTS:
            message = f"CIFAR has 10 or 100 classes, but cls.num_classes is {count!r}."
            raise with_kind(NotImplementedError(message), "config", record="cls.num_classes")
        layout = _LAYOUTS[count]
        self._folder = os.path.join(self.root, layout.folder)
        files = layout.train_files if is_train else [layout.test_file]
        parts = [self._read_part(file, f"{layout.key_prefix}labels", count) for file in files]
        self.data, self._labels = map(np.concatenate, zip(*parts, strict=True))
        self.classes = [str(label) for label in range(count)]
        if storage.exists(os.path.join(self._folder, layout.meta_file)):
            meta = self._read(layout.meta_file)
            names = meta.get(f"{layout.key_prefix}label_names", self.classes)
            self.classes = list(map(_text, names))
        self._schema = Schema(kinds=("label",), in_memory=True)

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns the `width` and `height` of an item's image."""
        return {"width": _SIDE, "height": _SIDE}

    def pull_image(self, idx: int) -> Image.Image:
        """Returns an item's untransformed RGB image."""
        return Image.fromarray(self.data[idx])

    def _samples(self, items: np.ndarray) -> Samples:
        paths = objects_array([self._folder] * len(items))
        sizes = np.full((len(items), 2), _SIDE)
        return self._labelled(items, paths=paths, size_wh=sizes, arrays=self.data[items])

    def _sizes_wh(self) -> np.ndarray:
        return np.full((len(self), 2), _SIDE)

    def _read(self, name: str) -> dict[str, Any]:
        path = os.path.join(self._folder, name)
        if not storage.isfile(path):
            message = f"CIFAR file '{path}' not found. Unpack the Python version there."
            raise with_kind(FileNotFoundError(message), "not-found", path=path)
        content = read_plain_pickle(path)
        if not isinstance(content, dict):
            return {}
        return {_text(key): value for key, value in content.items()}

    def _read_part(self, name: str, key: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        content = self._read(name)
        data, labels = np.asarray(content.get("data")), np.asarray(content.get(key))
        sound = labels.ndim == 1 and np.isin(labels, range(count)).all()
        if not sound or data.dtype != np.uint8 or data.shape != (len(labels), 3 * _SIDE**2):
            path = os.path.join(self._folder, name)
            raise AnnotationError(
                f"CIFAR file '{path}' should hold 'data', with 3072 bytes per image, and as many "
                f"'{key}' below {count}. It has {data.dtype} data of shape {data.shape}, and the "
                f"labels {content.get(key)!r:.60}.",
                path=path,
            )
        pixels = data.reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
        return np.ascontiguousarray(pixels), labels.astype(np.int64)


def _text(value: object) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
