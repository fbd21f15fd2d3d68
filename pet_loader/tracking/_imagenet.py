"""ImageNet's detection (DET) and video (VID) sets, as ILSVRC2015 lays them out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from pet_loader._base import locations
from pet_loader._base.checks import choice, integer, number, path
from pet_loader._base.dropped import Dropped
from pet_loader._io import storage
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader._io.on_threads import read_once
from pet_loader.errors import with_kind
from pet_loader.tracking._component import TRACK_DATASETS
from pet_loader.tracking._imagenet_index import file_names, index_folders
from pet_loader.tracking._table import Table, TableDataset

_DEFAULTS = {"dataset_root": "datasets/ILSVRC2015", "subset": "train", "ratio": 1.0}
_CHECKS = {"dataset_root": path, "ratio": number(0)}
# How far below its own folder each subset's images lie.
_DEPTHS = {"DET/train": 2, "DET/val": 0, "VID/train": 2, "VID/val": 1}


@TRACK_DATASETS.register
class DETDataset(TableDataset):
    """One item per image of `<root>/Data/DET/train/*/*/` or `val/`, sorted by path.

    An image without objects has one box without a width, which the filter rejects.
    """

    default_hyper_params: ClassVar = dict(_DEFAULTS)
    _checks: ClassVar = {**_CHECKS, "subset": choice("train", "val")}
    _upstream_hooks = "_decode_det_anno", "_ensure_cache"

    def _open(self) -> Table:
        return _table(self, [f"DET/{self._hyper_params['subset']}"], videos=False)


@TRACK_DATASETS.register
class VIDDataset(TableDataset):
    """One item per object of each video in `<root>/Data/VID/train/*/` or `val/`.

    An item has the frames that show its object, which need not be consecutive.
    """

    default_hyper_params: ClassVar = {**_DEFAULTS, "max_diff": 100}
    _checks: ClassVar = {
        **_CHECKS,
        "max_diff": integer(0, 2**62),
        "subset": choice("train", "val", "train_val", "val_train"),
    }

    def _open(self) -> Table:
        subsets = sorted(self._hyper_params["subset"].split("_"))
        return _table(self, [f"VID/{subset}" for subset in subsets], videos=True)


def _table(dataset: TableDataset, subsets: Sequence[str], *, videos: bool) -> Table:
    root = locations.absolute(dataset.get_hps()["dataset_root"])
    folders, passed_over = [], 0
    for subset in subsets:
        found, images_above = read_once(partial(_find, root, subset), title="Finding folders")
        if not found:
            raise _missing(dataset, f"{root}/Data/{subset}{'/*' * _DEPTHS[subset]}")
        if not storage.isdir(annotations := f"{root}/Annotations/{subset}"):
            raise _missing(dataset, annotations)
        folders += found
        passed_over += images_above
    table = index_folders(root, folders, videos=videos)
    above = Dropped(
        unit="images",
        reason="lie above the folders that video_analyst reads",
        count=passed_over,
        total=passed_over + len(table.names),
        asked_for=True,
    )
    return replace(table, dropped=(above, *table.dropped))


def _missing(dataset: TableDataset, folder: str) -> Exception:
    message = f"{type(dataset).__name__} needs '{folder}', but it is missing. Check dataset_root."
    return with_kind(FileNotFoundError(message), "not-found", path=folder)


def _find(root: str, subset: str) -> tuple[list[str], int]:
    """Returns a subset's folders of images, and the number of images on the way down to them."""
    folders = [subset] if storage.isdir(f"{root}/Data/{subset}") else []
    images = 0
    for _ in range(_DEPTHS[subset]):
        paths = [
            f"{parent}/{name}" for parent in folders for name in file_names(f"{root}/Data/{parent}")
        ]
        others = [path for path in paths if extension_of(path) not in IMAGE_EXTENSIONS]
        images += len(paths) - len(others)
        folders = [path for path in others if storage.isdir(f"{root}/Data/{path}")]
    return folders, images
