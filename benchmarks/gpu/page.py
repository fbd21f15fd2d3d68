"""Writes a check's figures between the two `gpu results` marks of a Markdown page."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

BEGIN, END = "<!-- gpu results: begin -->", "<!-- gpu results: end -->"

_LIBRARIES = "torch", "nvidia.dali", "cupy"


def check(page: Path) -> None:
    """Raises ValueError if the page has no place for the figures."""
    text = page.read_text("utf-8")
    if END not in text.partition(BEGIN)[2]:
        raise ValueError(f"'{page}' needs the line {BEGIN}, and later {END}")


def write(page: Path, report: dict[str, Any]) -> None:
    """Replaces the page's figures. Only those of a real GPU are taken."""
    if report.get("simulated") or not report["gpu"]:
        raise ValueError("the report is not from a GPU, so it has no figures to publish")
    check(page)
    before, _, rest = page.read_text("utf-8").partition(BEGIN)
    body = "\n\n".join(_paragraphs(report))
    page.write_text(f"{before}{BEGIN}\n\n{body}\n\n{END}{rest.partition(END)[2]}", "utf-8")


def _paragraphs(report: dict[str, Any]) -> Iterator[str]:
    versions = ", ".join(f"{name} {report['modules'].get(name)}" for name in _LIBRARIES)
    yield (
        f"Measured by `scripts/gpu_check` on one {report['gpu']} with {report['cores']} cores, "
        f"with Python {report['python']}, {versions}."
    )
    goals = [
        [goal["goal"], f"{goal['least']:,}", _number(goal["measured"]), goal["verdict"]]
        for goal in report["goals"]
    ]
    yield _table(["Goal", "At least", "Measured", ""], goals)
    steps = report["steps"]
    if rates := [row for name, step in steps.items() for row in _rates(name, step)]:
        yield _table(["Step", "Data", "Batch", "Loader", "Images/s"], rates)
    statuses = {name: step["status"] for name, step in steps.items()}
    unfinished = [f"`{name}` ({status})" for name, status in statuses.items() if status != "passed"]
    if unfinished:
        yield f"Did not pass: {', '.join(unfinished)}."


def _rates(name: str, step: dict[str, Any]) -> Iterator[list[Any]]:
    data = "generated" if step.get("data") == "generated data" else "real"
    start = [f"`{name}`", data, step.get("batch_size")]
    for loader, figures in step.get("results", {}).items():
        yield [*start, f"`{loader}`", _number(figures["images_per_s"])]
    options = step.get("options", {}) if "results" in step else {}
    for form, result in options.items():
        rate = result.get("results", {}).get("dali-gpu", {}).get("images_per_s")
        yield [*start, f"`dali-gpu`, {form}", _number(rate) or result["status"]]
    for point in step.get("sweep", ()):
        rate = _number(point.get("images_per_s")) or "failed"
        yield [*start, f"`{point['backend']}`, {point['change']}", rate]


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
