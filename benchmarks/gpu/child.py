"""Runs one step's process, so that a crash or a hang costs only that step."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Result = dict[str, Any]


def run(arguments: Sequence[Any], limit_s: float, env: Mapping[str, str] | None = None) -> Result:
    """Runs Python with these arguments, ending it and its children at the limit.

    The result's `status` is "passed", "failed", "crashed" or "out of time".
    """
    if limit_s < 10:
        return {"status": "out of time", "output": "", "errors": ""}
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        cwd=ROOT,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        ended = _wait(child, limit_s)
        output, errors = child.communicate()
    if not ended:
        status = "out of time"
    else:
        status = "crashed" if child.returncode < 0 else "failed" if child.returncode else "passed"
    seconds = round(time.monotonic() - began)
    return {
        "status": status,
        "seconds": seconds,
        "output": output[-6000:],
        "errors": errors[-6000:],
    }


def _wait(child: subprocess.Popen[str], limit_s: float) -> bool:
    """Tells whether the child ended in time. Workers that outlive it would keep its pipes open."""
    deadline = time.monotonic() + limit_s
    try:
        while child.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=1)
        return child.poll() is not None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
