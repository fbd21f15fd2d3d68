"""Classification and re-identification data in folders."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from pet_loader._base import checks, locations
from pet_loader._base import dropped as _dropped
from pet_loader._base.dropped import Dropped
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader._base.strings import Strings
from pet_loader._io import image_names, storage
from pet_loader._io.images import read_file, read_image
from pet_loader._io.listing import MIRROR_FOLDERS, Sizes, list_images
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.structures import image_target
from pet_loader.datasets import _class_map
from pet_loader.datasets._base import LabelledImages
from pet_loader.datasets._class_map import ClassMap
from pet_loader.datasets._classified import Classified, warn_about_folder
from pet_loader.datasets._folder_labels import by_layout, warn_of_hidden_folders
from pet_loader.datasets._folder_options import (
    PREFIX,
    FolderOptions,
    read_options,
)
from pet_loader.datasets._label_list import LIST_EXTENSIONS, by_list
from pet_loader.errors import with_kind
from pet_loader.transforms._base import Compose, Transform, flatten

Path = str | os.PathLike[str]

_TORCHVISION_EXTENSIONS = ".png", ".jpg", ".jpeg", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"
_KEYWORDS = "transform", "transforms", "is_train", "load_bytes", "class_map", "exif_orientation"


class _Files(LabelledImages):
    """Image files with a label each. Their sizes are read when a loader first needs them."""

    _dropped: tuple[Dropped, ...] = ()
    _restore_hints: tuple[str, ...] = ()

    def _hold(
        self,
        root: str,
        names: Strings,
        labels: np.ndarray,
        cameras: np.ndarray | None = None,
        *,
        times: Mapping[str, int],
        exif_orientation: bool = False,
        sizes_wh: np.ndarray | None = None,
    ) -> None:
        folder = locations.absolute(root)
        self._files = Sizes(
            folder, names, exif_orientation=exif_orientation, folders=times, known=sizes_wh
        )
        self._root, self._names, self._labels, self._cameras = root, names, labels, cameras
        kinds = ("label",) if cameras is None else ("label", "camera")
        self._schema = Schema(kinds=kinds, exif_orientation=exif_orientation)

    @cached_property
    def samples(self) -> list[tuple[str, int]]:
        """Each item's path and label."""
        paths = (image_names.image_path(self._root, name) for name in self._names.tolist())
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

    def _samples(self, items: np.ndarray) -> Samples:
        return self._described(items, self._files.at(items))

    def _described(self, items: np.ndarray, sizes: Any) -> Samples:
        return self._labelled(
            items,
            paths=np.array(self._files.paths(items), object),
            size_wh=np.array(sizes, np.int64),
            cameras=None if self._cameras is None else self._cameras[items],
        )

    def _sizes_wh(self) -> np.ndarray:
        return np.maximum(self._files.all(), 1)

    def _identity(self) -> list[np.ndarray]:
        return [self._names.joined(), self._labels]

    def _forget_sizes(self) -> bool:
        self._files.forget()
        return True


