"""Compiles the extension. The package's build runs this file alone, so it imports nothing of ours.

The same sources give one module for any CPU and, on x86-64, one with AVX2.
"""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
FAILURE_FILE = "_not_built.txt"
PORTABLE, AVX2 = "_portable", "_avx2"

_INSTRUCTIONS = {PORTABLE: [], AVX2: ["-mavx2", "-mfma"]}


def sources_hash() -> str:
    """Returns a hash of the C files, by which a stale build shows."""
    contents = (path.read_bytes() for path in sorted(FOLDER.glob("*.[ch]")))
    return hashlib.sha256(b"".join(contents)).hexdigest()


def command(name: str, output: Path) -> list[str]:
    """Returns the compiler's command for one module. It heeds CC, CFLAGS and LDFLAGS."""
    return [
        *shlex.split(os.getenv("CC") or "cc"),
        *("-O3", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", *_INSTRUCTIONS[name]),
        *("-shared", "-fPIC", "-fvisibility=hidden"),
        *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()),
        f"-I{sysconfig.get_path('include')}",
        f'-DMODULE_NAME="{name}"',
        f"-DINIT_FUNCTION=PyInit_{name}",
        f'-DSOURCES_HASH="{sources_hash()}"',
        *shlex.split(os.getenv("CFLAGS", "")),
        *map(str, sorted(FOLDER.glob("*.c"))),
        *shlex.split(os.getenv("LDFLAGS", "")),
        *("-ljpeg", "-lm", "-o", str(output)),
    ]


def build(folder: Path) -> Sequence[Path]:
    """Returns the modules that it has put into a folder, or else a file that says why not."""
    names = [PORTABLE, AVX2] if platform.machine() == "x86_64" else [PORTABLE]
    modules, failure = [folder / f"{name}.abi3.so" for name in names], folder / FAILURE_FILE
    for earlier in *modules, failure:
        earlier.unlink(missing_ok=True)
    for name, module in zip(names, modules, strict=True):
        if cause := _compile(command(name, module)):
            failure.write_text(cause, encoding="utf-8")
            return [failure]
    return modules


def _compile(words: list[str]) -> str | None:
    """Returns the cause of a failure."""
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return f"the C compiler '{words[0]}' did not start: {error.strerror}"
    if not done.returncode:
        return None
    lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
    first = next((line for line in lines if "error" in line or "cannot find" in line), lines[-1])
    return f"the C compiler said: {first.removeprefix(f'{FOLDER}{os.sep}')}"


if __name__ == "__main__":
    print(*build(FOLDER), sep="\n")
