"""Runs a function in a process of its own, so that its memory and CPU time are its alone."""

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]

# Not DALI or CuPy, which may open the driver: a GPU context does not survive a fork.
_PRELOADED = ["torch", "benchmarks.harness.measure"]

# What a function calls to wait for the other ranks. It passes the work to repeat meanwhile.
Meet = Callable[[Callable[[], object]], None]


def run_apart(
    function: Callable[..., Any],
    *arguments: Any,
    barrier: Callable[[], object] = lambda: None,
    start_env: Mapping[str, str] | None = None,
) -> Any:
    """Returns `function(meet, *arguments)`, from a fork of a server that has imported torch.

    Args:
        function: Calling its `meet(idle)` has `barrier` called here, and repeats `idle` meanwhile.
        barrier: Waits for the other ranks.
        start_env: Variables that act when a process starts. They cost a fresh interpreter.
    """
    context: Any = multiprocessing.get_context("spawn" if start_env else "forkserver")
    context.set_forkserver_preload(_PRELOADED)
    ours, theirs = context.Pipe()
    # The server of Python 3.11 does not take over `sys.path` before it imports.
    path = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    with _environment({"PYTHONPATH": path, **(start_env or {})}):
        child = context.Process(target=_serve, args=(theirs, dict(os.environ), function, arguments))
        child.start()
    theirs.close()
    try:
        while True:
            # Workers inherit the pipe, so it stays open when the child crashes.
            while not ours.poll(1):
                if not child.is_alive():
                    raise EOFError
            message = ours.recv()  # the result in a tuple, or an empty one to meet the others
            if message:
                return message[0]
            barrier()
            ours.send("go")
    except (EOFError, ConnectionError):
        raise RuntimeError("its process failed; any error is above") from None
    finally:
        _end(child)
        ours.close()


def _serve(
    pipe: Connection,
    environment: dict[str, str],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    def meet(idle: Callable[[], object]) -> None:
        pipe.send(())
        while not pipe.poll():
            idle()
        pipe.recv()

    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method("fork", force=True)  # as a training script's workers start
    result = function(meet, *arguments)
    sys.stdout.flush()
    pipe.send((result,))
    pipe.poll(None)  # until `_end` kills this process


def _end(child: BaseProcess) -> None:
    """Kills the process and its workers, since winding a loader down takes seconds."""
    workers = []
    if child.is_alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            workers = psutil.Process(child.pid).children(recursive=True)
        child.kill()
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()
    child.join()


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
