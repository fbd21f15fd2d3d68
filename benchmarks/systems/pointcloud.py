"""SemanticKITTI: this loader, and a baseline that works as MMDetection3D does."""

import copy
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from benchmarks.systems import openmmlab
from benchmarks.systems.openmmlab import ENTRIES, Config
from pet_loader.openmmlab._files import read_annotations
from pet_loader.pointcloud import generate_semantickitti
from pet_loader.pointcloud._convert import write_infos

_INFOS = "semantickitti_infos_train.pkl"
_MASK = "pts_semantic_mask"


def prepare(
    raw: Config, *, data_root: Path | None, scratch: Path, batch_size: int | None, threads: int
) -> tuple[Config, str, int, int]:
    """Returns the config to time, where its data come from, its samples and its batch size."""
    if data_root is None:
        source, origin = scratch / "generated-semantickitti", "generated scans"
        shutil.rmtree(source, ignore_errors=True)
        generate_semantickitti(source, train=8, val=0)
    else:
        source = openmmlab.find(data_root, (".", "semantickitti"), _INFOS)
        origin = f"the scans in {source}"
    entries, infos = read_annotations(str(source / _INFOS))[1], source / _INFOS
    if len(entries) < ENTRIES:
        sizes = [(source / entry["lidar_points"]["lidar_path"]).stat().st_size for entry in entries]
        whole = [entry for entry, size in zip(entries, sizes, strict=True) if size > max(sizes) / 2]
        entries = [whole[number % len(whole)] for number in range(ENTRIES)]
        infos = write_infos(scratch / "repeated-semantickitti", "train", entries)
        origin += f", the full-size ones repeated to {ENTRIES:,} entries"
    paths = {"data_root": str(source), "ann_file": str(infos.absolute())}
    cfg = openmmlab.configured(raw, batch_size, threads, **paths)
    return cfg, origin, len(entries), cfg["train_dataloader"]["batch_size"]


def ours(cfg: Config, backend: str, device: torch.device) -> Iterator[int]:
    """Yields the size of each batch, once its points and labels are on the device."""
    for batch in openmmlab.our_batches(cfg, backend, device):
        yield len(batch["data_samples"])


def baseline(cfg: Config, device: torch.device) -> Iterator[int]:
    """The same for the baseline."""
    block = cfg["train_dataloader"]
    for batch in openmmlab.worker_batches(block, Scans(block["dataset"])):
        masks = [sample.data[_MASK] for sample in batch["data_samples"]]
        yield len([tensor.to(device) for tensor in batch["inputs"]["points"] + masks]) // 2


class Scans(Dataset[Any]):
    """Makes each sample with NumPy and torch, one step after the other."""

    def __init__(self, cfg: Config):
        self._root, self._pipeline = cfg["data_root"], cfg["pipeline"]
        self._entries = read_annotations(os.path.join(self._root, cfg["ann_file"]))[1]
        self._table = np.zeros(cfg["metainfo"]["max_label"] + 1, np.int64)
        for raw, label in cfg["metainfo"]["seg_label_mapping"].items():
            self._table[raw] = label

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, idx: int) -> Any:
        entry, metainfo = copy.deepcopy(self._entries[idx]), dict[str, Any](sample_idx=idx)
        for step in self._pipeline:
            match step:
                case {"type": "LoadPointsFromFile", "load_dim": width, "use_dim": int(used)}:
                    values = self._read(entry["lidar_points"]["lidar_path"], np.float32)
                    points = torch.as_tensor(values.reshape(-1, width)[:, list(range(used))])
                case {
                    "type": "LoadAnnotations3D",
                    "seg_3d_dtype": "np.int32",
                    "seg_offset": offset,
                }:
                    mask = self._read(entry[f"{_MASK}_path"], np.int32).astype(np.int64) % offset
                case {"type": "PointSegClassMapping"}:
                    mask = self._table[mask]
                case {"type": "PointSample", "num_points": float(least)}:
                    count = int(np.random.uniform(least, 1) * len(points))
                    chosen = np.random.choice(len(points), count, replace=False)
                    points, mask = points[chosen], mask[chosen]
                case {"type": "RandomFlip3D"}:
                    for name, axis in ("horizontal", 1), ("vertical", 0):
                        flip = np.random.rand() < step[f"flip_ratio_bev_{name}"]
                        metainfo[f"pcd_{name}_flip"] = flip
                        if flip:
                            points[:, axis] = -points[:, axis]
                case {"type": "GlobalRotScaleTrans"}:
                    metainfo |= _move(points, step)
                case {"type": "Pack3DDetInputs"}:
                    sample = openmmlab.Sample({_MASK: torch.from_numpy(mask)}, metainfo)
                case _:
                    raise ValueError(f"The baseline has no counterpart of {step}.")
        return {"inputs": {"points": points}, "data_samples": sample}

    def _read(self, path: str, dtype: type) -> np.ndarray:
        return np.frombuffer(Path(self._root, path).read_bytes(), dtype)


def _move(points: torch.Tensor, step: Config) -> dict[str, Any]:
    angle = np.random.uniform(*step["rot_range"])
    scale = np.random.uniform(*step["scale_ratio_range"])
    shift = np.random.normal(scale=step["translation_std"], size=3)
    cos, sin = math.cos(angle), math.sin(angle)
    rotation = torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    points[:, :3] = points[:, :3] @ rotation
    points[:, :3] *= scale
    points[:, :3] += points.new_tensor(shift)
    return {
        "pcd_rotation": rotation,
        "pcd_rotation_angle": angle,
        "pcd_scale_factor": scale,
        "pcd_trans": shift,
    }
