"""OpenMMLab-style configs, of images or of point clouds, as the commands see them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader import ConfigError, Loader, openmmlab
from pet_loader.cli._openmmlab_tiles import image_tiles, point_tiles
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import Tile
from pet_loader.config._tree import nearest
from pet_loader.config._values import literal
from pet_loader.engine._images import read_image
from pet_loader.openmmlab._fast_path import all_steps, name_of

_READERS = "LoadPointsFromFile", "LoadAnnotations3D", "PointSegClassMapping"
_WORDS = {"true": True, "false": False, "null": None}


class OpenMMLab:
    """A config with blocks such as `train_dataloader`. Overrides may index lists."""

    def __init__(self, path: Path, overrides: Sequence[str]):
        if len(overrides) % 2:
            raise ConfigError(f"Overrides are keys and values in turn, got {overrides}.")
        tree = _unshared(openmmlab.load_config(path))
        for key, value in zip(overrides[::2], overrides[1::2], strict=True):
            _override(tree, key, value)
        self._blocks = {
            key if len(blocks) == 1 else f"{key}.{number}": block
            for key, value in tree.items()
            if str(key).endswith("_dataloader") and value
            for blocks in [value if isinstance(value, list) else [value]]
            for number, block in enumerate(blocks)
        }

    def loader(self, *, training: bool, backend: str | None) -> Loader:
        kinds = ("train_",) if training else ("val_", "test_")
        for name, block in self._blocks.items():
            if name.startswith(kinds):
                return openmmlab.build_dataloader(block, None, backend or "auto", world_size=1)
        raise ConfigError(f"The config has no {' or '.join(f'{k}dataloader' for k in kinds)}.")

    def tiles(self, loader: Loader, batch: Any, height: int) -> Iterator[Tile]:
        if not isinstance(batch, dict) or "inputs" not in batch:
            raise ConfigError("A preview needs a pipeline that ends in a step that packs inputs.")
        draw = point_tiles if _point_readers(loader.dataset) else image_tiles
        return draw(loader.dataset, batch, height)

    def check(self, report: Report) -> None:
        for where, block in self._blocks.items():
            with report.catching(where):
                dataset = openmmlab.build_dataloader(block, world_size=1).dataset
                errors = report.total("error")
                (_check_scans if _point_readers(dataset) else _check_images)(report, where, dataset)
                if report.total("error") == errors:
                    dataset[0]  # the other steps have faults of their own


def _unshared(value: Any) -> Any:
    """Returns a copy in which YAML's aliases are separate, so that an override changes one key."""
    if isinstance(value, dict):
        return {key: _unshared(entry) for key, entry in value.items()}
    return [*map(_unshared, value)] if isinstance(value, list) else value


def _override(tree: dict[str, Any], key: str, text: str) -> None:
    """Sets a dotted key. All but its last part must be in the file."""
    node: Any = tree
    for depth, part in enumerate(parts := key.split(".")):
        known = [*map(str, range(len(node)))] if isinstance(node, list) else node
        is_last = depth == len(parts) - 1
        may_be_new = is_last and depth > 0 and isinstance(node, dict)
        if not isinstance(node, dict | list) or not (part in known or may_be_new):
            hint = nearest(part, known) if isinstance(node, dict) else ""
            raise ConfigError(f"Unknown key in overrides: {key}.{hint}")
        place: Any = int(part) if isinstance(node, list) else part
        if is_last:
            is_path = part.endswith(("_root", "_file"))
            node[place] = text if is_path else _WORDS.get(text, literal(text))
        node = node[place]


def _point_readers(dataset: Any) -> list[Any]:
    return [step for step in all_steps(dataset.pipeline) if name_of(step) in _READERS]


def _check_images(report: Report, where: str, dataset: Any) -> None:
    paths = list(dict.fromkeys(dataset._paths()))
    images = read_all(
        report,
        where,
        len(paths),
        lambda i: read_image(paths[i], None, exif_orientation=False).shape,
    )
    contents = Contents(where=where, samples=len(dataset), files_read=sum(1 for _ in images))
    if hasattr(dataset, "paths_a"):
        counts = {0: len(dataset.paths_a), 1: len(dataset.paths_b)}
        report.add_classes(contents, "images", counts, [dataset.domain_a, dataset.domain_b])
    else:
        report.add_classes(contents, "images", {}, [])


def _check_scans(report: Report, where: str, dataset: Any) -> None:
    readers = openmmlab.Compose(_point_readers(dataset))

    def read(idx: int) -> dict[int, int]:
        labels = readers(dataset._pipeline_input(idx)).get("pts_semantic_mask", ())
        return dict(
            zip(*(own.tolist() for own in np.unique(labels, return_counts=True)), strict=True)
        )

    counts, files = Counter[int](), 0
    for own in read_all(report, where, len(dataset), read):
        counts.update(own)
        files += 1
    facts = dataset.metainfo
    del counts[facts.get("ignore_index")]
    contents = Contents(where=where, samples=len(dataset), files_read=files)
    report.add_classes(contents, "points", counts, facts.get("classes", ()) if counts else ())
