"""Start-up time and memory on large annotation files, against pycocotools. Linux only.

    python benchmarks/scale.py --json scale.json

It generates a file of COCO-train's size with polygons, and for the ten-times case two files of
boxes. They take 2 GB of scratch space, and are deleted afterwards. Times run from `build_dataset`
to the first batch of one rank of eight. Memory is what a process gains after its imports.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from benchmarks.harness import scale_probes as probes
from benchmarks.harness.scale_data import write_annotations, write_pictures
from benchmarks.harness.scale_probes import RANKS, Case, Figures

_IMAGES, _OBJECTS = 118_000, 860_000
_SPAWN = multiprocessing.get_context("spawn")
_BARRIER_TIMEOUT_S = 600


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the table, and writes all figures if asked to."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=float, default=1.0, help="as a share of COCO-train's")
    parser.add_argument("--only", choices=["coco", "ten-times"], help="run one of the two parts")
    parser.add_argument("--batches", type=int, default=512, help="to time in the ten-times case")
    parser.add_argument("--backend", default="auto", help="DATA.BACKEND")
    parser.add_argument("--scratch", type=Path, help="a folder on a local disk")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    options = parser.parse_args(argv)
    if options.size < 0.001 or options.batches < 1:
        parser.error("--size takes at least 0.001, and --batches at least 1")

    results: Figures = {"size": options.size}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        write_pictures(folder / "pictures")

        def case(config: str, times: int) -> Case:
            file, size = folder / f"{config}_{times}.json", options.size * times
            counts = round(_IMAGES * size), round(_OBJECTS * size)
            write_annotations(file, *counts, polygons=config == "mask_rcnn")
            return Case(config, file, folder / "pictures", folder / "cache", options.backend)

        if options.only != "ten-times":
            results["coco"] = _against_pycocotools(case("mask_rcnn", 1))
        if options.only != "coco":
            results["ten_times"] = {
                name: _cold_and_warm(case("faster_rcnn", times), options.batches)
                for name, times in [("once", 1), ("ten", 10)]
            }
    results["rows"] = rows(results)
    print(table(results))
    if options.json:
        options.json.write_text(json.dumps(results | {"machine": _machine()}, indent=1) + "\n")


def rows(results: Figures) -> list[Figures]:
    """Returns each measure with its reference, their ratio, and the most that this should be."""
    found: list[tuple[str, float, float, float | None]] = []
    if coco := results.get("coco"):
        peer, cold, warm = coco["pycocotools"], coco["cold"], coco["warm"]
        found += [
            ("Cache warm: time, s", warm["seconds"], peer["seconds"], 1 / 20),
            ("Cache warm: CPU time, s", warm["cpu_seconds"], peer["cpu_seconds"], None),
            ("Cache cold: time, s", cold["seconds"], peer["seconds"], 1 / 2),
            ("Cache cold: CPU time, s", cold["cpu_seconds"], peer["cpu_seconds"], None),
            ("Cache cold: peak memory, MiB", cold["peak_mib"], peer["peak_mib"], 1),
            (f"{RANKS} ranks: PSS, MiB", sum(coco["pss_mib"]), RANKS * peer["kept_mib"], 1 / 50),
        ]
    if both := results.get("ten_times"):
        found += [
            (f"Ten times, {state}: {name}", both["ten"][state][key], both["once"][state][key], bar)
            for state, name, key, bar in [
                ("cold", "time, s", "seconds", 12),
                ("cold", "CPU time, s", "cpu_seconds", None),
                ("cold", "peak memory, MiB", "peak_mib", 12),
                ("warm", "time, s", "seconds", 12),
                ("warm", "peak memory, MiB", "peak_mib", 12),
                ("warm", "time per batch, ms", "batch_ms", None),
                ("warm", "CPU per batch, ms", "batch_cpu_ms", None),
            ]
        ]
    return [
        {"measure": name, "ours": ours, "reference": other, "ratio": ours / other, "bar": bar}
        for name, ours, other, bar in found
    ]


def table(results: Figures) -> str:
    """Returns the results as text."""
    lines = [f"{'':38}{'ours':>10}{'reference':>11}{'ratio':>8}{'bar':>7}"]
    for row in results["rows"]:
        line = f"{row['measure']:38}{row['ours']:10.2f}{row['reference']:11.2f}{row['ratio']:8.3f}"
        if row["bar"]:
            line += f"{row['bar']:7g}  {'met' if row['ratio'] <= row['bar'] else 'MISSED'}"
        lines.append(line)
    notes = [("pycocotools on the same file", results.get("coco"))]
    notes.append(("in the ten-times case, ours on boxes", results.get("ten_times", {}).get("once")))
    lines += [
        f"Reference: {what} ({part['warm']['objects']:,} objects, {part['file_mb']:.0f} MB). "
        f"Back end: {part['warm']['backend']}."
        for what, part in notes
        if part
    ]
    return "\n".join(lines)


def _cold_and_warm(case: Case, batches: int = 0) -> Figures:
    cold = _in_new_process(probes.start_up, case)
    warm = _in_new_process(probes.start_up, case, batches)
    return {"file_mb": case.file.stat().st_size / 1e6, "cold": cold, "warm": warm}


def _against_pycocotools(case: Case) -> Figures:
    figures = _cold_and_warm(case)
    figures["pycocotools"] = _in_new_process(probes.load_in_pycocotools, case)
    with _SPAWN.Manager() as manager, ProcessPoolExecutor(RANKS, _SPAWN) as pool:
        together = manager.Barrier(RANKS, timeout=_BARRIER_TIMEOUT_S)
        ranks = [pool.submit(probes.rank_pss_mib, case, rank, together) for rank in range(RANKS)]
        return figures | {"pss_mib": [rank.result() for rank in ranks]}


def _in_new_process(probe: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, _SPAWN) as pool:
        return pool.submit(probe, *arguments).result()


def _machine() -> Figures:
    # Imported late: these import torch, and each probe's process imports this module.
    from benchmarks.reports.report import machine
    from pet_loader.engine._placement import find_device

    return machine(find_device(None))


if __name__ == "__main__":
    main()
