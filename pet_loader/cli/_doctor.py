"""`pet-loader doctor`: says which back end runs here and why, and tries DALI against OpenCV."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import torch

from pet_loader import load_config
from pet_loader.cli._arguments import Commands, add_parser
from pet_loader.cli._generated import scratch_folder
from pet_loader.cli._machine import Machine, examine, remedies
from pet_loader.cli._terminal import counted
from pet_loader.cli._trials import RESULT_MARK, TRIALS, generate_data
from pet_loader.engine._placement import find_device, host_backend, why_unavailable
from pet_loader.errors import printable

_EXAMPLES = """\
  pet-loader doctor
  pet-loader doctor DATA.HW_DECODER_LOAD 0
  pet-loader doctor DATA.GPU_WINDOW_DECODING true
"""
_CHILD = "import sys; from pet_loader.cli._trials import main; main(sys.argv[1])"
_LIMIT_S = 180


def add_command(commands: Commands) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "show the versions and the back end, and compare DALI with OpenCV"
    add_parser(commands, "doctor", summary, _EXAMPLES).set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    load_config(None, arguments.overrides)  # a bad override is not a fault of the machine
    machine, device = examine(), find_device(None)
    for name, value in _versions(machine).items():
        print(f"{name:8}{printable(value)}")
    has_gpu, problem = device.type == "cuda", why_unavailable("dali-gpu", device)
    reason = "torch sees no GPU"
    if has_gpu:
        reason = problem or f"DALI and CuPy import, and torch has {device}"
    picked = host_backend() if problem else "dali-gpu"
    print(f"\nauto picks {picked}, because {printable(reason)}.")
    if missing := why_unavailable("native", device):
        print(f"native, the fastest back end without a GPU, is missing: {printable(missing)}")

    backend = "dali-cpu" if problem else "dali-gpu"
    verdicts = []
    if why_unavailable(backend, device) is None:
        proof = ", which proves nothing about a GPU" if problem else ""
        print(f"\n{backend} against opencv on generated data{proof}:", flush=True)
        with scratch_folder() as root:
            generate_data(root)
            outcomes = _outcomes(backend, root, arguments.overrides)
            for trial, (ok, detail) in zip(TRIALS, outcomes, strict=True):
                if "DATA.HW_DECODER_LOAD" in trial.keys and (problem or not machine.has_nvcuvid):
                    detail += "; no such decoder is in use here"
                print(f"  {trial.name:17} {'ok' if ok else 'FAILED'}: {printable(detail)}")
                verdicts.append(ok)
        if not all(verdicts) and not problem:
            print(f"\nUntil that is mended, DATA.BACKEND {host_backend()} loads on the CPU.")
    nothing_works = has_gpu and (problem is not None or not any(verdicts))
    if lines := remedies(machine, broken=nothing_works):
        print("", *map(printable, lines), sep="\n")
    gpu_goes_unused = problem is not None and (has_gpu or bool(machine.gpus))
    return int(not all(verdicts) or gpu_goes_unused)


def _versions(machine: Machine) -> dict[str, str]:
    cuda = f"runs CUDA {machine.driver_cuda}" if machine.driver_cuda else "too old for CUDA 12"
    built = f"CUDA {machine.torch_cuda}" if machine.torch_cuda else "no CUDA"
    seen = counted(machine.torch_gpus, "GPU")
    return {
        "Python": f"{platform.python_version()} on {machine.system} {platform.machine()}",
        "driver": f"{machine.driver}, {cuda}" if machine.driver else "none found",
        "GPUs": ", ".join(machine.gpus) or "none found",
        "torch": f"{torch.__version__}, built for {built}, sees {seen}",
        **{
            library: ", ".join(f"{version} ({name})" for name, version in builds.items())
            or "not installed"
            for library, builds in machine.builds.items()
        },
        **({"nvcuvid": "found" if machine.has_nvcuvid else "not found"} if machine.gpus else {}),
        "OpenCV": cv2.__version__,
    }


def _outcomes(backend: str, root: Path, overrides: Sequence[str]) -> Iterator[tuple[bool, str]]:
    """Yields each trial's outcome, from a child process. If that dies, another does the rest."""
    done = 0
    while done < len(TRIALS):
        request = {"backend": backend, "root": str(root), "overrides": overrides, "first": done}
        output, ending = _run_child(json.dumps(request))
        for line in output.splitlines():
            if line.startswith(RESULT_MARK):
                done += 1
                yield json.loads(line.removeprefix(RESULT_MARK))
        if done < len(TRIALS):
            done += 1
            yield False, ending


def _run_child(request: str) -> tuple[str, str]:
    """Returns what the child printed, and a sentence on how it ended."""
    # -P and the path give it the very modules of this process, whatever the working directory has.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = sys.executable, "-P", "-c", _CHILD, request
    try:
        child = subprocess.run(command, env=environment, capture_output=True, timeout=_LIMIT_S)
    except subprocess.TimeoutExpired as late:
        return (late.stdout or b"").decode(errors="replace"), f"no answer after {_LIMIT_S} s"
    status = child.returncode
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    said = " ".join(child.stderr.decode(errors="replace").split())[-300:]
    ending = f"the process {how}" + (f". It said: {said}" if said else "")
    return child.stdout.decode(errors="replace"), ending
