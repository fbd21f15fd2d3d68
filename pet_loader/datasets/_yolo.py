"""A dataset in YOLO's layout: a data.yaml, and a text file of labels for each image."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from pet_loader._base import checks, ragged
from pet_loader._base.dropped import Tally
from pet_loader._io.findings import Note
from pet_loader.datasets._listed import ListedImages, boxes_around, targets_of
from pet_loader.datasets._yolo_labels import BOX_NUMBERS, LabelRows, read_label_rows
from pet_loader.datasets._yolo_layout import DataFile, label_path, read_data_file, split_images
from pet_loader.errors import AnnotationError, ConfigError, with_kind
from pet_loader.structures._rings import Rings

_TASKS = "detect", "segment", "pose"
_SLACK = 0.01  # of the image, by which rounding may put a box outside


class YOLODataset(ListedImages):
    """One split of a dataset as Ultralytics and Roboflow write it, in the order of its paths.

    Items are `(PIL image, target)` as torchvision's v2 transforms take them: a dict of "image_id",
    which is the index, "boxes" as xyxy pixels and "labels"; for "segment" also "masks"; and for
    "pose" "keypoints" with their "visibility". An image without a label file has no objects.

    Args:
        data: The YAML file, or its folder.
        split: Its key that names the images, such as "train", "val" or "test".
        task: "detect", "segment" or "pose". By default "pose" if the file has `kpt_shape`,
            "segment" if all objects are polygons, and else "detect".
        root: The dataset's folder, in place of the file's `path`.
        transform: Called on the image.
        target_transform: Called on the target.
        transforms: Called last, on both.
        exif_orientation: Whether to turn images as their EXIF tags say, as Ultralytics does.

    Attributes:
        classes: The name of each label.
        task: The one that was given, or found.
        flip_idx: The keypoint that each becomes in a mirror, or None.
    """

    _in_shares = True

    def __init__(
        self,
        data: str | os.PathLike[str],
        split: str = "train",
        *,
        task: str | None = None,
        root: str | os.PathLike[str] = "",
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
        transforms: Callable[..., Any] | None = None,
        exif_orientation: bool = True,
    ):
        self.split = checks.checked("split", split, checks.text)
        task = checks.checked("task", task, checks.optional(checks.choice(*_TASKS)))
        self.transform, self.target_transform = transform, target_transform
        self.transforms = transforms
        file = read_data_file(checks.checked("data", data, checks.path))
        images, unlisted = split_images(file, split, checks.checked("root", root, checks.path))
        label_files = list(map(label_path, images))
        rows = read_label_rows(label_files, file)
        notes = _missing_file_notes(split, images, rows.has_file, file)
        owners = ragged.owners(ragged.starts_of(rows.counts))

        def name(row: int) -> str:
            return f"{os.path.basename(label_files[owners[row]])}, line {rows.lines[row]}"

        self.classes, self.task = file.classes, task or _task_of(rows, file)
        fields = _geometry(rows, file, self.task)
        notes += _row_notes(rows, fields["boxes"], file, task, name)
        self._hold(
            os.sep,
            images,
            targets_of(rows.counts, rows.labels, **fields).keep(~rows.is_repeat),
            flip_idx=file.flip_idx if self.task == "pose" else None,
            exif_orientation=exif_orientation,
        )
        repeats = Tally("objects", len(rows.labels))
        repeats.drop(rows.is_repeat, "repeat an earlier line")
        self._dropped = (*unlisted, *repeats.drops)
        kept = np.flatnonzero(repeats.kept)
        for note in *notes, *self._drop_empty_boxes(lambda position: name(kept[position])):
            note.warn(file.path)


def _is_box_only(rows: LabelRows) -> np.ndarray:
    return np.diff(rows.starts) == BOX_NUMBERS


def _task_of(rows: LabelRows, file: DataFile) -> str:
    if file.keypoint_shape:
        return "pose"
    return "segment" if len(rows.labels) and not _is_box_only(rows).any() else "detect"


def _geometry(rows: LabelRows, file: DataFile, task: str) -> dict[str, Any]:
    """Returns the rows' boxes, and what else the task needs, as shares of their images."""
    is_polygon = ~_is_box_only(rows) & (file.keypoint_shape is None)
    starts, positions = ragged.select(rows.starts, np.flatnonzero(is_polygon))
    rings = Rings(ragged.starts_of(is_polygon), starts // 2, rows.numbers[positions].reshape(-1, 2))
    boxes = boxes_around(rings)
    written = rows.numbers[rows.starts[:-1][~is_polygon, None] + np.arange(BOX_NUMBERS)]
    centres, sides = np.hsplit(written, 2)
    boxes[~is_polygon] = np.hstack([centres - sides / 2, centres + sides / 2])
    if task == "detect":
        return {"boxes": boxes}
    if task == "pose":
        return {"boxes": boxes, "keypoints": _keypoints(rows, file)}
    if len(is_polygon) and not is_polygon.any():
        message = f"The task is 'segment', but no label of '{file.path}' is a polygon."
        raise AnnotationError(message, kind="no-mask", path=file.path)
    return {"boxes": boxes, "rings": rings}


def _keypoints(rows: LabelRows, file: DataFile) -> np.ndarray:
    if file.keypoint_shape is None:
        message = f"The task is 'pose', but '{file.path}' has no kpt_shape."
        raise ConfigError(message, path=file.path, record="kpt_shape")
    (count, each), having = file.keypoint_shape, ~_is_box_only(rows)
    if len(having) and not having.any():
        message = f"'{file.path}' has a kpt_shape, but no label has keypoints. Pass task='detect'."
        raise AnnotationError(message, kind="keypoints", path=file.path)
    positions = rows.starts[:-1][having, None] + BOX_NUMBERS + np.arange(count * each)
    written = rows.numbers[positions].reshape(-1, count, each)
    if each == 2:  # a negative coordinate marks a point that is not labelled
        labelled = (written >= 0).all(axis=2, keepdims=True)
        written = np.concatenate([written * labelled, labelled], axis=2)
    points = np.zeros((len(having), count, 3), np.float32)
    points[having] = written
    return points


def _missing_file_notes(
    split: str, images: list[str], has_file: np.ndarray, file: DataFile
) -> list[Note]:
    example = f"That of '{images[0]}' would be '{label_path(images[0])}'"
    if split == "train" and not has_file.any():
        message = f"No training image of '{file.path}' has a label file. {example}."
        raise with_kind(FileNotFoundError(message), "not-found", path=label_path(images[0]))
    if not has_file.any():
        return [Note(f"no {split} image has a label file. {example}", "no-objects", len(images))]
    bare = [images[item] for item in np.flatnonzero(~has_file)]
    problem = f"{split} images without a label file have no objects"
    return [Note.about("no-objects", problem, bare, os.path.basename)] if bare else []


def _row_notes(
    rows: LabelRows,
    boxes: np.ndarray,
    file: DataFile,
    task: str | None,
    name: Callable[[int], str],
) -> list[Note]:
    """Returns a note on each kind of doubtful row. `task` is the one that was asked for."""
    is_outside = ((boxes < -_SLACK) | (boxes > 1 + _SLACK)).any(axis=1)
    cases = [
        ("dropped", "lines that repeat an earlier one are dropped", rows.is_repeat),
        ("box-outside", "boxes that reach outside their image are clipped", is_outside),
    ]
    box_only = _is_box_only(rows)
    if task != "detect" and not box_only.all():
        if file.keypoint_shape:
            cases.append(("keypoints", "objects with only a box get no keypoints", box_only))
        elif task == "segment":
            cases.append(("no-mask", "objects without a polygon get empty masks", box_only))
        else:
            problem = "some objects have no polygon, so without a task only boxes are read"
            cases.append(("no-mask", problem, box_only))
    return [
        Note.about(kind, problem, np.flatnonzero(chosen).tolist(), name)
        for kind, problem, chosen in cases
        if chosen.any()
    ]
