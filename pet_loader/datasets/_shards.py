"""WebDataset shards, as datasets with a length whose items are read by offset."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader._base import checks, dropped, locations
from pet_loader._base.user_code import built_in
from pet_loader.datasets._image_folder import _Files
from pet_loader.datasets._listed import ListedImages, checked_flip_idx
from pet_loader.datasets._record_parser import BOX_FORMATS
from pet_loader.datasets._shard_index import Shards, read_shards, shard_paths
from pet_loader.errors import ConfigError

Path = str | os.PathLike[str]


class WebDataset(ListedImages):
    """The samples of tar shards. Items are those of a `RecordDataset`.

    A sample is the members that share a name up to its first dot: one image, and a `.cls` file with
    its class, or else a `.json` file with a record's keys but "path".

    Args:
        shards: A path or URL such as "train-{0000..1023}.tar", or a list of them.
        classes: As for `RecordDataset`, and so are the other arguments.
    """

    def __init__(
        self,
        shards: Path | Iterable[Path],
        *,
        classes: Iterable[Any] | None = None,
        box_format: str = "xyxy",
        flip_idx: Sequence[int] | None = None,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
        transforms: Callable[..., Any] | None = None,
        exif_orientation: bool = False,
    ):
        box_format = checks.checked("box_format", box_format, checks.choice(*BOX_FORMATS))
        self.transform, self.target_transform = transform, target_transform
        self.transforms = transforms
        patterns = [shards] if isinstance(shards, str | os.PathLike) else shards
        names = None if classes is None else list(classes)
        found = _read(patterns, names, box_format, exif_orientation)
        self.root, self.shards, self.classes = (
            os.path.dirname(found.paths[0]),
            found.paths,
            found.classes,
        )
        self._labels_are_ids, self._dropped = not found.classes, found.dropped
        points = found.targets.keypoints
        self._hold(
            os.sep,
            found.names,
            found.targets,
            sizes_wh=found.sizes_wh,
            flip_idx=checked_flip_idx(flip_idx, 0 if points is None else points.shape[1]),
            exif_orientation=exif_orientation,
        )
        for note in self._drop_empty_boxes(lambda i: self._image_of(found, i)):
            note.warn(self.shards[0])

    def _image_of(self, found: Shards, position: int) -> str:
        item = np.searchsorted(found.targets.object_starts, position, side="right") - 1
        return self._files.path(int(item))


@built_in
class ShardedImages(_Files):
    """Shards with a class for each image, in place of the class folders of one of Pet's configs."""

    def __init__(
        self,
        root: Path,
        ann_file: Path,
        ann_types: Iterable[str],
        ann_fields: Mapping[str, Any],
        transforms: Callable[..., Any],
        *,
        exif_orientation: bool,
        **_: Any,
    ):
        found = _read([root], None, "xyxy", exif_orientation)
        unread = {*ann_fields.get("cls", {})} - {"num_classes"}
        if ann_file or unread or found.targets.boxes is not None:
            message = f"The shards '{root}' must hold classes, and take no label list or options."
            raise ConfigError(message, path=found.paths[0])
        self.root, self.ann_file = os.path.dirname(found.paths[0]), ""
        self.ann_types, self.ann_fields = set(ann_types), dict(ann_fields)
        self.transforms, self.classes, self._dropped = transforms, found.classes, found.dropped
        self.class_to_idx = {name: label for label, name in enumerate(found.classes)}
        self._labels_are_ids = not found.classes
        options: dict[str, Any] = {"exif_orientation": exif_orientation, "sizes_wh": found.sizes_wh}
        self._hold(os.sep, found.names, found.targets.labels, times={}, **options)

    def _identity(self) -> list[np.ndarray]:
        return [self._names.without_folders().joined(), self._labels]


def names_shards(path: str) -> bool:
    """Tells whether a dataset's folder is a pattern of tar files."""
    return path.lower().endswith(".tar") and locations.expanded(path) != [path]


def _read(
    patterns: Iterable[Path], classes: list[Any] | None, box_format: str, exif_orientation: bool
) -> Shards:
    paths = shard_paths(checks.checked("shards", each, checks.path) for each in patterns)
    found = read_shards(paths, classes, box_format, exif_orientation=exif_orientation)
    for note in found.notes:
        note.warn(paths[0])
    dropped.announce(paths[0], found.dropped)
    return found
