"""Times each available back end against a Pet-style loader, and peers, that do the same work.

python benchmarks/throughput.py --config configs/mask_rcnn.yaml --data-root data --peers
torchrun --nproc-per-node 2 benchmarks/throughput.py
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from torch import distributed

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that it runs from a checkout, with nothing installed

from benchmarks.harness.compare import BACKENDS, Comparison, Request  # noqa: E402
from benchmarks.harness.options import count, duration  # noqa: E402
from benchmarks.peers import PEERS  # noqa: E402
from benchmarks.reports import report  # noqa: E402
from pet_loader.engine._placement import find_shard  # noqa: E402


def _arguments(words: list[str] | None) -> tuple[Request, Path | None]:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    add, default = parser.add_argument, ROOT / "configs/mask_rcnn.yaml"
    add("--config", type=Path, default=default, help="default: mask_rcnn.yaml")
    add(
        "--data-root",
        type=Path,
        help="the data directory, or coco/ itself (default: generated data);\n"
        "class folders in its imagefolder/train/ or train/ stand in for ImageNet",
    )
    add("--generate-missing", action="store_true", help="if --data-root lacks the config's data")
    backends = "auto", *BACKENDS
    add("--backend", dest="backends", action="append", choices=backends, help="default: all")
    add(
        "--peers", action="store_const", const=list(PEERS), help="also time all peers and the floor"
    )
    add("--peer", dest="peers", action="append", choices=PEERS, help="also time this one")
    add("--no-tuning", dest="tune_peers", action="store_false", help="one setting for each peer")
    add("--no-baseline", dest="baseline", action="store_false", help="leave out Pet-style")
    add("--batch-size", type=count, help="summed over ranks (default: the config's)")
    add("--threads", type=count, help="threads or workers per rank (default: its share of cores)")
    add("--seconds", type=duration, help="the length of one timing (default: 3)")
    add("--repeats", type=count, help="timings per loader, in turns (default: 3)")
    add("--latency-ms", type=duration, help="also time the back ends with this delay on each read")
    add("--latency-threads", type=count, help="their threads then (default: 8 x --threads)")
    add("--consumer", action="store_true", help="also time a step that launches small operations")
    add("--host-only", action="store_true", help="time only the Python work that a GPU would leave")
    add(
        "--sweep", action="store_true", help="time only one back end, with other threads and depths"
    )
    add("--time-limit", type=duration, metavar="S", help="drop repeats and points to end by then")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("overrides", nargs="*", default=[], metavar="KEY VALUE", help="config overrides")
    options = vars(parser.parse_args(words))
    modes = options.keys() & {"host_only", "sweep", "peers", "latency_ms", "consumer"}
    if len(modes) > 1 and modes & {"host_only", "sweep"}:
        parser.error("--host-only and --sweep each measure one thing: ask for nothing beside it")
    file = options.pop("json", None)
    return Request(**options), file


def _benchmark(request: Request, file: Path | None, scratch: Path) -> None:
    comparison, (rank, world_size) = Comparison(request, scratch), find_shard(None, None)
    if rank == 0:
        print(report.heading(comparison.setup), flush=True)
    if world_size > 1:
        distributed.init_process_group("gloo")
    whole = comparison.run()
    if world_size > 1:
        distributed.destroy_process_group()
    if rank == 0:
        print(report.text(whole))
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(whole, indent=2) + "\n")
    report.raise_failures(whole)


def main(words: list[str] | None = None) -> None:
    request, file = _arguments(words)
    try:
        with tempfile.TemporaryDirectory(prefix="pet-loader-") as scratch:
            _benchmark(request, file, Path(scratch))
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"throughput.py: {error}")


if __name__ == "__main__":
    main()