class ImageFolderDataset(_Files):
    """The images under `root`, in natural order, each with its `label`.

    A file's class is the name of its folder, or of the one above a folder such as "images". A label
    list gives the files and their classes instead. Market1501, DukeMTMC and VehicleID give
    identities: renumbered from 0 for training, and otherwise as published, so that query and
    gallery agree. Unknown keywords are ignored.

    Args:
        root: The image directory.
        ann_file: A .txt, .csv or .tsv file with an image and its label on each line.
        ann_types: Unused.
        ann_fields: Under `cls`: `class_map`; for folders `class_folder`, `extensions` and
            `keep_hidden`; for lists `image_column`, `label_column`, `split` and `identities`.
        transforms: Called last, on the PIL image and the target. `transform` is the same.
        is_train: Whether identities are renumbered.
        filter_invalid_ann: Unused.
        filter_crowd_ann: Unused.
        load_bytes: Whether items hold the file's bytes in place of an image.
        class_map: A file of one class per line, in the order of their labels, or a mapping such
            as another dataset's `class_to_idx`. Classes that it lacks are skipped.
        exif_orientation: Whether to turn images as their EXIF tags say.

    Attributes:
        class_to_idx: Each class's label.
        classes: Their names by label; readable ones, if the class map or a label_mapping.txt
            has them.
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
        self.root, self.ann_file = existing_folder(root), locations.named(ann_file or "")
        self.ann_types, self.ann_fields = set(ann_types or ()), dict(ann_fields or {})
        self.transforms = kwargs.get("transform") if transforms is None else transforms
        self.is_train = is_train
        self.load_bytes = load_bytes
        warn_of_near_misses(kwargs, _KEYWORDS)
        has_meanings = "label_mapping" in os.path.basename(self.ann_file)
        has_list = self.ann_file.lower().endswith(LIST_EXTENSIONS) and not has_meanings
        if self.ann_file and not has_list and not has_meanings:
            problem = f"'{self.ann_file}' has no effect, and the folders give the labels"
            advice = f"A label list ends in {', '.join(LIST_EXTENSIONS)}."
            warn_about_folder(self.root, problem, (), advice, "no-effect")
        options = read_options(self.ann_fields.get("cls"), has_list=has_list)
        options = replace(options, class_map=class_map or options.class_map)
        found, given, times = self._find(options, has_list)
        used, class_labels = _class_map.number_classes(self.root, found, given, is_train=is_train)
        labels = np.array([*class_labels, -1], np.int64)[found.class_ids]
        unmapped = Dropped(
            unit=found.unit,
            reason="are of classes that the class map lacks",
            count=int(((labels < 0) & (found.class_ids >= 0)).sum()),
            total=found.total,
            keep=f"Add them to {PREFIX}class_map to keep them.",
            asked_for=True,
        )
        self._dropped, self._restore_hints = (*found.dropped, unmapped), (*found.restore_hints,)
        kept = np.flatnonzero(labels >= 0)
        if not len(kept):
            why = [_dropped.summary(self._dropped)]
            if unmapped.count:
                why += [_class_map.unmatched_names(used, ()), f"Found: {found.classes[:5]}."]
            raise _no_images(self.root, options.extensions, why)
        _dropped.announce(self.ann_file if has_list else self.root, self._dropped)
        self._hold(
            self.root,
            found.names if len(kept) == len(labels) else found.names.take(kept),
            labels[kept],
            None if found.cameras is None else found.cameras[kept],
            times=times,
            exif_orientation=exif_orientation,
        )
        self.class_to_idx = dict(used.labels)
        has_huge_labels = max(used.labels.values()) >= _class_map.MOST_CLASSES
        keeps_identities = found.numbering == "identities" and not is_train and given is None
        self._labels_are_ids = has_huge_labels or keeps_identities
        meanings = _class_map.read_meanings(
            locations.absolute(self.root), self.ann_file if has_meanings else ""
        )
        self.classes = _class_map.names_by_label(
            used, {**meanings, **used.meanings}, fill=not self._labels_are_ids
        )

    def _find(
        self, options: FolderOptions, has_list: bool
    ) -> tuple[Classified, ClassMap | None, Mapping[str, int]]:
        """Returns the files, the user's class map, and when the folders last changed."""
        if has_list:
            found = by_list(self.ann_file, self.root, options, is_train=self.is_train)
            given = _class_map.read_class_map(options.class_map, self.root, found.classes)
            return found, given, {"": storage.status(self.root).st_ctime_ns}
        listing = list_images(self.root, options.extensions, keep_hidden=options.keep_hidden)
        folder_names = {os.path.basename(folder) for folder in listing.folders if folder}
        given = _class_map.read_class_map(options.class_map, self.root, folder_names)
        found = by_layout(self.root, listing, options, given.labels if given else ())
        return found, given, listing.folders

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
        extensions: Those of the files to list. By default, of every format that is decoded.
        keep_hidden: Whether to list hidden files and folders, and those of tools.
    """

    def __init__(
        self,
        root_list: Iterable[Path],
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
        *,
        extensions: Sequence[str] | None = None,
        keep_hidden: bool = False,
    ):
        self.root_list = (
            [root_list] if isinstance(root_list, str | os.PathLike) else list(root_list)
        )
        self.transforms = transform
        self.target_transform = target_transform
        self.classes: list[str] = []
        samples: list[tuple[bytes, int]] = []
        times: dict[str, int] = {}
        suffixes = checks.checked("extensions", extensions, image_names.extensions)
        keep_hidden = checks.checked("keep_hidden", keep_hidden, checks.boolean)
        for root in map(existing_folder, self.root_list):
            listing = list_images(root, suffixes, keep_hidden=keep_hidden)
            warn_of_hidden_folders(root, listing)
            classes = sorted(folder for folder in listing.folders if folder and "/" not in folder)
            labels = {name: label for label, name in enumerate(classes, len(self.classes))}
            nested = (name for name in map(os.fsdecode, listing.names.tolist()) if "/" in name)
            listed = sorted(
                (labels[name.partition("/")[0]], os.path.split(name)) for name in nested
            )
            loose = Dropped(
                unit="files",
                reason="are outside a class folder",
                count=len(listing.names) - len(listed),
                total=listing.total,
            )
            dropped = (*listing.dropped(""), loose)
            if not listed:
                raise _no_images(root, suffixes, [_dropped.summary(dropped)])
            _dropped.announce(root, dropped)
            self._dropped += dropped
            self._restore_hints += (*listing.restore_hints("", _TORCHVISION_EXTENSIONS),)
            hidden = listing.hidden_folders.keys() - MIRROR_FOLDERS
            if any("/" not in folder for folder in hidden):
                self._restore_hints += ("Set keep_hidden to true to number hidden folders too.",)
            base = locations.absolute(root)
            samples += [(os.fsencode(os.path.join(base, *parts)), label) for label, parts in listed]
            self.classes += classes
            times |= {os.path.join(base, name): time for name, time in listing.folders.items()}
        paths = Strings.of(path for path, _ in samples)
        self._hold(os.sep, paths, np.array([label for _, label in samples], np.int64), times=times)

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, label = self.pull_image(self._checked(idx)), int(self._labels[idx])
        if isinstance(self.transforms, Compose | Transform):
            image = Compose(flatten(self.transforms))(image, None)[0]
        elif self.transforms is not None:
            image = self.transforms(image)
        return image, label if self.target_transform is None else self.target_transform(label)


def existing_folder(root: Path) -> str:
    """Returns the path with `~` expanded, or raises if it is no folder."""
    if not storage.isdir(root := locations.named(root)):
        message = (
            f"Im dir '{root}' not found.{storage.instead(root)} Expected <root>/<class>/<image>."
        )
        raise with_kind(NotADirectoryError(message), "not-found", path=root)
    return root


def _no_images(root: str, extensions: Sequence[str], why: Sequence[str]) -> RuntimeError:
    message = (
        f"Found 0 images in subfolders of {root}. Supported image extensions are "
        f"{', '.join(extensions)}."
    )
    return with_kind(RuntimeError(" ".join(filter(None, [message, *why]))), "folder", path=root)
