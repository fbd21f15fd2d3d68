"""Says what to do when DALI or CuPy is missing, or does not fit the machine."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def install_hint() -> str:
    """Returns the command that installs the builds for torch's CUDA version."""
    extra = "cuda13" if (torch.version.cuda or "").startswith("13") else "cuda12"
    return (
        f"On Linux, install pet-loader's extra, as in: pip install '.[{extra}]'. "
        "`pet-loader doctor` gives the exact command"
    )


@contextmanager
def starting(library: str) -> Iterator[None]:
    """Adds advice to an error in a library's start-up."""
    try:
        yield
    except Exception as error:
        raise RuntimeError(
            f"{library} could not start; its build may not fit the driver or the GPU. "
            f"{install_hint()}. Or set DATA.BACKEND to opencv. It said: {error}"
        ) from error
