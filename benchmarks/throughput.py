"""Times each available back end against a Pet-style loader that does the same work.

python benchmarks/throughput.py --config configs/mask_rcnn.yaml --data-root data
torchrun --nproc-per-node 2 benchmarks/throughput.py
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from torch import distributed

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that it runs from a checkout, with nothing installed

from benchmarks import data, report  # noqa: E402
from benchmarks.measure import BASELINE, Trial, run_trial  # noqa: E402
from pet_loader import build_dataset, load_config, make_train_data_loader  # noqa: E402
from pet_loader.engine._placement import find_device, find_shard, why_unavailable  # noqa: E402

BACKENDS = "dali-gpu", "opencv", "dali-cpu"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add(
        "--config",
        type=Path,
        default=ROOT / "configs/mask_rcnn.yaml",
        help="default: mask_rcnn.yaml",
    )
    add(
        "--data-root",
        type=Path,
        help="the data directory, or coco/ itself (default: generated data);\n"
        "class folders in its imagefolder/train/ or train/ stand in for ImageNet",
    )
    add("--generate-missing", action="store_true", help="if --data-root lacks the config's data")
    add("--backend", action="append", choices=("auto", *BACKENDS), help="default: all available")
    add("--batch-size", type=_positive, help="summed over ranks (default: the config's)")
    add(
        "--threads",
        type=_positive,
        help="threads or workers per rank (default: its share of cores)",
    )
    add("--seconds", type=float, default=3.0, help="the length of one timing (default: 3)")
    add("--repeats", type=_positive, default=3, help="timings per loader, in turns (default: 3)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("overrides", nargs="*", metavar="KEY VALUE", help="config overrides")
    return parser.parse_args()


def _config(arguments: argparse.Namespace, scratch: str, cores: int) -> tuple[Any, str]:
    """Returns the config to time, and where its data come from."""
    cfg = load_config(arguments.config, arguments.overrides)
    cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS, cfg.SOLVER.SCHEDULER.TOTAL_ITERS = None, 10**9
    cfg.TRAIN.BATCH_SIZE = arguments.batch_size or cfg.TRAIN.BATCH_SIZE
    share = max(cores // int(os.getenv("LOCAL_WORLD_SIZE", "1")), 1)
    cfg.DATA.LOADER_THREADS = arguments.threads or share
    if arguments.data_root:
        data.use_data_root(cfg, arguments.data_root)
        if not arguments.generate_missing or data.has_data(cfg):
            return cfg, str(arguments.data_root)
    if not data.built_in_names(cfg):
        return cfg, "the config's DATA.CATALOG"
    data.use_generated(cfg, Path(scratch))
    return cfg, "generated data (use --data-root for real images)"


def _benchmark(arguments: argparse.Namespace, scratch: str) -> None:
    device, (rank, world_size) = find_device(None), find_shard(None, None)
    machine = report.machine(device)
    cfg, origin = _config(arguments, scratch, machine["cores"])
    missing = {b: problem for b in BACKENDS if (problem := why_unavailable(b, device))}
    samples = len(build_dataset(cfg))
    data.fill_batches(cfg, samples)
    dataset, backends = build_dataset(cfg), []
    for cfg.DATA.BACKEND in arguments.backend or [b for b in BACKENDS if b not in missing]:
        backends.append(make_train_data_loader(cfg, dataset).backend)  # bad settings fail here
    setup = {
        "config": arguments.config.name,
        "data": origin,
        "samples": samples,
        "batch_size": cfg.TRAIN.BATCH_SIZE,
        "threads": cfg.DATA.LOADER_THREADS,
        "world_size": world_size,
        "device": device.type,
    }
    if rank == 0:
        print(*(f"{key}: {value}" for key, value in setup.items()), sep="\n")
        print(
            f"machine: {machine['cores']} cores of {machine['cpu']}, {machine['gpu'] or 'no GPU'}"
        )
        print(
            *(f"{b} is not timed: {problem}\n" for b, problem in missing.items()),
            sep="",
            flush=True,
        )

    if world_size > 1:
        distributed.init_process_group("gloo")
    barrier: Any = distributed.barrier if world_size > 1 else lambda: None
    trials: dict[str, list[Trial]] = {loader: [] for loader in (*backends, BASELINE)}
    for _ in range(arguments.repeats):
        for loader, own in trials.items():
            own.append(run_trial(cfg, loader, arguments.seconds, barrier))
    ranks = [trials] * world_size
    if world_size > 1:
        distributed.all_gather_object(ranks, trials)
        distributed.destroy_process_group()
    if rank == 0:
        results = report.summarize(ranks)
        print(report.table(results))
        if arguments.json:
            whole = {**setup, "machine": machine, "missing": missing, "results": results}
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
            arguments.json.write_text(json.dumps(whole, indent=2) + "\n")


def main() -> None:
    arguments = _arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="pet-loader-") as scratch:
            _benchmark(arguments, scratch)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"throughput.py: {error}")


if __name__ == "__main__":
    main()
