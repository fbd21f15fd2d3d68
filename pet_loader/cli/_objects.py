"""`preview` and `check` as functions of a loader or a dataset."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image
from torch.utils import data

from pet_loader import DataLoader, Loader, openmmlab, tracking
from pet_loader._base.checks import checked, integer
from pet_loader._io.images import read_image
from pet_loader._torch.epochs import Epochs
from pet_loader._torch.seeding import seeded
from pet_loader._torch.sources import source_of
from pet_loader._torch.twins import CifarTwin, Twin
from pet_loader.cli._advice import advice_outside_pet
from pet_loader.cli._openmmlab import check_entries, packed_tiles
from pet_loader.cli._pet_check import check_files
from pet_loader.cli._pet_tiles import pet_tiles
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import Tile, contact_sheet
from pet_loader.cli._torch_tiles import class_names, torch_tile
from pet_loader.cli._tracking import check_table, pair_tiles
from pet_loader.datasets import _nested
from pet_loader.datasets._base import PlannedDataset
from pet_loader.engine._recipe import OffFastPath
from pet_loader.structures import ImageContainer

_OPENMMLAB = openmmlab.BaseDataset, openmmlab.RepeatDataset, openmmlab.ConcatDataset


def preview(source: Any, count: int = 16, height: int = 256) -> Image.Image:
    """Returns a picture of some samples with their targets. A notebook shows it; `save` keeps it.

    A loader's epoch and state stay as they are.

    Args:
        source: One of our loaders, torch's DataLoader, or a dataset.
        count: The number of samples: the first that a loader's sampler gives, or a dataset's first.
        height: Of each, in pixels.
    """
    count = checked("count", count, integer(1, 512))
    height = checked("height", height, integer(32, 2048))
    dataset = _dataset_of(source)
    if isinstance(dataset, data.IterableDataset):
        tiles = [torch_tile(dataset, sample, height) for sample in islice(dataset, count)]
    else:
        items = _first_items(source, count) if dataset is not source else range(len(dataset))
        tiles = list(_tiles(source, dataset, list(items[:count]), height)) if items else []
    if not tiles:
        raise ValueError(f"This {type(source).__name__} has no sample to show.")
    return contact_sheet(tiles, f"Samples of {type(dataset).__name__}", height)


def check(source: Any) -> Report:
    """Reads every file of a loader's dataset, or of a dataset, and returns all the problems.

    The report prints as `pet-loader check` does. `total("error")` and `total("warning")` count the
    faults, and `problems` and `datasets` have the fields of `check --json`.
    """
    dataset, report = _dataset_of(source), Report()
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise TypeError(f"check needs a dataset with a length and indices, got {dataset!r:.80}.")
    is_nested = _nested.is_wrapper(dataset)
    leaves = _nested.flatten(dataset).leaves if is_nested else [dataset]
    for number, leaf in enumerate(leaves):
        where = type(leaf).__name__ + (f" {number}" if len(leaves) > 1 else "")
        with report.catching(where):
            _check_leaf(report, where, leaf)
    report.advise(advice_outside_pet("root"))
    report.problems.sort(key=lambda problem: problem.severity)  # errors first
    return report


def _dataset_of(source: Any) -> Any:
    dataset = source.dataset if isinstance(source, Loader | data.DataLoader) else source
    is_dataset = hasattr(dataset, "__getitem__") or isinstance(dataset, data.IterableDataset)
    if not is_dataset or isinstance(dataset, str | Mapping):
        raise TypeError(f"Expected a loader or a dataset, got {source!r:.80}.")
    return dataset


def _first_items(loader: Any, count: int) -> list[int]:
    if isinstance(loader, Loader):
        batches = islice(loader._schedule.after(0), count)
        return [item for batch in batches for item in batch.items]
    entries = loader._index_sampler
    generators = Epochs(entries, 0, loader.generator).generators()
    states = [generator.get_state() for generator in generators]
    with seeded(0):
        first = list(islice(entries, count))
    for generator, state in zip(generators, states, strict=True):
        generator.set_state(state)
    return [int(item) for entry in first for item in np.ravel(entry)]


def _tiles(source: Any, dataset: Any, items: list[int], height: int) -> Iterator[Tile]:
    backend = getattr(source, "backend", "auto") if dataset is not source else "auto"
    backend = "auto" if backend == "torch" else backend
    if isinstance(dataset, tracking.AdaptorDataset):
        yield from pair_tiles(dataset, data.default_collate([dataset[i] for i in items]), height)
    elif isinstance(dataset, _OPENMMLAB):
        block = {"dataset": dataset, "sampler": items, "batch_size": len(items)}
        with openmmlab.build_dataloader(block, 0, backend, world_size=1) as loader:
            yield from packed_tiles(dataset, next(iter(loader)), height)
    else:
        nesting = _nested.flatten(dataset)
        options: dict[str, Any] = {"collate_fn": _as_it_is, "backend": backend, "seed": 0}
        with DataLoader(dataset, None, sampler=items, **options) as samples:
            for item, sample in zip(items, samples, strict=True):
                yield _tile(*nesting.locate(item), sample, height)


def _tile(leaf: Any, idx: int, sample: Any, height: int) -> Tile:
    target = sample[1] if isinstance(sample, tuple) and len(sample) > 1 else None
    if isinstance(leaf, PlannedDataset) and isinstance(target, ImageContainer):
        return next(pet_tiles(leaf, ([sample[0]], [target], [idx]), height))
    return torch_tile(leaf, sample, height)


def _as_it_is(sample: Any) -> Any:
    return sample


def _check_leaf(report: Report, where: str, leaf: Any) -> None:
    if isinstance(leaf, _OPENMMLAB):
        check_entries(report, where, leaf)
    elif isinstance(leaf, tracking.AdaptorDataset):
        pairs = tracking.build_datapipeline(leaf.task, leaf.cfg).sampler._pairs
        for number, (table, rejected) in enumerate(zip(pairs.tables, pairs.rejected, strict=True)):
            check_table(report, f"{where} {number}", table, rejected)
    elif isinstance(leaf, PlannedDataset):
        check_files(report, where, leaf)
        with suppress(OffFastPath):
            source_of(leaf, [])  # warns of a transform that leaves the boxes behind
        if len(leaf) and not report.total("error"):
            leaf[0]  # runs the transforms, to find faults in them
    else:
        _check_items(report, where, leaf)


def _check_items(report: Report, where: str, dataset: Any) -> None:
    """Checks torchvision's datasets through their twins, and any other by making each item."""
    try:
        twin = source_of(dataset, []).dataset
    except OffFastPath:
        twin = None

    def read(idx: int) -> list[int]:
        if not isinstance(twin, Twin):
            try:
                return _labels_in(dataset[idx])
            except Exception as error:
                error.add_note(f"While loading dataset[{idx}].")
                raise
        if not isinstance(twin, CifarTwin):
            read_image(twin._files.path(idx), None, exif_orientation=None)
        samples = twin._samples(np.array([idx]))
        for load in () if samples.bitmaps is None else samples.bitmaps:
            load({})
        return samples.labels.tolist() or _labels_in((None, twin.plain_target(idx)))

    found = list(read_all(report, where, len(dataset), read))
    counts = Counter(label for labels in found for label in labels)
    contents = Contents(where=where, samples=len(dataset), files_read=len(found))
    unit = "images" if all(len(labels) == 1 for labels in found) else "objects"
    report.add_classes(contents, unit, counts, class_names(dataset) if counts else ())
    if not hasattr(dataset, "classes"):  # of the numbers up to the largest, many name no class
        contents.classes = [pair for pair in contents.classes if pair[1]]
    is_cut_off = any(problem.kind == "image-cut-off" for problem in report.problems)
    if twin is not None and len(dataset) and not report.total("error") and not is_cut_off:
        dataset[0]  # runs the transforms, to find faults in them


def _labels_in(sample: Any) -> list[int]:
    target = sample[1] if isinstance(sample, tuple | list) and len(sample) > 1 else None
    if isinstance(target, Mapping):
        return np.ravel(target.get("labels", ())).tolist()
    return [int(target)] if isinstance(target, Integral) else []
