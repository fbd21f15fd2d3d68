"""Times tracking pairs against an upstream-style OpenCV `DataLoader`.

The baseline shares only the config and the datasets' paths and boxes with pet-loader.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from pet_loader import tracking
from pet_loader._synthetic import generate_coco
from pet_loader.config._lookup import MISSING, lookup
from pet_loader.config._tree import assign
from pet_loader.engine._placement import find_shard
from pet_loader.tracking._config import data_node

_LAYOUTS = {
    "GOT10kDataset": "got10k",
    "LaSOTDataset": "lasot",
    "TrackingNetDataset": "trackingnet",
    "COCODataset": "coco",
}


def prepare(
    raw: dict[str, Any],
    *,
    data_root: Path | None,
    scratch: Path,
    batch_size: int | None,
    threads: int,
) -> tuple[Any, str, int, int]:
    """Returns the config to time, the origin of its data, their frames, and the batch size.

    The batch size is summed over ranks, and `threads` is per rank.
    """
    cfg = data_node("track", raw)
    cfg.minibatch = batch_size or cfg.minibatch
    cfg.num_workers = threads * find_shard(None, None)[1]
    cfg.num_epochs, cfg.nr_image_per_epoch = 1, 10**12
    for name in cfg.sampler.submodules.dataset.names:
        if name not in _LAYOUTS:
            raise ValueError(f"Only {', '.join(_LAYOUTS)} can be timed, got {name}.")
        key = f"sampler.submodules.dataset.{name}"
        if data_root is None:
            root = _generate(scratch, _LAYOUTS[name])
            if name != "COCODataset":
                assign(cfg, f"{key}.subset", "train")
        else:
            root = _find(data_root, name, lookup(cfg, f"{key}.dataset_root"))
        assign(cfg, f"{key}.dataset_root", str(root))
    datasets = tracking.build_datapipeline("track", cfg).sampler.datasets
    frames = sum(len(dataset._table.names) for dataset in datasets)
    origin = str(data_root or "generated data (use --data-root for real images)")
    return cfg, origin, frames, cfg.minibatch


def ours(cfg: Any, backend: str, device: torch.device) -> Iterator[int]:
    """Yields the size of each batch, once it is on the device."""
    with tracking.build_dataloader("track", cfg, backend=backend, device=device) as loader:
        for batch in loader:
            yield len(batch["im_z"])


def baseline(cfg: Any, device: torch.device) -> Iterator[int]:
    """Yields the size of each of the baseline's batches, once it is on the device."""
    rank, world_size = find_shard(None, None)
    loader = DataLoader(
        UpstreamPairs(cfg),
        batch_size=cfg.minibatch // world_size,
        num_workers=max(cfg.num_workers // world_size, 1),
        pin_memory=torch.device(device).type == "cuda",
        drop_last=True,
        persistent_workers=True,
        worker_init_fn=_start_worker,
        multiprocessing_context="fork",
        generator=torch.Generator().manual_seed(rank << 16),
    )
    for batch in loader:
        moved = {key: value.to(device, non_blocking=True) for key, value in batch.items()}
        yield len(moved["im_z"])


class UpstreamPairs(Dataset[dict[str, Any]]):
    """Decodes two frames, filters them, crops and labels, sample by sample.

    Where upstream wastes time that a careful user would not, this does not: labels are made on the
    score grid only, and a still image is decoded once.
    """

    def __init__(self, cfg: Any):
        built = tracking.build_datapipeline("track", cfg)
        sampler = built.sampler
        self.datasets = [[dataset[i] for i in range(len(dataset))] for dataset in sampler.datasets]
        self.max_diffs = [dataset.get_hps().get("max_diff", 0) for dataset in sampler.datasets]
        ratios = np.array([dataset.get_hps()["ratio"] for dataset in sampler.datasets])
        self.shares = ratios / ratios.sum()
        self.negative_share = sampler.get_hps()["negative_pair_ratio"]
        self.limits = sampler.data_filter and sampler.data_filter.get_hps()
        self.crop, self.target = (step.get_hps() for step in built.pipeline)
        self.length = cfg.num_epochs * cfg.nr_image_per_epoch
        self.rng = np.random.RandomState(0)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, item: int) -> dict[str, Any]:
        negative = self.rng.rand() < self.negative_share
        while True:
            paths, boxes = zip(*self.pick_pair(negative), strict=True)
            decoded: dict[str, Any] = {path: cv2.imread(path) for path in set(paths)}
            frames = [decoded[path] for path in paths]
            if not (self.limits and any(map(self.rejects, frames, boxes))):
                return self.sample(frames, boxes, negative)

    def pick_pair(self, negative: bool) -> list[tuple[str, np.ndarray]]:
        """Returns each side's path and box."""
        sides = []
        for _ in range(1 + negative):
            dataset = self.rng.choice(len(self.datasets), p=self.shares)
            item = self.datasets[dataset][self.rng.randint(len(self.datasets[dataset]))]
            sides.append((item, self.rng.randint(len(item["anno"]))))
        if not negative:
            first, length = sides[0][1], len(item["anno"])
            reach = self.max_diffs[dataset] if len(item["image"]) > 1 else 0
            second = self.rng.randint(max(first - reach, 0), min(first + reach + 1, length))
            sides.append((item, second))
        return [(item["image"][i % len(item["image"])], item["anno"][i]) for item, i in sides]

    def rejects(self, frame: np.ndarray, box: np.ndarray) -> bool:
        w, h = (box[2:] - box[:2] + 1).tolist()
        rate = w * h / (frame.shape[0] * frame.shape[1])
        sized = self.limits["min_area_rate"] < rate < self.limits["max_area_rate"]
        return not (w > 0 and h > 0 and sized and max(w / h, h / w) < self.limits["max_ratio"])

    def sample(self, frames: Any, boxes: Any, negative: bool) -> dict[str, Any]:
        """Returns the sample of two decoded frames."""
        fill = np.mean(frames[0], axis=(0, 1)).astype(int).tolist()
        arrays: dict[str, np.ndarray] = {}
        for side, frame, (size, centre, span, box) in zip(
            "zx", frames, self._windows(boxes), strict=True
        ):
            step, (left, top) = (span - 1) / (size - 1), centre - (span - 1) / 2
            matrix = np.array([[step, 0, left], [0, step, top]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(frame, matrix, (size, size), flags=flags, borderValue=fill)
            arrays |= {f"im_{side}": crop.transpose(2, 0, 1), f"bbox_{side}": box}
        arrays |= self._labels(arrays["bbox_x"], negative)
        tensors = {key: torch.from_numpy(value).float() for key, value in arrays.items()}
        return {**tensors, "is_negative_pair": int(negative)}

    def _windows(self, boxes: Any) -> list[tuple[int, np.ndarray, float, np.ndarray]]:
        crop, uniform = self.crop, self.rng.uniform
        most, most_temp = 1 + crop["max_scale"], math.log(1 + crop["max_scale_temp"])
        for _ in range(50):
            zoom_x, zoom_z = uniform(1 / most, most), math.exp(uniform(-most_temp, most_temp))
            shift_x = uniform(-crop["max_shift"], crop["max_shift"], 2)
            shift_z = uniform(-crop["max_shift_temp"], crop["max_shift_temp"], 2)
            windows = [
                self._window(boxes[0], crop["z_size"], zoom_z, shift_z),
                self._window(boxes[1], crop["x_size"], zoom_x, shift_x),
            ]
            if all(box.min() >= 0 and box.max() <= size - 1 for size, *_, box in windows):
                return windows
        sizes = crop["z_size"], crop["x_size"]
        return [self._window(box, size, 1, 0) for box, size in zip(boxes, sizes, strict=True)]

    def _window(
        self, box: np.ndarray, size: int, zoom: float, shift: Any
    ) -> tuple[int, np.ndarray, float, np.ndarray]:
        centre, wh = (box[:2] + box[2:]) / 2, box[2:] - box[:2] + 1
        padded = wh + self.crop["context_amount"] * wh.sum()
        scale = self.crop["z_size"] / (math.sqrt(padded.prod()) * zoom)
        span = size / scale
        offset = shift * span / 2
        middle, half = (size - 1) / 2 + offset * scale, (wh * scale - 1) / 2
        return size, centre - offset, span, np.concatenate([middle - half, middle + half])

    def _labels(self, box: np.ndarray, negative: bool) -> dict[str, np.ndarray]:
        target = self.target
        line = target["score_offset"] + np.arange(target["score_size"]) * target["total_stride"]
        x, y = (axis.reshape(-1, 1) for axis in np.meshgrid(line, line))
        left, top, right, bottom = x - box[0], y - box[1], box[2] - x, box[3] - y
        inside = (left > 0) & (top > 0) & (right > 0) & (bottom > 0)
        near = np.minimum(left, right) * np.minimum(top, bottom)
        far = np.maximum(left, right) * np.maximum(top, bottom)
        return {
            "cls_gt": inside - float(negative),
            "ctr_gt": np.sqrt(np.where(inside, near / (far + 1e-5), 0)),
            "box_gt": inside * box,
        }


def _start_worker(_: int) -> None:
    worker: Any = get_worker_info()
    worker.dataset.rng.seed(worker.seed % 2**32)
    cv2.setNumThreads(0)


def _generate(scratch: Path, layout: str) -> Path:
    root = scratch / layout
    if not root.exists():
        if layout == "coco":
            generate_coco(scratch)
        else:
            tracking.generate_sequences(root, layout, sequences=3, frames=16, size_wh=(1280, 720))
    return root


def _find(data_root: Path, name: str, configured: Any) -> Path:
    if configured is MISSING:
        configured = tracking.TRACK_DATASETS[name]().get_hps()["dataset_root"]
    layout = _LAYOUTS[name]
    folders = f"tracking/{layout}", layout, configured, Path(configured).name
    for folder in folders:
        if (data_root / folder).is_dir():
            return data_root / folder
    raise FileNotFoundError(f"'{data_root}' has no folder for {name}; tried {', '.join(folders)}.")
