"""Generates scans of a street in SemanticKITTI's layout, for trying a config without the data."""

import os
from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_bytes
from pet_loader.pointcloud._convert import SPLITS, entry_of, write_infos

_GROUND_Z = -1.73
_UNLABELLED, _CAR, _ROAD, _SIDEWALK, _BUILDING = 0, 10, 40, 48, 50
_CARS = 6


def generate_semantickitti(
    root: str | os.PathLike[str],
    *,
    train: int = 8,
    val: int = 2,
    points: int = 120_000,
    seed: int = 0,
) -> None:
    """Writes scans with labels, and the infos files of both splits, into a folder that has none.

    Each scan has up to 5% fewer than `points`, on a road, its sidewalks, buildings and cars.
    """
    root, rng = Path(root), np.random.default_rng(seed)
    if (root / "sequences").exists() or any(root.glob("semantickitti_infos_*")):
        raise FileExistsError(f"'{root}' already has a dataset. Generate into another folder.")
    for split, count in ("train", train), ("val", val):
        entries = [entry_of(SPLITS[split][0], f"{frame:06d}") for frame in range(count)]
        for entry in entries:
            scan, labels = _street(rng, int(points * rng.uniform(0.95, 1)))
            write_bytes(root / entry["lidar_points"]["lidar_path"], scan.astype("<f4").tobytes())
            write_bytes(root / entry["pts_semantic_mask_path"], labels.astype("<u4").tobytes())
        write_infos(root, split, entries)


def _street(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    kinds = [_ROAD, _SIDEWALK, _BUILDING, _CAR, _UNLABELLED]
    labels = rng.choice(kinds, count, p=[0.45, 0.2, 0.22, 0.1, 0.03])
    along, side = rng.normal(0, 16, count), rng.choice([-1, 1], count)
    across, up, car = rng.random(count), rng.random(count), rng.integers(_CARS, size=count)
    parked = rng.uniform(-30, 30, _CARS)[car] + rng.uniform(-2, 2, count)
    xyz_by_label = {
        _ROAD: (along, side * across * 6, up * 0.03),
        _SIDEWALK: (along, side * (6 + across * 3), 0.15 + up * 0.03),
        _BUILDING: (along, side * (9 + across * 0.3), up * 4),
        _CAR: (parked, (car % 2 * 2 - 1) * (3.5 + across * 1.8), 0.2 + up * 1.3),
        _UNLABELLED: (along, side * across * 20, up * 3),
    }
    scan = rng.random((count, 4))
    for label, xyz in xyz_by_label.items():
        scan[labels == label, :3] = np.column_stack(xyz)[labels == label] + [0, 0, _GROUND_Z]
    instances = rng.integers(1, 1 << 16, _CARS)[car] * (labels == _CAR)
    return scan, labels | instances << 16
