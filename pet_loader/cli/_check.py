"""`pet-loader check`: reads all of a config's data, and reports every problem at once."""

import argparse
import json
import sys
from dataclasses import asdict

from pet_loader.cli._arguments import Commands, add_parser
from pet_loader.cli._configs import find_config
from pet_loader.cli._report import Report
from pet_loader.cli._systems import open_config

_EXAMPLES = """\
  pet-loader check mask_rcnn DATA.ROOT data
  pet-loader check my.yaml TEST.DATASETS [] --json > report.json

The exit status is 1 if there is an error, and 0 if there are only warnings.
"""
_FORMAT_VERSION = 1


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
        print(report)
    sys.stdout.flush()  # so that a full disk is an error of the command, and not of its exit
    return int(errors > 0)
