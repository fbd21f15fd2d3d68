"""Says what to do when DALI or CuPy is missing, or does not fit the machine."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


class StartError(RuntimeError):
    """DALI or CuPy cannot start on this machine.

    Attributes:
        diagnosis: The cause and the cure.
    """

    def __init__(self, library: str, error: BaseException):
        self.diagnosis = (
            f"{library} could not start. It said: {one_line(error).rstrip('.')}. "
            "The GPU may be out of memory, "
            f"or the build may not fit the driver or the GPU. {install_hint()}."
        )
        super().__init__(f"{self.diagnosis} Or set DATA.BACKEND to opencv.")


def one_line(error: BaseException) -> str:
    """Returns the start of a library's message, which may go on with a long stack trace."""
    words = " ".join(str(error).split())[:600]
    return "".join(c if c.isprintable() else "?" for c in words)  # it may quote a file's name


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
        raise StartError(library, error) from error
