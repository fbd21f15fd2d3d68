"""Makes local files as slow to read as those on network storage. It needs Linux and a compiler."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path


def slow_environment(latency_ms: float, scratch: Path) -> dict[str, str]:
    """Returns the variables that delay each file read of a process that starts with them."""
    library, compiler = scratch / "slow_reads.so", shutil.which(os.getenv("CC") or "cc")
    if not library.exists():
        if compiler is None:
            raise RuntimeError("Adding latency needs a C compiler: install one, or name it in CC.")
        options = "-shared", "-fPIC", "-O2", "-U_FORTIFY_SOURCE", "-o", library
        source = Path(__file__).with_name("slow_reads.c")
        done = subprocess.run([compiler, *options, source, "-ldl"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{source.name} does not compile:\n{done.stderr}")
    preload = f"{library} {os.getenv('LD_PRELOAD', '')}".strip()
    return {"LD_PRELOAD": preload, "SLOW_READS_US": str(round(1000 * latency_ms))}


def delayed_reads() -> int:
    """Returns how many reads of this process have been delayed."""
    with contextlib.suppress(ValueError):
        return ctypes.c_long.in_dll(ctypes.CDLL(None), "slow_reads_count").value
    return 0
