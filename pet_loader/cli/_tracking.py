"""Tracking configs, as the commands see them."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader import ConfigError, DataWarning, Loader, tracking
from pet_loader._base.checks import literal
from pet_loader._base.dropped import Dropped
from pet_loader._io.images import read_image
from pet_loader._io.records import summary
from pet_loader.cli._advice import advice_outside_pet
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import Tile, colour_of, from_planes
from pet_loader.config._lookup import lookup
from pet_loader.config._tree import assign
from pet_loader.tracking._boxes import xyxy2xywh
from pet_loader.tracking._build import _built
from pet_loader.tracking._component import TRACK_FILTERS
from pet_loader.tracking._filter import rejects
from pet_loader.tracking._table import Table, is_present

_DATASETS = "sampler.submodules.dataset"
_NAMES = f"{_DATASETS}.names"
_BOX, _NEGATIVE, _CENTRE = colour_of(0), colour_of(3), colour_of(2)


class Tracking:
    """A config with a `data` node. Overrides are keys within that node."""

    def __init__(self, path: Path, overrides: Sequence[str]):
        self._node = tracking.load_config(path, overrides)

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        if not training:
            raise ConfigError("A tracking config has no test loader. Leave out --test.")
        return tracking.build_dataloader("track", self._node, 0, backend or "auto", world_size=1)

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        return pair_tiles(loader.dataset, batch, height)

    def check(self, report: Report) -> None:
        names = lookup(self._node, _NAMES)
        for name in names if isinstance(names, list) and names else [names]:
            node, where = copy.deepcopy(self._node), f"data {name}"
            with report.catching(where):
                if isinstance(name, str):
                    assign(node, _NAMES, [name])
                    ratio_key = f"{_DATASETS}.{name}.ratio"
                    if literal(lookup(node, ratio_key)) == 0:
                        assign(node, ratio_key, 1)  # a loader opens it anyway, so check it too
                sampler = tracking.build_datapipeline("track", node).sampler
                (table,), (rejected,) = sampler._pairs.tables, sampler._pairs.rejected
                check_table(report, where, table, rejected)
                filters = _built(node, "sampler.submodules.filter.name", TRACK_FILTERS)
                _warn_of_sequences(report, where, table, filters[0].get_hps() if filters else None)
        if not report.total("error"):
            with report.catching("data"), warnings.catch_warnings(action="ignore"):  # noted above
                self.loader(training=True, backend=None)  # it draws a pair
        report.advise(advice_outside_pet("dataset_root"))


def pair_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields each template beside its search crop, at one scale, with the positive cells."""
    if "im_x" not in batch:
        raise ConfigError("A tracking preview needs RandomCropTransformer and DenseboxTarget.")
    target = tracking.build_target(dataset.task, dataset.cfg["target"])
    for row in range(len(batch["im_x"])):
        sample = {key: values[row].cpu() for key, values in batch.items()}
        template_height = max(height * sample["im_z"].shape[1] // sample["im_x"].shape[1], 1)
        template = Tile(from_planes(sample["im_z"], bgr=True), template_height)
        search = Tile(from_planes(sample["im_x"], bgr=True), height)
        colour = _NEGATIVE if sample["is_negative_pair"] else _BOX
        # A box's far corner is its last pixel.
        template.box(np.add(sample["bbox_z"].tolist(), [0, 0, 1, 1]), colour)
        search.box(np.add(sample["bbox_x"].tolist(), [0, 0, 1, 1]), colour)
        for point, weight in _positive_cells(target, sample):
            search.dot(point, _CENTRE, 1.5 + 2 * weight)
        yield template.beside(search, "negative pair" if sample["is_negative_pair"] else "pair")


def _positive_cells(target: Any, sample: dict[str, Any]) -> Iterator[tuple[Any, float]]:
    """Yields the point and the centre-ness of each cell of the score map that is labelled 1."""
    if not isinstance(target, tracking.DenseboxTarget):
        return
    hps = target.get_hps()
    for cell in np.flatnonzero(sample["cls_gt"].numpy() > 0):
        column_row = np.array(divmod(cell, hps["score_size"]))[::-1]
        point = hps["score_offset"] + column_row * hps["total_stride"] + 0.5
        yield point, float(sample["ctr_gt"][cell])


def check_table(report: Report, where: str, table: Table, rejected: Sequence[Dropped]) -> None:
    def read(frame: int) -> None:
        item = np.searchsorted(table.frame_starts, [frame], side="right") - 1
        (path,) = table.paths(item, np.array([frame]))
        read_image(path, table.sizes_wh[frame].tolist(), exif_orientation=False)

    files = sum(1 for _ in read_all(report, where, len(table.names), read))
    absent = int((~is_present(table.boxes)).sum())
    dropped = [drop for drop in (*table.dropped, *rejected) if drop.count]
    contents = Contents(where=where, samples=len(table.folders), files_read=files, dropped=dropped)
    counts = {0: len(table.boxes) - absent} | ({1: absent} if absent else {})
    report.add_classes(contents, "boxes", counts, ["target", "absent target"][: len(counts)])


def _warn_of_sequences(
    report: Report, where: str, table: Table, limits: Mapping[str, Any] | None
) -> None:
    """Warns of videos whose boxes miss their frames, or none of which is within the `limits`."""
    outside, rejected = [], []
    for item, folder in enumerate(table.folders):
        sizes = table.sizes_wh[slice(*table.frame_starts[item : item + 2])]
        boxes = xyxy2xywh(table.boxes[slice(*table.box_starts[item : item + 2])])
        if len(sizes) < 2 or len(sizes) != len(boxes) or not sizes.all():
            continue  # a still image, or a fault that is an error
        corner, sides = boxes[:, :2], boxes[:, 2:]
        inside = np.maximum(np.minimum(corner + sides, sizes) - np.maximum(corner, 0), 0)
        present = (sides > 0).all(axis=1)
        missing = present & (2 * inside.prod(axis=1) < sides.prod(axis=1))
        if 2 * missing.sum() > present.sum():
            outside.append(folder)
        if limits is not None and rejects(sizes, boxes, limits).all():
            rejected.append(folder)
    for kind, problem, folders in (
        ("box-outside", "Most boxes of these sequences lie mostly outside their frames", outside),
        ("sequence-rejected", "The filter rejects every box of these sequences", rejected),
    ):
        if folders:
            warning = DataWarning(f"{summary(problem, folders)}.", kind=kind, count=len(folders))
            report.add(where, "warning", warning)
