"""Checks that memory, threads and open files level off, on generated data. It takes minutes.

    python scripts/soak.py --backend dali-cpu

It loads many batches from one loader, and then opens and closes many loaders. The exit status is
1 if memory grows by 2% or more after the warm-up, or threads or open files grow at all.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import psutil
import torch

from pet_loader import build_dataset, load_config, make_train_data_loader
from pet_loader._synthetic import generate

CONFIG = Path(__file__).resolve().parents[1] / "configs/mask_rcnn.yaml"
MAX_GROWTH = 0.02
WARM_UP = 0.2  # of the rounds


def usage() -> dict[str, float]:
    gc.collect()
    time.sleep(0.2)  # the producer fills its queue, and ended threads leave the system's list
    process = psutil.Process()
    memory = process.memory_info()
    found = {
        # Without the libraries' pages, which the system drops and reads again as it likes.
        "host MiB": (memory.rss - getattr(memory, "shared", 0)) / 2**20,
        "threads": process.num_threads(),
        "open files": process.num_fds(),
    }
    if torch.cuda.is_initialized():
        free, total = torch.cuda.mem_get_info()
        found["GPU MiB"] = (total - free) / 2**20
    return found


def levels_off(title: str, count: int, step: Callable[[], Any]) -> bool:
    """Compares the peak use at the end of the warm-up with that at the end."""
    readings, warm = [], max(int(count * WARM_UP), 1)
    marks = {end - warm * back // 8 for end in (warm, count) for back in range(4)}
    for done in range(1, count + 1):
        step()
        if done in marks:
            readings.append(usage())
    passed, half = True, len(readings) // 2
    for name in readings[0]:
        before, after = (
            max(one[name] for one in part) for part in (readings[:half], readings[half:])
        )
        fine = after < before * (1 + MAX_GROWTH) if "MiB" in name else after <= before
        change = f"{before:.0f} -> {after:.0f} ({after / before - 1:+.1%})"
        print(f"{count} {title}, {name}: {change}{'' if fine else '  GROWS'}", flush=True)
        passed &= fine
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--backend", default="auto", help="default: auto")
    parser.add_argument("--batches", type=int, default=20_000, help="default: 20000")
    parser.add_argument("--loaders", type=int, default=200, help="default: 200")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="of mask_rcnn.yaml")
    arguments = parser.parse_args()
    if min(arguments.batches, arguments.loaders) < 10:
        parser.error("give at least 10 batches and 10 loaders")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PET_LOADER_CACHE"] = folder
        keys = ["DATA.ROOT", folder, "DATA.BACKEND", arguments.backend, "TRAIN.BATCH_SIZE", 2]
        keys += ["TRAIN.RESIZE.SCALES", [160, 192, 224], "SOLVER.SCHEDULER.TOTAL_ITERS", 10**9]
        cfg = load_config(CONFIG, [*keys, *arguments.overrides])
        generate(Path(folder), cfg.TRAIN.DATASETS)

        def consume(batches: Any) -> None:
            for _, targets, _ in islice(batches, 1):
                for target in targets:
                    target.items()

        def open_and_close() -> None:
            with make_train_data_loader(cfg, build_dataset(cfg)) as loader:
                consume(loader)

        with make_train_data_loader(cfg, build_dataset(cfg)) as loader:
            print(f"Back end: {loader.backend}")
            batches = iter(loader)
            passed = levels_off("batches", arguments.batches, lambda: consume(batches))
        passed &= levels_off("loaders", arguments.loaders, open_and_close)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
