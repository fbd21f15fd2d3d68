"""Renders the suite's results as Markdown."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.compare import BACKENDS
from benchmarks.harness.measure import BASELINE
from benchmarks.reports.bars import Parts, bars, of_kind
from benchmarks.reports.chart import chart

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def frame(page: Path) -> tuple[str, str]:
    """Returns what a page has before and after its results."""
    if not page.exists():
        return "", "\n"
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"'{page}' needs the lines {BEGIN} and {END}, to put the tables between.")
    return before, after


def write(saved: dict[str, Any], page: Path, details: Path | None = None) -> None:
    """Replaces a page's results, and writes the chart beside it.

    With `details`, that page gets all but the rates.
    """
    workloads, picture = of_kind(saved, "peers"), page.with_suffix(".svg")
    rates = {
        "Against the peers": _peers(workloads, picture.name),
        "Every config": _configs(workloads | of_kind(saved, "configs")),
    }
    others = {
        "Against the aims": _bars(saved),
        "Slow storage": _latency(of_kind(saved, "latency")),
        "Beside a training step": _consumer(of_kind(saved, "consumer")),
        "Host cost": _host(of_kind(saved, "host")),
    }
    _fill(page, [*_conditions(saved), *_sections(rates if details else rates | others)])
    if details:
        _fill(details, _sections(others))
    if workloads:
        picture.write_text(chart(workloads))


def _fill(page: Path, blocks: list[str]) -> None:
    before, after = frame(page)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text("\n\n".join([before + BEGIN, *blocks, END + after]))


def _sections(bodies: dict[str, str]) -> list[str]:
    return [f"## {name}\n\n{body}" for name, body in bodies.items() if body]


def _conditions(saved: dict[str, Any]) -> list[str]:
    blocks = list(dict.fromkeys(_machine(part) for part in saved.values() if "machine" in part))
    missing = sorted({name for part in saved.values() for name in part.get("missing", ())})
    failed = [name for name, part in saved.items() if "error" in part]
    for what, names in ("Not available, so not measured", missing), ("Failed", failed):
        if names:
            blocks.append(f"{what}: {', '.join(map(_code, names))}.")
    return blocks


def _machine(part: dict[str, Any]) -> str:
    machine = part["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())
    return (
        f"Measured on {machine['cores']} cores of {machine['cpu']} and "
        f"{machine['gpu'] or 'no GPU'}, with Python {machine['python']}, {versions}."
    )


def _peers(workloads: Parts, picture: str) -> str:
    def cell(result: dict[str, Any]) -> str:
        gpu = f", {result['peak_gpu_mib']:,.0f} MiB on the GPU" if result["peak_gpu_mib"] else ""
        return f"{result['images_per_s']:,.0f} ({result['cpu_ms_per_image']:.1f} ms{gpu})"

    columns = [part["results"] for part in workloads.values()]
    rows = [
        [_name(name), *(cell(column[name]) if name in column else "" for column in columns)]
        for name in dict.fromkeys(name for column in columns for name in column)
    ]
    lead = (
        f"![The rates of the table below]({picture})\n\nImages per second, and CPU time per image:"
    )
    return _table(["", *map(_code, workloads)], rows, lead)


def _bars(saved: dict[str, Any]) -> str:
    found = list(bars(saved))
    rows = []
    for measure in dict.fromkeys(bar.measure for bar in found):
        verdicts: dict[bool, list[str]] = {True: [], False: []}
        alike = [bar for bar in found if bar.measure == measure]
        aims = dict.fromkeys(f"{'at most ' * bar.at_most}{bar.limit:g}" for bar in alike)
        for bar in alike:
            aim = f" ({bar.limit:g})" if len(aims) > 1 else ""
            verdicts[bar.met].append(f"{_code(bar.config)} {bar.value:.3g}{aim}")
        shared_aim = next(iter(aims)) if len(aims) == 1 else "in brackets"
        rows.append(
            [measure, _code(alike[0].backend), shared_aim, *map(", ".join, verdicts.values())]
        )
    return _table(["Ratio", "Back end", "Aim", "Met", "Missed"], rows)


def _configs(parts: Parts) -> str:
    backends = [name for name in BACKENDS if any(name in p["results"] for p in parts.values())]
    rows = []
    for config, part in parts.items():
        results, baseline = part["results"], part["results"][BASELINE]
        data = "generated" if part["data"].startswith("generated") else "real"
        row = [_code(config), data, part["batch_size"], f"{baseline['images_per_s']:,.0f}"]
        for result in map(results.get, backends):
            row.append(f"{result['images_per_s']:,.0f} ({result['ratio']:.1f}x)" if result else "")
        rows.append(row)
    head = ["Config", "Data", "Batch", "Baseline", *map(_code, backends)]
    return _table(head, rows, "Samples per second, as the median of the timings:")


def _latency(parts: Parts) -> str:
    rows = [
        [
            *(_code(config), _code(name), f"{part['results'][name]['images_per_s']:,.0f}"),
            f"{part['latency']['latency_ms']:g} ms, {part['latency']['threads']} threads",
            f"{result['images_per_s']:,.0f} ({result['ratio']:.0%})",
        ]
        for config, part in parts.items()
        for name, result in part["latency"]["results"].items()
    ]
    return _table(["Config", "Back end", "Images/s", "Delay per read", "Images/s with it"], rows)


def _consumer(parts: Parts) -> str:
    rows = [
        [
            *(_code(config), part["batch_size"], _code(name)),
            f"{result['preloaded_step_ms']:.1f} ms",
            f"{result['step_ms']:.1f} ms ({result['ratio']:.2f}x)",
        ]
        for config, part in parts.items()
        for name, result in part["consumer"].items()
    ]
    return _table(["Config", "Batch", "Back end", "Step, preloaded", "Step, loading"], rows)


def _host(parts: Parts) -> str:
    rows = []
    for config, part in parts.items():
        host = part["host_only"]
        cost = f"{1000 * host['host_ms']:.0f} µs (1/{1 / host['ratio']:.0f})"
        baseline, launches = f"{host['baseline_ms']:.2f} ms", f"{host['launches_per_batch']:.0f}"
        rows.append([_code(config), part["batch_size"], baseline, cost, launches])
    times = "The baseline's CPU time per image", "Host-only time"
    return _table(["Config", "Batch", *times, "Our launches per batch"], rows)


def _table(head: Sequence[str], rows: Sequence[Iterable[Any]], lead: str = "") -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows)]
    return "\n".join([lead, "", *lines]).strip() if rows else ""


def _name(loader: str) -> str:
    if loader in BACKENDS:
        return f"pet-loader, {_code(loader)}"
    return "Pet-style" if loader == BASELINE else _code(loader)


def _code(name: str) -> str:
    return f"`{name}`"
