"""Keeps what the commands print plain: no control characters, and no source lines."""

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Iterator

from pet_loader.errors import DataWarning, printable

_SELF_EXPLAINING = OSError, ValueError, RuntimeError, DataWarning


def described(error: BaseException) -> str:
    """Returns an error's message with its notes."""
    message = str(error)
    if isinstance(error, KeyError) and error.args and str(error.args[0]).endswith((".", "?")):
        message = str(error.args[0])  # a sentence, and not a key
    elif not isinstance(error, _SELF_EXPLAINING):
        message = f"{type(error).__name__}: {message}"
    return " ".join([message, *getattr(error, "__notes__", ())])


def counted(count: int, noun: str) -> str:
    """Returns, for example, "1 error" or "2,000 errors"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    """Shows warnings, and the package's log, as single lines on the standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
    logger, handler = logging.getLogger("pet_loader"), _Handler(logging.WARNING)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = lambda message, *_, **__: _warn(message)
            yield
    finally:
        logger.removeHandler(handler)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _warn(record.getMessage())


def _warn(message: object) -> None:
    print(f"pet-loader: warning: {printable(message)}", file=sys.stderr)
