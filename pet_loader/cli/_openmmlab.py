"""OpenMMLab-style configs, of any of the toolboxes, as the commands see them."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader import ConfigError, DataWarning, Loader, openmmlab
from pet_loader._base.checks import integer
from pet_loader._io.images import read_image
from pet_loader.cli._advice import advice_outside_pet
from pet_loader.cli._mmcoco import check_coco, coco_parts, coco_tiles
from pet_loader.cli._openmmlab_tiles import image_tiles, point_tiles
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import Tile
from pet_loader.config._overrides import overridden
from pet_loader.openmmlab._files import read_named_config, scope_of
from pet_loader.openmmlab._planner import all_steps, name_of
from pet_loader.openmmlab._wrappers import parts_of
from pet_loader.pointcloud import SemanticKittiDataset
from pet_loader.pointcloud._transform import SEMANTIC, as_labels, mask_path, scan_path

_READERS = "LoadPointsFromFile", "LoadAnnotations3D", "PointSegClassMapping"
_SHOWN_IDS = 10
_MOSTLY = 0.9


class OpenMMLab:
    """A config with blocks such as `train_dataloader`. Overrides may index lists."""

    def __init__(self, path: Path, overrides: Sequence[str]):
        tree = overridden(read_named_config(path), overrides, may_add=True)
        self._build = partial(openmmlab.build_dataloader, scope=scope_of(tree), world_size=1)
        self._preprocessor = tree.get("data_preprocessor")
        self._blocks = dict(_dataloader_blocks(tree))

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        kinds = ("train_",) if training else ("val_", "test_")
        for name, block in self._blocks.items():
            if name.startswith(kinds):
                return self._build(block, None, backend or "auto")
        raise ConfigError(f"The config has no {' or '.join(f'{k}dataloader' for k in kinds)}.")

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        return packed_tiles(loader.dataset, batch, height)

    def check(self, report: Report) -> None:
        if not self._blocks:
            report.add("config", "error", ConfigError("The config has no dataloader that is set."))
        if self._preprocessor is not None and self._build.keywords["scope"] is None:
            with report.catching("data_preprocessor"):
                openmmlab.MODELS.build(self._preprocessor)
        for where, block in self._blocks.items():
            with report.catching(where):
                check_entries(report, where, self._build(block).dataset)
        report.advise(advice_outside_pet("data_root"))


def packed_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields a tile for each sample of a batch of images or of point clouds."""
    if not isinstance(batch, dict) or "inputs" not in batch:
        raise ConfigError("A preview needs a pipeline that ends in a step that packs inputs.")
    if isinstance(batch["inputs"], dict) and not batch["inputs"]:
        raise ConfigError("The packed inputs are empty. Check the keys of the last step.")
    if of_coco := coco_parts(dataset):
        return coco_tiles(of_coco[0], batch, height)
    first = parts_of(dataset)[0][0]
    draw = point_tiles if _point_readers(first) else image_tiles
    return draw(first, batch, height)


def check_entries(report: Report, where: str, dataset: Any) -> None:
    """Reads all the files of a dataset, or of those inside a wrapper."""
    errors, of_coco = report.total("error"), coco_parts(dataset)
    parts = of_coco or parts_of(dataset)[0]
    for number, part in enumerate(parts):
        check_files = (
            check_coco if of_coco else _check_scans if _point_readers(part) else _check_images
        )
        check_files(report, where if len(parts) == 1 else f"{where}.datasets.{number}", part)
    if report.total("error") == errors:
        dataset[0]  # runs the whole pipeline, to find faults in the other steps


