"""`pet-loader demo`: loads a generated dataset on each back end, and prints the rates."""

import argparse
import os
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from pet_loader import build_dataset, load_config, make_train_data_loader
from pet_loader.datasets._synthetic import generate_coco
from pet_loader.engine._placement import find_device, why_unavailable

_TASKS: dict[str, dict[str, Any]] = {
    "Mask R-CNN, 800 x 1333": {
        "MODEL.HAS_BOX": True,
        "MODEL.HAS_MASK": True,
        "TRAIN.DATASETS": ["coco_2017_train"],
        "TRAIN.BATCH_SIZE": 4,
    },
    "pose heatmaps, 256 x 192": {
        "MODEL.HAS_KEYPOINTS": True,
        "DATA.DATASET_TYPE": "coco_instance_dataset",
        "DATA.SAMPLER.ASPECT_RATIO_GROUPING": [],
        "TRAIN.DATASETS": ["keypoints_coco_2017_train"],
        "TRAIN.BATCH_SIZE": 32,
    },
}
_WARM_UP_BATCHES = 8
_SECONDS = 1.5


def add_command(commands: Any) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "load a generated dataset on each available back end, and print the rates"
    parser = commands.add_parser("demo", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "--data-root",
        type=Path,
        metavar="DIR",
        help="keep the dataset in DIR/coco, to use as DATA.ROOT (default: a temporary folder)",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="pet-loader-") as scratch:
        root = (arguments.data_root or Path(scratch)).expanduser()
        for taken in root / "coco", root / "COCO":
            if taken.exists():
                raise FileExistsError(f"'{taken}' exists already. Choose another --data-root.")
        os.environ.setdefault("PET_LOADER_CACHE", scratch)
        generate_coco(root)
        device, threads = find_device(None), min(os.cpu_count() or 1, 16)
        kept = f" in {root / 'coco'}" if arguments.data_root else ""
        print(f"Generated a COCO-format dataset{kept}. Loading to {device} on {threads} threads.\n")
        for backend in "dali-gpu", "opencv", "dali-cpu":
            if problem := why_unavailable(backend, device):
                print(f"{backend:9} not available: {problem}")
                continue
            for task, keys in _TASKS.items():
                own = {"DATA.ROOT": root, "DATA.BACKEND": backend, "DATA.LOADER_THREADS": threads}
                cfg = load_config(None, [part for pair in (keys | own).items() for part in pair])
                print(f"{backend:9} {task:25} {_rate(cfg, device):7.0f} images/s", flush=True)


def _rate(cfg: Any, device: torch.device) -> float:
    with make_train_data_loader(cfg, build_dataset(cfg), device=device) as loader:
        count, began = 0, 0.0
        for _, targets, _ in islice(loader, _WARM_UP_BATCHES, None):
            count += len(targets) if began else 0
            began = began or time.perf_counter()
            if time.perf_counter() - began > _SECONDS:
                break
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return count / (time.perf_counter() - began)
