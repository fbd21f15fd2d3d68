"""Tracking configs, as the commands see them."""

import copy
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader import AnnotationError, Loader, tracking
from pet_loader.cli._advice import advice_outside_pet
from pet_loader.cli._doubts import doubt_sequences
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import Tile, colour_of, from_planes
from pet_loader.config._tree import assign, lookup
from pet_loader.config._values import literal
from pet_loader.engine._images import read_image
from pet_loader.tracking import _sequences
from pet_loader.tracking._build import _built
from pet_loader.tracking._component import TRACK_DATASETS, TRACK_FILTERS
from pet_loader.tracking._config import block_at
from pet_loader.tracking._table import Table
from pet_loader.tracking._videos import _VideoDataset

_DATASETS = "sampler.submodules.dataset"
_NAMES = f"{_DATASETS}.names"
_BOX, _NEGATIVE, _CENTRE = colour_of(0), colour_of(3), colour_of(2)


class Tracking:
    """A config with a `data` node. Overrides are keys within that node."""

    def __init__(self, path: Path, overrides: Sequence[str]):
        self._node = tracking.load_config(path, overrides)

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        if not training:
            raise ValueError("A tracking config has no test loader. Leave out --test.")
        return tracking.build_dataloader("track", self._node, 0, backend or "auto", world_size=1)

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        """Yields each template beside its search crop, at one scale, with the positive cells."""
        if "im_x" not in batch:
            raise ValueError("A tracking preview needs RandomCropTransformer and DenseboxTarget.")
        for row in range(len(batch["im_x"])):
            own = {key: values[row].cpu() for key, values in batch.items()}
            template_height = max(height * own["im_z"].shape[1] // own["im_x"].shape[1], 1)
            template = Tile(from_planes(own["im_z"], bgr=True), template_height)
            search = Tile(from_planes(own["im_x"], bgr=True), height)
            colour = _NEGATIVE if own["is_negative_pair"] else _BOX
            # A box's far corner is its last pixel.
            template.box(np.add(own["bbox_z"].tolist(), [0, 0, 1, 1]), colour)
            search.box(np.add(own["bbox_x"].tolist(), [0, 0, 1, 1]), colour)
            for point, weight in self._positive_cells(own):
                search.dot(point, _CENTRE, 1.5 + 2 * weight)
            yield template.beside(search, "negative pair" if own["is_negative_pair"] else "pair")

    def check(self, report: Report) -> None:
        names = lookup(self._node, _NAMES)
        for name in names if isinstance(names, list) and names else [names]:
            node, where = copy.deepcopy(self._node), f"data {name}"
            with report.catching(where):
                if isinstance(name, str):
                    assign(node, _NAMES, [name])
                    if literal(lookup(node, ratio := f"{_DATASETS}.{name}.ratio")) == 0:
                        assign(node, ratio, 1)  # the loader opens it, though it draws from others
                try:
                    table = tracking.build_datapipeline("track", node).sampler._pairs.tables[0]
                except (AnnotationError, FileNotFoundError):
                    errors = report.total("error")
                    table = _sound_sequences(report, where, node, name)
                    if report.total("error") == errors:
                        raise
                if table is not None:
                    _check_table(report, where, table)
                    filters = _built(node, "sampler.submodules.filter.name", TRACK_FILTERS)
                    doubt_sequences(report, where, table, filters[0].get_hps() if filters else None)
        if not report.total("error"):
            with report.catching("data"):
                self.loader(training=True, backend=None)  # it draws a pair
        report.advise(advice_outside_pet("dataset_root"))

    def _positive_cells(self, sample: dict[str, Any]) -> Iterator[tuple[Any, float]]:
        """Yields the place and the centre-ness of each cell of the score map that is labelled 1."""
        target = tracking.DenseboxTarget()
        target.set_hps(dict(self._node["target"].get("DenseboxTarget") or {}))
        target.update_params()
        hps = target.get_hps()
        for cell in np.flatnonzero(sample["cls_gt"].numpy() > 0):
            column_row = np.array(divmod(cell, hps["score_size"]))[::-1]
            point = hps["score_offset"] + column_row * hps["total_stride"] + 0.5
            yield point, float(sample["ctr_gt"][cell])


def _sound_sequences(report: Report, where: str, node: Any, name: str) -> Table | None:
    """Notes each faulty sequence of a video dataset. If there are any, returns the others."""
    dataset = TRACK_DATASETS[name]()
    if not isinstance(dataset, _VideoDataset):
        return None
    dataset.set_hps(block_at(node, f"{_DATASETS}.{name}"))
    root, subset = os.path.abspath(dataset.get_hps()["dataset_root"]), dataset.get_hps()["subset"]
    try:
        videos = dataset._videos(root, subset)
    except OSError:
        return None

    def read(number: int) -> _sequences.Video:
        _sequences._changes(root, videos[number])
        _sequences._read(root, subset == "test", videos[number])
        return videos[number]

    sound = list(read_all(report, where, len(videos), read))
    if not 0 < len(sound) < len(videos):
        return None
    return _sequences.index_videos(root, sound, first_box_only=subset == "test")


def _check_table(report: Report, where: str, table: Table) -> None:
    def read(frame: int) -> None:
        item = np.searchsorted(table.frame_starts, [frame], side="right") - 1
        (path,) = table.paths(item, np.array([frame]))
        read_image(path, table.sizes_wh[frame].tolist(), exif_orientation=False)

    files = sum(1 for _ in read_all(report, where, len(table.names), read))
    absent = int((table.boxes[:, 2:] < table.boxes[:, :2]).any(axis=1).sum())
    contents = Contents(where=where, samples=len(table.folders), files_read=files)
    counts = {0: len(table.boxes) - absent} | ({1: absent} if absent else {})
    report.add_classes(contents, "boxes", counts, ["target", "absent target"][: len(counts)])
