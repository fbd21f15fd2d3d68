"""A dataset as flat arrays, from which pairs are drawn without opening a file."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from pet_loader._base import faults, locations, ragged
from pet_loader._base.dropped import Dropped, announce
from pet_loader._base.strings import Strings
from pet_loader._base.user_code import behaves_as, refuse_uncalled
from pet_loader._io import cache, on_threads
from pet_loader._io.headers import spot_stamp
from pet_loader._io.images import read_size
from pet_loader.engine._state import digest
from pet_loader.errors import AnnotationError, ImageError
from pet_loader.tracking._component import Component

T = TypeVar("T")

ABSENT_BOX = 0, 0, -1, -1

_VERSION = 1
_THREADS = 8
_NO_OBJECT = [[-1, -1, -1, -1]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """Items, each a video with one box per frame or a still image with one box per object."""

    folders: Sequence[str]  # one per item; a frame's path is this and its name, joined as they are
    frame_starts: np.ndarray  # (items + 1,)
    names: Strings  # one per frame
    sizes_wh: np.ndarray  # (frames, 2); 0 where no frame of the item could be read
    box_starts: np.ndarray  # (items + 1,)
    boxes: np.ndarray  # (boxes, 4) float32, xyxy
    cache_key: list[Any] | None = None  # of the entry that holds sizes read from the files
    dropped: tuple[Dropped, ...] = ()
    restore_hints: tuple[str, ...] = ()  # how to get the first release's table, if this differs

    def paths(self, items: np.ndarray, frames: np.ndarray) -> list[str]:
        """Returns the paths of frames, given by their items and their rows in `names`."""
        pairs = zip(items.tolist(), self.names.at(frames), strict=True)
        return [self.folders[item] + os.fsdecode(name) for item, name in pairs]

    def frames_of(self, item: int) -> list[str]:
        """Returns an item's paths."""
        frames = np.arange(*self.frame_starts[item : item + 2])
        return self.paths(np.full(len(frames), item), frames)

    def is_stale_at(self, path: str) -> bool:
        """Tells whether `frame_sizes` now gives other sizes for the item that has this frame."""
        for item, folder in enumerate(self.folders):
            if path.startswith(folder) and path in (frames := self.frames_of(item)):
                cached = self.sizes_wh[slice(*self.frame_starts[item : item + 2])]
                return not np.array_equal(frame_sizes(frames), cached)
        return False

    def digest(self) -> str:
        """Returns a hash of the items' lengths and first boxes, wherever the files lie."""
        first_boxes = self.boxes[self.box_starts[:-1]].view(np.int32)
        # Each hint marks a way in which the first release read other samples. Its states must fail.
        corrected = np.ones(len(self.restore_hints), int)
        return digest([self.frame_starts, self.box_starts, first_boxes, corrected])


class TableDataset(Component):
    """A dataset whose item is `{"image": [path, ...], "anno": (N, 4) float32 xyxy}`."""

    _upstream_hooks: ClassVar[tuple[str, ...]] = ()

    def update_params(self) -> None:
        self._table = self._announced()

    def __len__(self) -> int:
        return len(self._table.folders)

    def __getitem__(self, item: int) -> dict[str, Any]:
        if not -len(self) <= item < len(self):
            raise IndexError(f"{type(self).__name__} has {len(self)} items, got index {item}.")
        item %= len(self)
        return {"image": self._table.frames_of(item), "anno": self._anno(item)}

    def _anno(self, item: int) -> Any:
        return self._table.boxes[slice(*self._table.box_starts[item : item + 2])].copy()

    @cached_property
    def _table(self) -> Table:
        return self._announced()

    @property
    def _dropped(self) -> tuple[Dropped, ...]:
        return self._table.dropped

    def _announced(self) -> Table:
        advice = "To change the items, override __getitem__ and __len__."
        refuse_uncalled(self, self._upstream_hooks, "video_analyst", advice)
        table = self._open()
        announce(name_of(self), table.dropped)
        return table

    def _open(self) -> Table:
        """Reads the dataset's files."""
        raise NotImplementedError


