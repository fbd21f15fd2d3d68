"""Classification and re-identification data in folders."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from pet_loader.datasets import _folder_labels as folders
from pet_loader.datasets._base import LabelledImages
from pet_loader.datasets._listing import Sizes, list_images
from pet_loader.datasets._samples import Samples, Schema
from pet_loader.datasets._targets import image_target
from pet_loader.engine._draws import Draws
from pet_loader.engine._images import read_file, read_image
from pet_loader.transforms._base import Compose, flatten, is_built_in

Path = str | os.PathLike[str]

_EXTENSIONS = ".png", ".jpg", ".jpeg"
_TORCHVISION_EXTENSIONS = *_EXTENSIONS, ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"


class _Files(LabelledImages):
    """Image files with a label each. Their sizes are read when a loader first needs them."""

    def _hold(
        self,
        root: str,
        names: np.ndarray,
        labels: np.ndarray,
        cameras: np.ndarray | None = None,
        *,
        times: Mapping[str, int],
        exif_orientation: bool = False,
    ) -> None:
        self._files = Sizes(
            os.path.abspath(root), names, exif_orientation=exif_orientation, folders=times
        )
        self._root, self._names, self._labels, self._cameras = root, names, labels, cameras
        kinds = ("label",) if cameras is None else ("label", "camera")
        self._schema = Schema(kinds=kinds, exif_orientation=exif_orientation)

    @cached_property
    def samples(self) -> list[tuple[str, int]]:
        """Each item's path and label."""
        paths = (os.path.join(self._root, os.fsdecode(name)) for name in self._names.tolist())
        return list(zip(paths, self._labels.tolist(), strict=True))

    @property
    def imgs(self) -> list[tuple[str, int]]:
        """Another name for `samples`."""
        return self.samples

    @property
    def transform(self) -> Callable[..., Any] | None:
        """Another name for `transforms`."""
        return self.transforms

    @transform.setter
    def transform(self, transform: Callable[..., Any] | None) -> None:
        self.transforms = transform

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns the `file_name`, `width` and `height` of an item's image."""
        width, height = self._files.of(idx)
        return {"file_name": os.fsdecode(self._names[idx]), "width": width, "height": height}

    def pull_image(self, idx: int) -> Any:
        """Returns an item's untransformed RGB image."""
        exif = self._schema.exif_orientation
        return Image.fromarray(read_image(self._files.path(idx), None, exif_orientation=exif))

    def _item(self, idx: int) -> tuple[Any, Any]:
        image = self.pull_image(idx)
        size = image.size if isinstance(image, Image.Image) else self._files.of(idx)
        return image, image_target(self._described(np.array([idx]), [size]), 0, self._schema.kinds)

    def _samples(self, items: np.ndarray, draws: Draws | None) -> Samples:
        sizes = self._files.all()[items]
        for row in np.flatnonzero(sizes[:, 0] == 0):  # says what is wrong, unless it was mended
            sizes[row] = self._files.of(items[row])
        return self._described(items, sizes)

    def _described(self, items: np.ndarray, sizes: Any) -> Samples:
        return self._labelled(
            items,
            paths=np.array([self._files.path(item) for item in items.tolist()], object),
            size_wh=np.array(sizes, np.int64),
            cameras=None if self._cameras is None else self._cameras[items],
        )

    def _sizes_wh(self) -> np.ndarray:
        return np.maximum(self._files.all(), 1)

    def _identity(self) -> list[np.ndarray]:
        return [self._names, self._labels]

    def _forget_sizes(self) -> bool:
        self._files.forget()
        return True


