r"""Measures everything that docs/performance.md shows, and renders its tables and chart.

python benchmarks/suite.py --data-root data --page docs/performance.md \
    --details docs/development/benchmarks.md
python benchmarks/suite.py --data-root data --only peers/mosaic --only latency
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that it runs from a checkout, with nothing installed

from benchmarks.harness.compare import Comparison, Request  # noqa: E402
from benchmarks.harness.options import count, duration  # noqa: E402
from benchmarks.peers import PEERS  # noqa: E402
from benchmarks.reports import pages, report  # noqa: E402

# The four workloads, each with the batch size at which its host cost and consumer are measured.
WORKLOADS = {"mask_rcnn": 2, "mosaic": 2, "pose_heatmap": 64, "imagenet": 64}
# The other detection, pose and classification configs, whose host cost is measured too.
_OTHER_HOSTS = {
    **dict.fromkeys(("faster_rcnn", "keypoint_rcnn", "lvis", "detr", "lsj_copy_paste"), 2),
    **{"rtdetr": 8, "yolox": 8, "ssd": 32, "vitpose": 64, "rtmpose": 64, "deit": 64},
}
# What a part of each kind may take of the time, in proportion.
_WEIGHTS = {"configs": 1, "host": 1, "consumer": 2, "latency": 2, "peers": 7}


def parts() -> dict[str, dict[str, Any]]:
    """Returns each part's options by its name, "kind/config". The last use up any spare time."""
    others = sorted({path.stem for path in ROOT.glob("configs/*.yaml")} - WORKLOADS.keys())
    found: dict[str, dict[str, Any]] = {f"configs/{name}": {} for name in others}
    found["configs/reid_pk"]["batch_size"] = 32  # the generated data have few identities
    for name, size in (WORKLOADS | _OTHER_HOSTS).items():
        found[f"host/{name}"] = {"host_only": True, "batch_size": size}
    for name in "mask_rcnn", "pose_heatmap":
        options = {"consumer": True, "baseline": False, "batch_size": WORKLOADS[name]}
        found[f"consumer/{name}"] = options
    found |= {f"latency/{name}": {"latency_ms": 5, "baseline": False} for name in WORKLOADS}
    return found | {f"peers/{name}": {"peers": list(PEERS)} for name in WORKLOADS}


def _arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add, kinds = parser.add_argument, ", ".join(_WEIGHTS)
    add("--data-root", type=Path, help="the data directory; what it lacks is generated")
    add("--json", type=Path, default=Path("performance.json"), help="default: performance.json")
    add("--page", type=Path, help="gets the tables between its marks (default: beside the JSON)")
    add("--details", type=Path, help="another page, for all tables but the rates")
    add("--backend", action="append", default=[], help="default: all that are available")
    add("--only", action="append", metavar="PART", help=f"KIND or KIND/CONFIG; kinds: {kinds}")
    add("--render", action="store_true", help="measure nothing, and render the JSON file")
    add("--seconds", type=duration, default=1.5, help="the length of one timing (default: 1.5)")
    add("--repeats", type=count, default=3, help="the most timings per loader (default: 3)")
    add("--minutes", type=duration, default=14, help="drop repeats to end by then (default: 14)")
    arguments = parser.parse_args(words)
    if unknown := set(arguments.only or ()) - {*parts(), *_WEIGHTS}:
        parser.error(f"no part is called {', '.join(unknown)}. There are: {', '.join(parts())}")
    if arguments.data_root and not arguments.data_root.is_dir():
        parser.error(f"--data-root: '{arguments.data_root}' is not a folder")
    return arguments


def _measure(arguments: argparse.Namespace, saved: dict[str, Any], scratch: Path) -> list[str]:
    """Runs the chosen parts, saving after each, and returns those that failed."""
    deadline = time.monotonic() + 60 * arguments.minutes
    only = arguments.only
    failed = []
    weights = {
        name: _WEIGHTS[name.split("/")[0]]
        for name in parts()
        if not only or {name, name.split("/")[0]} & set(only)
    }
    for name in list(weights):
        began, share = time.monotonic(), weights[name] / sum(weights.values())
        del weights[name]
        request = Request(
            config=ROOT / f"configs/{name.split('/')[1]}.yaml",
            data_root=arguments.data_root,
            generate_missing=True,
            backends=arguments.backend,
            seconds=arguments.seconds,
            repeats=arguments.repeats,
            time_limit=share * (deadline - began),
            **parts()[name],
        )
        print(f"== {name}", flush=True)
        try:
            saved[name] = Comparison(request, scratch).run()
            print(report.text(saved[name]))
            report.raise_failures(saved[name])
        except (OSError, ValueError, RuntimeError) as error:
            saved[name] = {"error": str(error)}
            failed.append(name)
            print(error)
        saved[name]["took_s"] = round(time.monotonic() - began, 1)
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        partial = arguments.json.with_suffix(".partial")
        partial.write_text(json.dumps(saved, indent=1))
        partial.replace(arguments.json)
    return failed


def main(words: list[str] | None = None) -> None:
    arguments, failed = _arguments(words), []
    page = arguments.page or arguments.json.with_suffix(".md")
    try:
        for each in filter(None, [page, arguments.details]):
            pages.frame(each)  # a page without marks fails now, not after the measurements
        keeps_earlier_parts = arguments.render or (arguments.only and arguments.json.exists())
        saved = json.loads(arguments.json.read_text()) if keeps_earlier_parts else {}
        if not arguments.render:
            with tempfile.TemporaryDirectory(prefix="pet-loader-") as scratch:
                failed = _measure(arguments, saved, Path(scratch))
        pages.write(saved, page, arguments.details)
    except (OSError, ValueError) as error:
        sys.exit(f"suite.py: {error}")
    print(f"Wrote {page}.")
    if failed:
        sys.exit(f"suite.py: these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
