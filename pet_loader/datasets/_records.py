"""A dataset from records in memory, such as the rows of a CSV file or of a data frame."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pet_loader._base import checks, locations
from pet_loader.datasets._listed import ListedImages, checked_flip_idx
from pet_loader.datasets._record_parser import BOX_FORMATS, parse_records
from pet_loader.errors import AnnotationError, DataWarning


class RecordDataset(ListedImages):
    """Image files with a label each, or with boxes, polygons and keypoints in pixels.

    Items are `(PIL image, label)`, or `(PIL image, target)` as torchvision's v2 transforms take
    them: a dict of "image_id", xyxy "boxes" and "labels", and if the records have them "masks",
    and "keypoints" with their "visibility". Boxes are clipped to their image.

        RecordDataset(zip(frame["file"], frame["species"]), root="photos")
        RecordDataset([{"path": "a.jpg", "boxes": [[4, 4, 60, 40]], "labels": ["cat"]}])

    Args:
        records: All in one of three forms. For classes: `(path, label)`, or a mapping of "path"
            and "label". For an image's objects: "path", and "labels", "boxes", "polygons" and
            "keypoints" with an entry for each. For one object: "path", "label", "box", "polygons"
            and "keypoints"; records with the same path are one item. Four columns, "xmin", "ymin",
            "xmax" and "ymax", may stand for "box". "image_id" is optional.
        root: The folder in which relative paths start. For URLs, it names their host.
        classes: The names, in the order of their labels. By default those found, in natural order.
            Labels that are whole numbers stay as they are, unless `classes` lists numbers.
        box_format: "xyxy", "xywh" or "cxcywh".
        flip_idx: The keypoint that each becomes in a mirror.
        transform: Called on the image.
        target_transform: Called on the target.
        transforms: Called last, on both.
        exif_orientation: Whether to turn images as their EXIF tags say.

    Attributes:
        classes: The name of each label.
    """

    def __init__(
        self,
        records: Iterable[Mapping[str, Any] | Sequence[Any]],
        root: str | os.PathLike[str] = "",
        *,
        classes: Iterable[Any] | None = None,
        box_format: str = "xyxy",
        flip_idx: Sequence[int] | None = None,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
        transforms: Callable[..., Any] | None = None,
        exif_orientation: bool = False,
    ):
        self.root = checks.checked("root", root, checks.path)
        box_format = checks.checked("box_format", box_format, checks.choice(*BOX_FORMATS))
        self.transform, self.target_transform = transform, target_transform
        self.transforms = transforms
        parsed = parse_records(records, classes, box_format)
        self.classes, points = parsed.classes, parsed.targets.keypoints
        self._labels_are_ids = not self.classes
        self._hold(
            self.root,
            [_listed(path) for path in parsed.paths],
            parsed.targets,
            flip_idx=checked_flip_idx(flip_idx, 0 if points is None else points.shape[1]),
            exif_orientation=exif_orientation,
        )
        for note in *parsed.notes, *self._drop_empty_boxes(parsed.name_of_object):
            warning = DataWarning(f"Records: {note.text}.", kind=note.kind, count=note.records)
            warnings.warn(warning, stacklevel=2)


def _listed(path: str) -> str:
    if locations.has_secret(path):
        raise AnnotationError(f"The record of {path!r} {locations.LISTED_SECRET}.", kind="record")
    return locations.listed(path)
