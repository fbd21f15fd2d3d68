"""A pytest plugin that logs each case as it starts and ends, and leaves out those in the log."""

import json
from pathlib import Path

import pytest


def read(log: Path) -> dict[str, list[str]]:
    """Returns each case's outcome and message. One that started and did not end is "running"."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return {name: result for name, *result in map(json.loads, lines)}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--case-log", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # under xdist, the controller hears of every case
        config.pluginmanager.register(_Writer(config.option.case_log))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    logged = read(Path(config.option.case_log))
    items[:] = [item for item in items if item.nodeid not in logged]


class _Writer:
    def __init__(self, log: Path):
        self._log = log
        self._problems: dict[str, tuple[str, str]] = {}

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._write(nodeid, "running", "")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._problems.setdefault(report.nodeid, (report.outcome, report.longreprtext[-600:]))
        if report.when not in ("setup", "call"):  # the teardown, or the crash of a worker
            self._write(report.nodeid, *self._problems.get(report.nodeid, ("passed", "")))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._write(report.nodeid, "failed", report.longreprtext[-600:])

    def _write(self, *fields: str) -> None:
        with self._log.open("a") as file:
            file.write(json.dumps(fields) + "\n")
