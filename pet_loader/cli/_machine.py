"""What is installed on this machine, and what would mend its GPU path."""

import contextlib
import ctypes
import platform
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

import torch

# The first driver of each CUDA major version.
_FIRST_DRIVERS = {13: 580, 12: 525}
_TORCH_INDEXES = {13: "cu130", 12: "cu126"}
_BUILDS = {"DALI": r"nvidia-dali(-\w+)*", "CuPy": r"cupy(-cuda\w+)?"}


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The facts from which advice follows.

    Attributes:
        system: "Linux", "Darwin" or "Windows".
        driver: The NVIDIA driver's version, if one answers.
        gpus: The names of the GPUs that the driver has.
        torch_cuda: The CUDA version that torch is built for, if any.
        torch_gpus: How many GPUs torch can use.
        builds: For "DALI" and "CuPy", the version of each installed distribution.
        has_nvcuvid: Whether the driver's library for the hardware JPEG decoder can be loaded.
    """

    system: str
    driver: str | None
    gpus: list[str]
    torch_cuda: str | None
    torch_gpus: int
    builds: dict[str, dict[str, str]]
    has_nvcuvid: bool

    @property
    def driver_cuda(self) -> int | None:
        """The newest CUDA major version that the driver runs, if it is one that we support."""
        number = _major(self.driver) or 0
        return next((cuda for cuda, first in _FIRST_DRIVERS.items() if number >= first), None)


def examine() -> Machine:
    """Returns this machine's facts."""
    rows = _ask_driver()
    installed = {
        re.sub(r"[-_.]+", "-", package.name or "").lower(): package.version
        for package in metadata.distributions()
    }
    return Machine(
        system=platform.system(),
        driver=rows[0][0] if rows else None,
        gpus=[name for _, name in rows],
        torch_cuda=torch.version.cuda,
        torch_gpus=torch.cuda.device_count() if torch.cuda.is_available() else 0,
        builds={
            library: {
                name: version for name, version in installed.items() if re.fullmatch(pattern, name)
            }
            for library, pattern in _BUILDS.items()
        },
        has_nvcuvid=_loads("libnvcuvid.so.1"),
    )


def remedies(machine: Machine, *, broken: bool = False) -> list[str]:
    """Returns what stands between a machine and `dali-gpu`, each followed by its commands.

    Args:
        machine: The facts.
        broken: Whether DALI or CuPy failed, so that a fitting build has to be installed again.
    """
    if machine.system != "Linux":
        return ["DALI runs only on Linux, so opencv is the back end here."]
    if machine.driver is None and not machine.torch_gpus:
        return ["No NVIDIA driver answers. If there is a GPU, install one; else nothing is wrong."]
    if machine.driver is not None and machine.driver_cuda is None:
        return [f"Driver {machine.driver} is too old. Install {_FIRST_DRIVERS[12]} or newer."]

    lines, cuda = [], _major(machine.torch_cuda)
    newest = machine.driver_cuda or cuda or 12
    if cuda is None or cuda > newest:
        built = "without CUDA" if cuda is None else f"for CUDA {cuda}, which this driver cannot run"
        index = f"https://download.pytorch.org/whl/{_TORCH_INDEXES[newest]}"
        lines += [
            f"torch is built {built}. Replace it:",
            _pip("install", "--force-reinstall", "torch", "--index-url", index),
        ]
        cuda = newest
    elif not machine.torch_gpus:
        lines.append("The driver has a GPU, but torch sees none. Check CUDA_VISIBLE_DEVICES.")
    lines += _library_remedies(machine, max(cuda, 12), broken)
    if machine.torch_gpus and not machine.has_nvcuvid:
        lines.append(
            "libnvcuvid.so.1 is missing, so a GPU's hardware JPEG decoder goes unused, and loading "
            "is slower. Docker leaves it out by default: start the container with "
            "-e NVIDIA_DRIVER_CAPABILITIES=compute,utility,video."
        )
    return lines


def _library_remedies(machine: Machine, cuda: int, broken: bool) -> list[str]:
    wanted = _requirements(f"cuda{cuda}")
    installed = [name for builds in machine.builds.values() for name in builds]
    if missing := [library for library, builds in machine.builds.items() if not builds]:
        problem = f"{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} not installed"
    elif len(installed) > len(machine.builds):
        problem = "Two builds of one library overwrite each other's files"
    elif broken:
        problem = "DALI or CuPy does not work"
    else:
        return []
    removal = [_pip("uninstall", "--yes", *installed)] if installed else []
    return [f"{problem}. Install the builds for CUDA {cuda}:", *removal, _pip("install", *wanted)]


def _requirements(extra: str) -> list[str]:
    """Returns an extra's requirements, which install the same wherever this package came from."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        pairs = (line.partition(";") for line in metadata.requires("pet-loader") or ())
        return [requirement.strip() for requirement, _, marker in pairs if extra in marker]
    return [f".[{extra}]"]  # a checkout that is not installed


def _pip(*words: str) -> str:
    return "    " + shlex.join([sys.executable, "-m", "pip", *words])


def _major(version: str | None) -> int | None:
    match = re.match(r"\d+", version or "")
    return int(match[0]) if match else None


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _ask_driver() -> list[tuple[str, str]]:
    """Returns the driver's version and the name of each GPU."""
    command = "nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"^(\d[\d.]*), *(.+)$", done.stdout, re.MULTILINE)
