"""The video datasets: where each layout keeps its sequences."""

import re
from typing import ClassVar

from pet_loader._base import locations
from pet_loader._base.checks import Expected, boolean, choice, integer, number, optional, path
from pet_loader._io import storage
from pet_loader.errors import AnnotationError, with_kind
from pet_loader.tracking._component import TRACK_DATASETS
from pet_loader.tracking._sequences import Reading, Video, index_videos
from pet_loader.tracking._table import Table, TableDataset
from pet_loader.tracking._text import read_names

TRACKINGNET_CHUNKS = 12

_DEFAULTS = {
    "subset": "train",
    "ratio": 1.0,
    "max_diff": 100,
    "check_integrity": True,
    "frame_order": "number",
    "drop_absent": None,
}
_CHECKS = {
    "dataset_root": path,
    "ratio": number(0),
    "max_diff": integer(0, 2**62),
    "check_integrity": boolean,
    "frame_order": choice("number", "name"),
    "drop_absent": optional(boolean),
}


class _VideoDataset(TableDataset):
    def _open(self) -> Table:
        root = locations.absolute(self._hyper_params["dataset_root"])
        subset = self._hyper_params["subset"]
        try:
            videos = self._videos(root, subset)
        except (FileNotFoundError, NotADirectoryError) as error:
            message = (
                f"{type(self).__name__} needs '{error.filename}' for the subset {subset!r}, but it "
                "is missing. Check dataset_root."
            )
            raise with_kind(FileNotFoundError(message), "not-found", path=error.filename) from None
        if not videos:
            message = f"The subset {subset!r} of '{root}' has no sequences."
            raise AnnotationError(message, kind="sequence", path=root)
        reading = Reading(
            first_box_only=subset == "test",
            frame_order=self._hyper_params.get("frame_order", "number"),
            drop_absent=self._hyper_params.get("drop_absent"),
        )
        return index_videos(root, videos, reading)

    def _videos(self, root: str, subset: str) -> list[Video]:
        raise NotImplementedError


def got10k_video(subset: str, name: str) -> Video:
    folder = f"{subset}/{name}"
    return Video(name, folder, f"{folder}/groundtruth.txt", (f"{folder}/absence.label",))


def lasot_video(name: str) -> Video:
    folder = f"{name.rsplit('-', 1)[0]}/{name}"
    absences = f"{folder}/full_occlusion.txt", f"{folder}/out_of_view.txt"
    return Video(name, f"{folder}/img", f"{folder}/groundtruth.txt", absences)


def trackingnet_video(chunk: str, name: str) -> Video:
    return Video(name, f"{chunk}/frames/{name}", f"{chunk}/anno/{name}.txt")


@TRACK_DATASETS.register
class GOT10kDataset(_VideoDataset):
    """The sequences of `<root>/<subset>/list.txt`, in its order."""

    default_hyper_params: ClassVar = {"dataset_root": "datasets/GOT-10k", **_DEFAULTS}
    _checks: ClassVar = {**_CHECKS, "subset": choice("train", "val", "test")}

    def _videos(self, root: str, subset: str) -> list[Video]:
        return [got10k_video(subset, name) for name in read_names(f"{root}/{subset}/list.txt")]


@TRACK_DATASETS.register
class LaSOTDataset(_VideoDataset):
    """The sequences of `<root>/training_set.txt`, `testing_set.txt` or both, sorted as strings."""

    default_hyper_params: ClassVar = {"dataset_root": "datasets/LaSOT", **_DEFAULTS}
    _checks: ClassVar = {**_CHECKS, "subset": choice("train", "test", "train_test")}

    def _videos(self, root: str, subset: str) -> list[Video]:
        lists = [f"{root}/{part}ing_set.txt" for part in subset.split("_")]
        return list(map(lasot_video, sorted(name for file in lists for name in read_names(file))))


def _chunks(subset: str) -> list[str]:
    if subset == "test":
        return ["TEST"]
    if subset == "train":
        return [f"TRAIN_{chunk}" for chunk in range(TRACKINGNET_CHUNKS)]
    if not re.fullmatch(r"train\d+(, *\d+)*", str(subset)):
        raise Expected("train, test, or some chunks as in train0,3")
    return [f"TRAIN_{chunk}" for chunk in sorted(set(map(int, re.findall(r"\d+", subset))))]


def _trackingnet_subset(subset: str) -> str:
    _chunks(subset)  # raises if it is not one
    return subset


@TRACK_DATASETS.register
class TrackingNetDataset(_VideoDataset):
    """The sequences of `<root>/<chunk>/anno/*.txt`, sorted by name."""

    default_hyper_params: ClassVar = {"dataset_root": "datasets/TrackingNet", **_DEFAULTS}
    _checks: ClassVar = {**_CHECKS, "subset": _trackingnet_subset}

    def _videos(self, root: str, subset: str) -> list[Video]:
        return sorted(
            trackingnet_video(chunk, file.removesuffix(".txt"))
            for chunk in _chunks(subset)
            for file in storage.listdir(f"{root}/{chunk}/anno")
            if file.endswith(".txt") and not file.startswith(".")
        )
