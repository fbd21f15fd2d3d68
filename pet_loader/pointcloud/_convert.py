"""Writes SemanticKITTI's infos files."""

import os
import pickle
import warnings
from pathlib import Path
from typing import Any

from pet_loader._io.image_names import natural_key
from pet_loader._io.replace import replacing
from pet_loader.errors import AnnotationError, DataWarning, with_kind

SPLITS = {"train": (0, 1, 2, 3, 4, 5, 6, 7, 9, 10), "val": (8,), "test": tuple(range(11, 22))}

_POINT_BYTES, _LABEL_BYTES = 16, 4


def convert_semantickitti(
    root: str | os.PathLike[str], out_dir: str | os.PathLike[str] | None = None
) -> dict[Path, int]:
    """Writes `semantickitti_infos_<split>.pkl` for each split that has scans.

    All sizes are checked before anything is written. Sequences that are absent give one warning.

    Args:
        root: The folder that holds `sequences`. The paths in the files are relative to it.
        out_dir: Where the files go; by default `root`.

    Returns:
        The number of scans in each file.
    """
    root = Path(root).expanduser()
    found = {
        n: _entries(root, n, labelled=split != "test") for split in SPLITS for n in SPLITS[split]
    }
    if not any(found.values()):
        nested = [path.parent for path in root.glob("*/sequences")]
        hint = f" Did you mean '{nested[0]}'?" if nested else ""
        message = f"'{root}' has no sequences/<NN>/velodyne/<NNNNNN>.bin.{hint}"
        raise with_kind(FileNotFoundError(message), "not-found", path=str(root))
    if absent := [f"{number:02d}" for number in sorted(found) if not found[number]]:
        message = f"'{root}' has no scans of the sequences {', '.join(absent)}."
        warnings.warn(DataWarning(message, kind="not-found", path=str(root)), stacklevel=2)
    known = {f"{number:02d}" for number in found}
    folders = {path.parent.name for path in root.glob("sequences/[!.]*/velodyne")}
    if others := sorted(folders - known):
        message = f"'{root}' has sequences in no split, which are left out: {', '.join(others)}."
        warnings.warn(DataWarning(message, kind="dropped", path=str(root)), stacklevel=2)
    folder, counts = root if out_dir is None else Path(out_dir).expanduser(), {}
    for split, numbers in SPLITS.items():
        if entries := [entry for number in numbers for entry in found[number]]:
            counts[write_infos(folder, split, entries)] = len(entries)
    return counts


def entry_of(sequence: int, frame: str) -> dict[str, Any]:
    """Returns the entry of the scan whose file has the stem `frame`."""
    folder = f"sequences/{sequence:02d}"
    return {
        "lidar_points": {"lidar_path": f"{folder}/velodyne/{frame}.bin", "num_pts_feats": 4},
        "pts_semantic_mask_path": f"{folder}/labels/{frame}.label",
        "sample_id": f"{sequence}{frame.lstrip('0') or 0}",
    }


def write_infos(folder: Path, split: str, entries: list[dict[str, Any]]) -> Path:
    """Writes a split's file, whole or not at all, and returns its path."""
    path = folder / f"semantickitti_infos_{split}.pkl"
    with replacing(path) as file:
        pickle.dump({"metainfo": {"DATASET": "SemanticKITTI"}, "data_list": entries}, file, 4)
    return path


def _entries(root: Path, sequence: int, *, labelled: bool) -> list[dict[str, Any]]:
    entries = []
    scans = root.glob(f"sequences/{sequence:02d}/velodyne/[!.]*.bin")
    for scan in sorted(scans, key=lambda path: (natural_key(path.name), path.name)):
        entries.append(entry_of(sequence, scan.stem))
        labels = root / entries[-1]["pts_semantic_mask_path"]
        points, rest = divmod(scan.stat().st_size, _POINT_BYTES)
        if rest:
            message = f"Scan '{scan}' is cut off after {points:,} points."
            raise AnnotationError(message, kind="scan", path=str(scan))
        if labelled and not labels.is_file():
            message = f"Label file '{labels}' not found. The labels are a download of their own."
            raise with_kind(FileNotFoundError(message), "not-found", path=str(labels))
        if labelled and labels.stat().st_size != points * _LABEL_BYTES:
            raise AnnotationError(
                f"Label file '{labels}' has {labels.stat().st_size // _LABEL_BYTES:,} labels, but "
                f"its scan '{scan}' has {points:,} points.",
                kind="scan",
                path=str(labels),
            )
    return entries
