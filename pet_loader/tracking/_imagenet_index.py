"""Indexes folders of ImageNet DET or VID. The index is cached until a folder changes."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from pet_loader._base import faults, locations, ragged
from pet_loader._base.dropped import Dropped, summary
from pet_loader._base.monitor import waiting_for
from pet_loader._base.strings import Strings
from pet_loader._io import cache, listing, storage
from pet_loader._io.headers import spot_stamp
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of, is_hidden
from pet_loader._io.on_threads import read_once
from pet_loader.engine._state import digest
from pet_loader.errors import AnnotationError, with_kind
from pet_loader.tracking._frames import by_number
from pet_loader.tracking._imagenet_files import Annotation, Box, read_annotation
from pet_loader.tracking._table import Table, frame_sizes, read_each

_VERSION = 1
_NO_OBJECT = -1, -1, -2, -2  # upstream's box, which has no width or height
# For each count of what is left out: its unit, the reason, and what keeps it.
_DROPS = {
    "unannotated": ("images", "have no annotation file", ""),
    "resized": (
        "images",
        "are not of the size that was annotated",
        "Use the original images, or scale <size> and the boxes to them.",
    ),
    "ambiguous": ("objects", "share their trackid with another in their frame", ""),
    "single": ("objects", "are their track's only one", ""),
}


class _Image(NamedTuple):
    name: str
    size_wh: np.ndarray
    annotation: Annotation


class _Item(NamedTuple):
    names: list[bytes]
    sizes_wh: np.ndarray
    boxes: np.ndarray


@dataclass
class _Folder:
    """What was read from a folder. Its faults are kept, since only the caller can report them."""

    items: list[_Item] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of each unit, and of `_DROPS`
    faults: list[Exception] = field(default_factory=list)

    def add_item(self, images: Sequence[_Image], boxes: Sequence[Box]) -> None:
        names = [os.fsencode(image.name) for image in images]
        sizes = np.array([image.size_wh for image in images])
        self.items.append(_Item(names, sizes, np.array(boxes, np.float32)))


def index_folders(root: str, folders: Sequence[str], *, videos: bool) -> Table:
    """Returns the table of folders, which are named from `<root>/Data` and `<root>/Annotations`.

    If they are `videos`, an item is one object's track through a folder. Otherwise it is an image.
    """
    began = time.time_ns()
    changes, files = read_once(partial(_stamps, root, folders), title="Finding annotations")
    places = Strings.of(map(os.fsencode, folders))
    key = [locations.real(root), "imagenet", digest([places.joined()]), videos]
    stamp = [_VERSION, digest([changes]), spot_stamp(len(files), files.__getitem__)]

    def build() -> cache.Entry:
        arrays, counts = _index(root, folders, videos)
        is_settled = bool(changes.max() < began - listing._SETTLED_NS)  # nothing is being written
        return arrays, {"counts": counts, "settled": is_settled}

    arrays, facts = cache.shared(key, stamp, build, current=lambda entry: entry[1]["settled"])
    paths = [os.path.join(root, "Data", folder, "") for folder in folders]
    return Table(
        folders=[paths[number] for number in arrays["folder_ids"].tolist()],
        names=Strings.from_arrays(arrays, "names"),
        cache_key=key,
        dropped=_dropped(facts["counts"]),
        frame_starts=arrays["frame_starts"],
        sizes_wh=arrays["sizes_wh"],
        box_starts=arrays["box_starts"],
        boxes=arrays["boxes"],
    )


def file_names(folder: str) -> list[str]:
    """Returns the sorted names in a folder, without hidden ones. A missing folder has none."""
    try:
        with waiting_for(folder):
            return sorted(name for name in storage.listdir(folder) if not is_hidden(name))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _stamps(root: str, folders: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Returns when each folder last changed, and the paths of the annotation files."""
    changes, files = [], []
    for folder in folders:
        images, annotations = f"{root}/Data/{folder}", f"{root}/Annotations/{folder}"
        for path in images, annotations:
            with waiting_for(path):
                changes.append(storage.status(path).st_ctime_ns if storage.isdir(path) else 0)
        files += [f"{annotations}/{name}" for name in file_names(annotations)]
    return np.array(changes), files


