"""`pet-loader demo`: loads a generated dataset on each back end, and prints the rates."""

import argparse
import time
from itertools import islice
from pathlib import Path

import torch

from pet_loader import Loader, load_config
from pet_loader._synthetic import generate_coco
from pet_loader.cli._arguments import Commands, add_parser
from pet_loader.cli._generated import scratch_folder, shipped_loader
from pet_loader.engine._placement import find_device, why_unavailable
from pet_loader.errors import printable

_EXAMPLES = """\
  pet-loader demo
  pet-loader demo --data-root data DATA.BACKEND opencv DATA.LOADER_THREADS 8
"""
_BACKENDS = "dali-gpu", "native", "opencv", "dali-cpu"
_BATCH_SIZES = {"mask_rcnn": 4, "pose_heatmap": 32}
_WARM_UP_BATCHES = 8
_SECONDS = 1.5


def add_command(commands: Commands) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "load a generated dataset on each available back end, and print the rates"
    parser = add_parser(commands, "demo", summary, _EXAMPLES)
    parser.add_argument(
        "--data-root",
        type=Path,
        metavar="DIR",
        help="keep the dataset in DIR/coco, to use as DATA.ROOT (default: a temporary folder)",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    wanted = load_config(None, arguments.overrides).DATA.BACKEND
    with scratch_folder() as scratch:
        root = (arguments.data_root or scratch).expanduser()
        for taken in root / "coco", root / "COCO":
            if taken.exists():
                raise FileExistsError(f"'{taken}' exists already. Choose another --data-root.")
        generate_coco(root)
        device = find_device(None)
        kept = f" in {printable(root / 'coco')}" if arguments.data_root else ""
        print(f"Generated a COCO-format dataset{kept}. Loading to {device}.\n")
        for backend in _BACKENDS if wanted == "auto" else (wanted,):
            if wanted == "auto" and (problem := why_unavailable(backend, device)):
                print(f"{backend:9} not available: {printable(problem)}")
                continue
            for name, batch_size in _BATCH_SIZES.items():
                keys = {"TRAIN.BATCH_SIZE": batch_size}
                with shipped_loader(name, root, backend, keys, arguments.overrides) as loader:
                    print(f"{backend:9} {name:13} {_rate(loader):7.0f} images/s", flush=True)


def _rate(loader: Loader) -> float:
    count, began = 0, 0.0
    for _, targets, _ in islice(loader, _WARM_UP_BATCHES, None):
        if began:
            count += len(targets)
        else:  # the clock starts with the first batch after the warm-up
            began = time.perf_counter()
        if time.perf_counter() - began > _SECONDS:
            break
    if not count:
        raise ValueError(f"A rate needs {_WARM_UP_BATCHES + 2} batches, got {len(loader)}.")
    if loader.device.type == "cuda":
        torch.cuda.synchronize(loader.device)
    return count / (time.perf_counter() - began)
