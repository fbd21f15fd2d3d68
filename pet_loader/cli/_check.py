"""`pet-loader check`: reads all of a config's data, and reports every problem at once."""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from dataclasses import asdict

from pet_loader.cli._arguments import Commands, add_parser
from pet_loader.cli._configs import find_config
from pet_loader.cli._report import Contents, Report
from pet_loader.cli._systems import open_config
from pet_loader.cli._terminal import counted
from pet_loader.errors import printable

_EXAMPLES = """\
  pet-loader check mask_rcnn DATA.ROOT data
  pet-loader check my.yaml TEST.DATASETS [] --json > report.json

The exit status is 1 if there is an error, and 0 if there are only warnings.
"""
_FORMAT_VERSION = 1
_CLASSES_AT_EACH_END = 5


def add_command(commands: Commands) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "read every file of a config's datasets, and report all problems"
    parser = add_parser(commands, "check", summary, _EXAMPLES, config=True)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    report, system = Report(), None
    with report.catching("config"):
        system = open_config(find_config(arguments.config), arguments.overrides)
    if system is not None:
        system.check(report)
    report.problems.sort(key=lambda problem: problem.severity)  # errors first
    errors, warnings = report.total("error"), report.total("warning")
    if arguments.json:
        totals = {"version": _FORMAT_VERSION, "errors": errors, "warnings": warnings}
        # Of the characters that a terminal may obey, JSON leaves only DEL as it is.
        print(json.dumps(totals | asdict(report), indent=1).replace("\x7f", "\\u007f"))
    else:
        print(*map(printable, _lines(report)), sep="\n")
        print(f"{counted(errors, 'error')} and {counted(warnings, 'warning')}.")
    sys.stdout.flush()  # so that a full disk is an error of the command, and not of its exit
    return int(errors > 0)


def _lines(report: Report) -> Iterator[str]:
    for contents in report.datasets:
        samples, read = counted(contents.samples, "sample"), counted(contents.files_read, "file")
        yield f"{contents.where}: {samples}, {read} read"
        yield from _balance(contents)
        yield from (f"  left out: {drop}" for drop in contents.dropped if drop.count)
    for padding in report.padding:
        mean, most = statistics.mean(padding.shares), max(padding.shares)
        share = f"{mean:.1%} of a batch on average, and {most:.1%} at most" if most else "none"
        yield f"{padding.where} padding: {share} (batches planned: {len(padding.shares)})"
    for problem in report.problems:
        yield ""
        yield f"{problem.severity}: {problem.kind} ({problem.count:,}) in {problem.where}"
        yield from (f"    {example}" for example in problem.examples)
        yield f"  To do: {problem.advice}"
    yield ""


def _balance(contents: Contents) -> Iterator[str]:
    present = [f"{name} ({count:,})" for name, count in contents.classes if count]
    if len(present) > 2 * _CLASSES_AT_EACH_END:
        present[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = ["..."]
    if present:
        yield f"  {contents.unit} by class: {', '.join(present)}"
    if absent := [name for name, count in contents.classes if not count]:
        shown = ", ".join(absent[:_CLASSES_AT_EACH_END])
        if len(absent) > _CLASSES_AT_EACH_END:
            shown += ", ..."
        yield f"  {len(absent):,} of {len(contents.classes):,} classes have none: {shown}"