def name_of(dataset: Any) -> str:
    """Returns what messages call a dataset: its root, or else its class."""
    return str(dataset.get_hps().get("dataset_root") or type(dataset).__name__)


def is_present(boxes: np.ndarray) -> np.ndarray:
    """Returns which of (n, 4) xyxy boxes have a width and a height."""
    return (boxes[:, 2:] - boxes[:, :2] > -1).all(axis=1)


def table_of(dataset: Any, *, masks: bool) -> Table:
    """Returns any dataset's table. That of a user's own is made by reading each item once.

    If its annotations are `masks`, the boxes only count them.
    """
    if behaves_as(dataset, TableDataset, "__len__", "__getitem__"):
        return dataset._table
    items = []
    for item in range(len(dataset)):
        try:
            items.append(_checked_item(dataset, item, masks))
        except AnnotationError as error:
            faults.report(error)
    if not items:
        raise AnnotationError(f"{type(dataset).__name__} is empty.", kind="no-samples")
    names = Strings.of(os.fsencode(path) for paths, _ in items for path in paths)
    starts = ragged.starts_of([len(paths) for paths, _ in items])
    key = [locations.real(items[0][0][0]), "frame sizes", digest([names.joined(), starts])]

    def measure() -> cache.Entry:
        sizes = read_each(frame_sizes, [paths for paths, _ in items])
        return {"sizes_wh": np.concatenate(sizes)}, {}

    stamp = [_VERSION, spot_stamp(len(items), lambda item: items[item][0][0])]
    return Table(
        folders=[""] * len(items),
        frame_starts=starts,
        names=names,
        sizes_wh=cache.shared(key, stamp, measure)[0]["sizes_wh"],
        box_starts=ragged.starts_of([len(boxes) for _, boxes in items]),
        boxes=np.concatenate([boxes for _, boxes in items]),
        cache_key=key,
    )


def frame_sizes(paths: Sequence[str]) -> np.ndarray:
    """Returns a sequence's (n, 2) sizes, from three headers if those agree and else from all.

    A frame that cannot be read gets another's size, so that it fails only when it is loaded.
    """
    sizes = np.zeros((len(paths), 2), np.int32)
    probes = sorted({0, len(paths) // 2, len(paths) - 1})
    for frames in probes, range(len(paths)):
        for frame in frames:
            with contextlib.suppress(ImageError):
                sizes[frame] = read_size(paths[frame], exif_orientation=False)
        if sizes[0].all() and (sizes[probes] == sizes[0]).all():
            break
    known = sizes.all(axis=1)
    sizes[~known] = sizes[known.argmax()]
    return sizes


def read_each(read: Callable[[Any], T], sequences: Sequence[Any]) -> list[T]:
    """Returns what `read` gives for each sequence, using threads and showing progress."""
    return on_threads.read_each(read, sequences, title="Indexing sequences, once", threads=_THREADS)


def _checked_item(dataset: Any, item: int, masks: bool) -> tuple[list[str], np.ndarray]:
    record = dataset[item]
    try:
        if isinstance(record["image"], str | os.PathLike) or not len(record["image"]):
            raise TypeError("its image is not a list of paths")
        paths, anno = [os.fsdecode(path) for path in record["image"]], record["anno"]
        if not len(anno):
            boxes = np.array(_NO_OBJECT, np.float32)
        else:
            boxes = np.zeros((len(anno), 4), np.float32) if masks else np.array(anno, np.float32)
        if boxes.shape[1:] != (4,):
            raise ValueError(f"its anno has the shape {boxes.shape}")
    except (KeyError, TypeError, ValueError) as error:
        raise AnnotationError(
            f"{type(dataset).__name__}[{item}] should be {{'image': [path, ...], 'anno': (N, 4) "
            f"xyxy boxes}}: {error!r}.",
            kind="record",
            record=f"item {item}",
        ) from error
    boxes[~np.isfinite(boxes).all(axis=1)] = ABSENT_BOX
    return paths, boxes