def _dataloader_blocks(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each block with its name. Those in a list of several are numbered."""
    for key, value in tree.items():
        if str(key).endswith("_dataloader") and value:
            blocks = value if isinstance(value, list) else [value]
            for number, block in enumerate(blocks):
                yield key if len(blocks) == 1 else f"{key}.{number}", block


def _point_readers(dataset: Any) -> list[Any]:
    return [step for step in all_steps(dataset.pipeline) if name_of(step) in _READERS]


def _leaves(value: Any) -> list[Any]:
    """Returns what nested lists and dicts hold."""
    value = list(value.values()) if isinstance(value, Mapping) else value
    if not isinstance(value, list | tuple):
        return [value]
    return [leaf for item in value for leaf in _leaves(item)]


def _loaded_keys(dataset: Any) -> set[Any]:
    """Returns the keys whose files the pipeline loads, also by the names that wrappers map."""
    keys: set[Any] = set()
    for step in reversed(list(all_steps(dataset.pipeline))):
        if name_of(step) in ("LoadImageFromFile", "LoadPairedImageFromFile"):
            keys.add(f"{vars(step)['key']}_path")
        for inner, outer in (getattr(step, "remapping", None) or {}).items():
            if keys.intersection(_leaves(outer)):
                keys.add(inner)
        for inner, outer in (getattr(step, "mapping", None) or {}).items():
            if inner in keys:
                keys.update(_leaves(outer))
    return keys


def _contents(where: str, dataset: Any, files: int) -> Contents:
    dropped = getattr(dataset, "_dropped", ())
    return Contents(where=where, samples=len(dataset), files_read=files, dropped=dropped)


def _check_images(report: Report, where: str, dataset: Any) -> None:
    keys = _loaded_keys(dataset)
    dataset.full_init()
    named = [value for entry in dataset.data_list for key, value in entry.items() if key in keys]
    paths = list(dict.fromkeys(map(str, _leaves(named))))
    images = read_all(
        report,
        where,
        len(paths),
        lambda i: read_image(paths[i], None, exif_orientation=False).shape,
    )
    contents = _contents(where, dataset, sum(1 for _ in images))
    if hasattr(dataset, "paths_a"):
        counts = {0: len(dataset.paths_a), 1: len(dataset.paths_b)}
        report.add_classes(contents, "images", counts, [dataset.domain_a, dataset.domain_b])
    else:
        report.add_classes(contents, "images", {}, [])


def _label_counts(results: Mapping[str, Any]) -> dict[int, int]:
    labels = as_labels(results.get(SEMANTIC, ())).evaluate()
    ids, counts = np.unique(labels, return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))


def _check_scans(report: Report, where: str, dataset: Any) -> None:
    steps, facts = _point_readers(dataset), dataset.metainfo
    mapped = set[int | float]()  # other datasets ignore the ids that they do not list
    if isinstance(dataset, SemanticKittiDataset):
        mapped = set(map(integer(), facts["seg_label_mapping"]))

    def read(idx: int) -> tuple[dict[int, int], list[DataWarning]]:
        """Returns a scan's number of points with each label, and its warnings."""
        results, found = dataset._pipeline_input(idx), []
        for step in steps:
            maps = mapped and name_of(step) == "PointSegClassMapping"
            if maps and (lacking := sorted(_label_counts(results).keys() - mapped)):
                path = mask_path(results, SEMANTIC)
                ids = ", ".join(map(str, lacking[:_SHOWN_IDS]))
                if len(lacking) > _SHOWN_IDS:
                    ids += ", ..."
                problem = "has ids that seg_label_mapping lacks, which become class 0"
                message = f"Label file '{path}' {problem}: {ids}."
                found.append(DataWarning(message, kind="unmapped-label", path=path))
            results = step(results)
        if "points" in results:
            path, points = scan_path(results), results["points"].tensor.numpy()
            if not len(points):
                message = f"Scan '{path}' has no points."
                found.append(DataWarning(message, kind="scan-empty", path=path))
            elif bad := int((~np.isfinite(points).all(axis=1)).sum()):
                share = f"{bad:,} of its {len(points):,} points"
                message = f"Scan '{path}' has NaN or infinite values in {share}."
                found.append(DataWarning(message, kind="scan-not-finite", path=path))
        return _label_counts(results), found

    # A step warns of its settings only once, and `read_all` would not pass that on.
    with contextlib.suppress(Exception):  # `read_all` meets it again
        steps[0](dataset._pipeline_input(0))
    counts, files = Counter[int](), 0
    for scan_counts, found in read_all(report, where, len(dataset), read):
        counts.update(scan_counts)
        files += 1
        for warning in found:
            report.add(where, "warning", warning)
    ignored = counts.pop(facts.get("ignore_index"), 0)
    if ignored > _MOSTLY * (ignored + counts.total()):
        message = (
            f"{ignored:,} of {ignored + counts.total():,} points get the ignored label "
            f"{facts['ignore_index']}. Check seg_label_mapping or seg_valid_class_ids, and the "
            "seg_3d_dtype of LoadAnnotations3D."
        )
        report.add(where, "warning", DataWarning(message, kind="label-ignored"))
    contents = _contents(where, dataset, files)
    report.add_classes(contents, "points", counts, facts.get("classes", ()) if counts else ())
