"""Runs the repository's programs as users do."""

import subprocess
import sys

from paths import ROOT

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node",
    2,
    "--standalone",
    "--local-addr",
    "127.0.0.1",
]


def run(*arguments, status=0):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == status, done.stderr[-3000:]
    return done
