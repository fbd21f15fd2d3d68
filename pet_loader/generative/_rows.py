"""What a results dict holds while many samples are planned at once.

The transforms run unchanged on such a dict. An image is then a `PlannedImage`, and whatever else
differs between the samples is `Varying`. The functions here take either that or the real thing.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dali_pipes.program import Program, TensorFormat
from pet_loader._base.strings import Strings
from pet_loader._cpu.render import render
from pet_loader._io.listing import Sizes
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples
from pet_loader._plan.scene import Scene

Edit = Callable[[Scene], None]


class Field:
    """One key's value in each entry of a dataset."""

    def __init__(self, values: Sequence[Any]):
        self.values = values
        self.holds_paths = all(isinstance(value, str | os.PathLike) for value in values)
        self.sizes: Sizes | None = None

    def sizes_wh(self, entries: np.ndarray) -> np.ndarray:
        """Returns the sizes of some of the images that the values name, or raises `ImageError`."""
        if self.sizes is None:
            paths = [os.path.abspath(path) for path in self.values]
            folders = filter(os.path.isdir, set(map(os.path.dirname, paths)))
            self.sizes = Sizes(
                os.sep,
                Strings.of(map(os.fsencode, paths)),
                exif_orientation=False,
                folders={folder: os.stat(folder).st_ctime_ns for folder in folders},
            )
        found = self.sizes.all()[entries].astype(np.int64)
        for row in np.flatnonzero(found[:, 0] == 0).tolist():
            found[row] = self.sizes.of(entries[row])
        return found


class Varying:
    """A value that depends on the row. It is worked out only if a sample keeps it."""

    def __init__(self, of_row: Callable[[int], Any]):
        self.of_row = of_row


class Stored(Varying):
    """The values that some entries of a dataset have."""

    def __init__(self, field: Field, entries: np.ndarray):
        super().__init__(lambda row: field.values[entries[row]])
        self.field, self.entries = field, entries


@dataclass(frozen=True, kw_only=True, eq=False)
class PlannedImage:
    """One colour image of each row: its file, and what is to be done to it."""

    paths: list[str]
    source_wh: np.ndarray
    size_wh: np.ndarray
    bgr: bool
    edits: tuple[Edit, ...] = ()

    def pixel_plan(self) -> Program:
        """Returns the plan of the uint8 images."""
        recording = _recorded(Samples.pictures(self.source_wh, self.paths), self.edits)
        return lower(recording, TensorFormat(bgr=self.bgr, dtype="uint8"))


def size_of(image: Any) -> np.ndarray:
    """Returns the (rows, 2) widths and heights. A real image is one row."""
    if isinstance(image, PlannedImage):
        return image.size_wh
    if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
        raise TypeError(f"An image is an (H, W) or (H, W, C) array, got {image!r:.80}.")
    return np.array([image.shape[1::-1]])


def shape_of(image: Any) -> Any:
    """Returns what `image.shape` is or will be."""
    if isinstance(image, PlannedImage):
        return Varying(lambda row: (*image.size_wh[row, ::-1].tolist(), 3))
    return image.shape


def per_row(image: Any, of_row: Callable[[int], Any]) -> Any:
    """Returns a value that goes with an image."""
    return Varying(of_row) if isinstance(image, PlannedImage) else of_row(0)


def edited(image: Any, edit: Edit, size_wh: np.ndarray) -> Any:
    """Returns an image, or each of a list of frames, after a step that gives it this size."""
    if isinstance(image, list):
        return [edited(frame, edit, size_wh) for frame in image]
    if isinstance(image, PlannedImage):
        return replace(image, edits=(*image.edits, edit), size_wh=size_wh)
    recording = _recorded(Samples.pictures(size_of(image)), [edit])
    pixels = render(image, lower(recording, TensorFormat()).steps, 0)
    return pixels.reshape(*pixels.shape[:2], *image.shape[2:])  # OpenCV drops a lone channel


def first_frame(key: str, image: Any) -> Any:
    """Returns an image, or the first of a list of frames, which must have one size."""
    if not isinstance(image, list):
        return image
    sizes = np.array([size_of(frame) for frame in image])
    if not image or (sizes != sizes[0]).any():
        raise ValueError(f"The frames of {key} must have one size, got {sizes.tolist()!r:.80}.")
    return image[0]


def _recorded(pictures: Samples, edits: Sequence[Edit]) -> Recording:
    recording = Recording(pictures, Shared())
    for edit in edits:
        edit(Scene(recording))
    return recording