def _index(root: str, folders: Sequence[str], videos: bool) -> cache.Entry:
    items, folder_ids, counts = [], [], Counter[str]()
    for number, folder in enumerate(read_each(partial(_read, root, videos), folders)):
        for fault in folder.faults:
            faults.report(fault)
        items += folder.items
        folder_ids += [number] * len(folder.items)
        counts += folder.counts
    if not items:
        message = f"'{root}/Data/{folders[0]}' and the folders beside it have nothing to train on."
        raise AnnotationError(
            f"{message} {summary(_dropped(counts))}".strip(), kind="no-samples", path=root
        )
    names, sizes, boxes = zip(*items, strict=True)
    arrays = {
        "folder_ids": np.array(folder_ids),
        "frame_starts": ragged.starts_of(list(map(len, names))),
        **Strings.of(name for frames in names for name in frames).to_arrays("names"),
        "sizes_wh": np.concatenate(sizes),
        "box_starts": ragged.starts_of(list(map(len, boxes))),
        "boxes": np.concatenate(boxes),
    }
    return arrays, dict(counts)


def _dropped(counts: dict[str, int]) -> tuple[Dropped, ...]:
    return tuple(
        Dropped(unit=unit, reason=reason, count=counts[name], total=counts[unit], keep=keep)
        for name, (unit, reason, keep) in _DROPS.items()
        if counts.get(name)
    )


def _read(root: str, videos: bool, name: str) -> _Folder:
    folder = _Folder()
    images = _annotated_images(root, name, folder, videos)
    if videos:
        _add_tracks(images, folder)
    else:
        for image in images:
            folder.add_item([image], image.annotation.boxes or [_NO_OBJECT])
    return folder


def _annotated_images(root: str, name: str, folder: _Folder, videos: bool) -> list[_Image]:
    """Returns the images that fit their annotations, and notes the others in `folder`."""
    data, annotations = f"{root}/Data/{name}", f"{root}/Annotations/{name}"
    images = _by_stem(data, IMAGE_EXTENSIONS)
    files = _by_stem(annotations, [".xml"])
    for stem in sorted(files.keys() - images.keys()):
        path = f"{data}/{stem}.JPEG"
        error = FileNotFoundError(
            f"'{annotations}/{files[stem]}' describes '{path}', which is missing."
        )
        folder.faults.append(with_kind(error, "file-missing", path=path))
    stems = {image: stem for stem, image in images.items() if stem in files}
    folder.counts.update(images=len(images), unannotated=len(images) - len(stems))
    if not stems:
        return []
    names = by_number(list(stems)) if videos else list(stems)
    paths = [f"{data}/{image}" for image in names]
    sizes = frame_sizes(paths) if videos else [frame_sizes([path])[0] for path in paths]
    usable = []
    for image, size_wh in zip(names, sizes, strict=True):
        try:
            annotation = read_annotation(f"{annotations}/{files[stems[image]]}", tracks=videos)
        except (AnnotationError, OSError) as error:
            folder.faults.append(error)
            continue
        is_unread = not size_wh.all()  # such an image fails only when it is loaded
        if is_unread or annotation.size_wh in (None, tuple(size_wh.tolist())):
            usable.append(_Image(image, size_wh, annotation))
        else:
            folder.counts["resized"] += 1
    return usable


def _by_stem(folder: str, extensions: Sequence[str]) -> dict[str, str]:
    """Returns a folder's files of these types. Of several with one stem, ImageNet's .JPEG wins."""
    found: dict[str, str] = {}
    for name in file_names(folder):
        stem = name.rpartition(".")[0]
        if extension_of(name) in extensions and (stem not in found or name.endswith(".JPEG")):
            found[stem] = name
    return found


def _add_tracks(frames: Sequence[_Image], folder: _Folder) -> None:
    """Adds an item for each object that is in at least two of a video's frames."""
    tracks: dict[int, list[tuple[_Image, Box]]] = defaultdict(list)
    for frame in frames:
        track_ids = frame.annotation.track_ids
        folder.counts["objects"] += len(track_ids)
        for track_id, box in zip(track_ids, frame.annotation.boxes, strict=True):
            if track_ids.count(track_id) > 1:
                folder.counts["ambiguous"] += 1
            else:
                tracks[track_id].append((frame, box))
    for track_id in sorted(tracks, key=str):  # as upstream, so 10 comes before 2
        images, boxes = zip(*tracks[track_id], strict=True)
        if len(images) > 1:
            folder.add_item(images, boxes)
        else:
            folder.counts["single"] += 1
