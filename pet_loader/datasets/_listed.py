"""Image files whose targets are held as flat arrays: the base of records and of YOLO's layout."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from pet_loader._base import checks, locations, ragged
from pet_loader._base.dropped import Dropped, Tally
from pet_loader._base.strings import Strings
from pet_loader._io.findings import Note
from pet_loader._io.images import read_image
from pet_loader._io.listing import Sizes
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.tv_targets import with_drawn_masks
from pet_loader.datasets._torch_style import TorchStyleDataset
from pet_loader.errors import ConfigError
from pet_loader.structures._rings import Rings


class ListedImages(TorchStyleDataset):
    """Image files, with a label or with objects each. Boxes are clipped to their image."""

    classes: list[str]
    _dropped: tuple[Dropped, ...] = ()
    _in_shares = False  # coordinates are held as shares of the image's width and height

    def _hold(
        self,
        root: str,
        names: Sequence[str] | Strings,
        targets: Samples,
        *,
        sizes_wh: np.ndarray | None = None,
        flip_idx: list[int] | None,
        exif_orientation: bool,
    ) -> None:
        """Keeps the targets, which `targets_of` has made, and reads the sizes if none are given."""
        exif_orientation = checks.checked("exif_orientation", exif_orientation, checks.boolean)
        fields = {"bbox": targets.boxes, "mask": targets.rings, "keypoints": targets.keypoints}
        self.flip_idx = flip_idx
        self._schema = Schema(
            kinds=("label", *(kind for kind, values in fields.items() if values is not None)),
            partners=None if flip_idx is None else tuple(flip_idx),
            keypoint_count=0 if targets.keypoints is None else targets.keypoints.shape[1],
            exif_orientation=exif_orientation,
            tv_tensors=True,
        )
        self._targets = targets
        self._names = names if isinstance(names, Strings) else Strings.of(map(os.fsencode, names))
        root = locations.absolute(root)
        self._files = Sizes(root, self._names, exif_orientation=exif_orientation, known=sizes_wh)
        if not self._files.all().any():
            self._forget_sizes()
            self._files.of(0)  # no file can be read, and this says why

    def __len__(self) -> int:
        return len(self._names)

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's label."""
        return {name: label for label, name in enumerate(self.classes)}

    def get_img_info(self, idx: int) -> dict[str, Any]:
        """Returns the `file_name`, which is a full path, `width` and `height` of an image."""
        width, height = self._files.of(idx)
        return {"file_name": self._files.path(idx), "width": width, "height": height}

    def pull_image(self, idx: int) -> Image.Image:
        """Returns an item's untransformed RGB image."""
        size, exif = self._files.at(np.array([idx]))[0].tolist(), self._schema.exif_orientation
        if self._targets.boxes is None:
            size = None  # no target depends on it
        return Image.fromarray(read_image(self._files.path(idx), size, exif_orientation=exif))

    def _drop_empty_boxes(self, name: Callable[[int], str]) -> list[Note]:
        """Drops objects whose box has no area inside the image. `name` says where object i is."""
        targets = self._targets
        if targets.boxes is None:
            return []
        sizes = self._files.all()[ragged.owners(targets.object_starts)]
        limits = 1 if self._in_shares else np.tile(np.where(sizes > 0, sizes, np.inf), 2)
        clipped = np.clip(targets.boxes, 0, limits)
        empty = (clipped[:, 2:] <= clipped[:, :2]).any(axis=1)
        tally = Tally("objects", len(empty))
        tally.drop(empty, "have a box that is empty inside the image")
        self._targets, self._dropped = targets.keep(~empty), (*self._dropped, *tally.drops)
        problem = "objects whose box is empty inside the image are dropped"
        chosen = np.flatnonzero(empty).tolist()
        return [Note.about("empty-box", problem, chosen, name)] if chosen else []

    def _samples(self, items: np.ndarray) -> Samples:
        sizes, samples = self._files.at(items), self._targets.take(items)
        if samples.boxes is not None:
            object_sizes = sizes[ragged.owners(samples.object_starts)].astype(np.float32)
            if self._in_shares:
                _scale(samples, object_sizes)
            np.clip(samples.boxes, 0, np.tile(object_sizes, 2), out=samples.boxes)
        samples = replace(
            samples,
            schema=self._schema,
            paths=np.array(self._files.paths(items), object),
            size_wh=sizes,
            image_ids=samples.image_ids.astype(object),
        )
        return with_drawn_masks(samples)

    def _sizes_wh(self) -> np.ndarray:
        return np.maximum(self._files.all(), 1)

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return ragged.owners(self._targets.object_starts), self._targets.labels

    def _identity(self) -> list[np.ndarray]:
        return [self._names.without_folders().joined(), *self._item_labels()]

    def _forget_sizes(self) -> bool:
        self._files.forget()
        return True


def targets_of(counts: Sequence[int] | np.ndarray, labels: np.ndarray, **fields: Any) -> Samples:
    """Returns the targets of images with so many objects each, without their files and sizes."""
    return Samples(
        schema=Schema(kinds=()),
        paths=np.broadcast_to(np.array(None), len(counts)),
        size_wh=np.broadcast_to(0, (len(counts), 2)),
        object_starts=ragged.starts_of(counts),
        labels=labels,
        **{"image_ids": np.arange(len(counts)), **fields},
    )


def boxes_around(rings: Rings) -> np.ndarray:
    """Returns the xyxy box of each object's polygons, or zeros if it has none."""
    drawn, boxes = np.diff(rings.object_starts) > 0, np.zeros((len(rings), 4), np.float32)
    firsts = rings.ring_starts[rings.object_starts[:-1][drawn]]
    boxes[drawn, :2] = np.minimum.reduceat(rings.vertices, firsts)
    boxes[drawn, 2:] = np.maximum.reduceat(rings.vertices, firsts)
    return boxes


def checked_flip_idx(value: object, count: int, name: str = "flip_idx") -> list[int] | None:
    """Returns the keypoint that each of `count` becomes in a mirror, or None if none is given."""
    order = checks.checked(name, value, checks.optional(checks.many(checks.integer(), empty=True)))
    if order and sorted(order) != list(range(count)):
        needed = f"list each of the {count} keypoints once, counting from 0"
        message = f"{name} should {needed}, got {order!r:.200}."
        raise ConfigError(message, kind="flip-pairs", record="flip_idx")
    return order or None


def _scale(samples: Samples, object_sizes: np.ndarray) -> None:
    """Turns shares of each object's image into pixels, in place."""
    if samples.boxes is not None:
        samples.boxes[:] *= np.tile(object_sizes, 2)
    if samples.keypoints is not None:
        samples.keypoints[..., :2] *= object_sizes[:, None]
    if (rings := samples.rings) is not None:
        vertex_counts = np.diff(rings.ring_starts[rings.object_starts])
        rings.vertices[:] *= np.repeat(object_sizes, vertex_counts, axis=0)