class ImageFolderDataset(_Files):
    """The .png, .jpg and .jpeg files under `root`, in natural order, each with its `label`.

    A file's class is the name of its own folder. A flat folder of Market1501 or DukeMTMC names
    gives identities, and a `camera` too; a VehicleID list as `ann_file` gives identities. Those
    are renumbered from 0 for training, and otherwise stay as published, so that query and gallery
    agree. Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: A .txt list of image names and identities. Anything else is unused.
        ann_types: Unused.
        ann_fields: `cls.class_map` stands in for `class_map`.
        transforms: Called last, on the PIL image and the target. `transform` is the same.
        is_train: Whether identities are renumbered.
        filter_invalid_ann: Unused.
        filter_crowd_ann: Unused.
        load_bytes: Whether items hold the file's bytes in place of an image.
        class_map: A file of one class name per line, in the order of their labels, or a mapping
            such as another dataset's `class_to_idx`. Classes that it lacks are skipped.
        exif_orientation: Whether to turn images as their EXIF tags say.

    Attributes:
        class_to_idx: Each class's label.
        classes: Their names in order; the readable ones, if there is a label_mapping.txt.
    """

    def __init__(
        self,
        root: Path,
        ann_file: Path | None = None,
        ann_types: Iterable[str] = ("cls",),
        ann_fields: Mapping[str, Any] | None = None,
        transforms: Callable[..., Any] | None = None,
        is_train: bool = False,
        filter_invalid_ann: bool = True,
        filter_crowd_ann: bool = True,
        load_bytes: bool = False,
        class_map: Path | Mapping[str, int] = "",
        *,
        exif_orientation: bool = False,
        **kwargs: Any,
    ):
        self.root, self.ann_file = _existing(root), os.path.expanduser(ann_file or "")
        self.ann_types, self.ann_fields = set(ann_types or ()), dict(ann_fields or {})
        self.transforms = kwargs.get("transform") if transforms is None else transforms
        self.is_train = is_train
        self.load_bytes = load_bytes
        if self.ann_file.lower().endswith(".txt") and "label_mapping" not in self.ann_file:
            found, times = folders.by_list(self.ann_file), {"": os.stat(self.root).st_ctime_ns}
        else:
            names, facts = list_images(self.root, _EXTENSIONS)
            found, times = folders.by_layout(self.root, names, facts), facts["folders"]
        class_map = class_map or (self.ann_fields.get("cls") or {}).get("class_map", "")
        given = folders.read_class_map(class_map, self.root)
        self.class_to_idx, labels = folders.number_classes(
            self.root, found, given, renumber=is_train
        )
        kept = slice(None) if (labels >= 0).all() else labels >= 0
        if not len(labels[kept]):
            raise _no_images(self.root, _EXTENSIONS, " in the class map's classes" * bool(given))
        cameras = None if found.cameras is None else found.cameras[kept]
        self._hold(
            self.root,
            found.names[kept],
            labels[kept],
            cameras,
            times=times,
            exif_orientation=exif_orientation,
        )
        readable = folders.readable_names(os.path.abspath(self.root))
        ordered = sorted(self.class_to_idx, key=self.class_to_idx.__getitem__)
        self.classes = [readable.get(folders.spelling(str(name)), name) for name in ordered]
        self._labels_are_ids = found.identities and not is_train and given is None

    def pull_image(self, idx: int) -> Any:
        """Returns an item's untransformed RGB image, or with `load_bytes` its file's content."""
        return read_file(self._files.path(idx)) if self.load_bytes else super().pull_image(idx)


class ImageFolderList(_Files):
    """torchvision's `ImageFolder`s in a chain. Items are `(image, label)`.

    A root's classes are its top-level folders, sorted, and its labels follow on from those of the
    roots before it.

    Args:
        root_list: The image directories.
        transform: Called on the PIL image alone. It may be a `Compose` of this package.
        target_transform: Called on the label.
    """

    def __init__(
        self,
        root_list: Iterable[Path],
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
    ):
        self.root_list = (
            [root_list] if isinstance(root_list, str | os.PathLike) else list(root_list)
        )
        self.transforms = transform
        self.target_transform = target_transform
        self.classes: list[str] = []
        samples: list[tuple[bytes, int]] = []
        times: dict[str, int] = {}
        for root in map(_existing, self.root_list):
            names, facts = list_images(root, _TORCHVISION_EXTENSIONS)
            classes = sorted(folder for folder in facts["folders"] if folder and "/" not in folder)
            labels = {name: label for label, name in enumerate(classes, len(self.classes))}
            nested = (name for name in map(os.fsdecode, names.tolist()) if "/" in name)
            listed = sorted(
                (labels[name.partition("/")[0]], os.path.split(name)) for name in nested
            )
            if not listed:
                raise _no_images(root, _TORCHVISION_EXTENSIONS)
            base = os.path.abspath(root)
            samples += [(os.fsencode(os.path.join(base, *parts)), label) for label, parts in listed]
            self.classes += classes
            times |= {os.path.join(base, name): time for name, time in facts["folders"].items()}
        paths = np.array([path for path, _ in samples], bytes)
        self._hold(os.sep, paths, np.array([label for _, label in samples], np.int64), times=times)

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, label = self.pull_image(self._checked(idx)), int(self._labels[idx])
        if isinstance(self.transforms, Compose) or any(map(is_built_in, flatten(self.transforms))):
            image = Compose(flatten(self.transforms))(image, None)[0]
        elif self.transforms is not None:
            image = self.transforms(image)
        return image, label if self.target_transform is None else self.target_transform(label)


def _existing(root: Path) -> str:
    if not os.path.isdir(root := os.path.expanduser(root)):
        raise NotADirectoryError(f"Im dir '{root}' not found. Expected <root>/<class>/<image>.")
    return root


def _no_images(root: str, extensions: Sequence[str], where: str = "") -> RuntimeError:
    return RuntimeError(
        f"Found 0 images in subfolders of {root}{where}. Supported image extensions are "
        f"{', '.join(extensions)}"
    )
